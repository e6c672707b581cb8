"""What a solver finds in an image."""

from dataclasses import dataclass

from msseg.arrays import Array


@dataclass(frozen=True)
class PixelModes:
    """Invalid pixels keep the colour `conversion.FAR`."""

    colours: Array  # float32 (rows, bands, columns)
    offsets: Array  # float32 (rows, 2, columns), from pixel to mode; no rows unless asked for
    steps: Array  # int32 (rows, columns); no rows unless offsets were asked for
    iterations: float  # steps per valid pixel, or rounds
    visits: int
    extent: int = 0  # the farthest along an axis that any window reached from its pixel
    points_left: tuple[int, ...] = ()  # before the first round, and after each

    @property
    def size(self) -> tuple[int, ...]:
        """The shape without the bands."""
        return *self.colours.shape[:-2], self.colours.shape[-1]
