"""What a solver finds in an image."""

from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.tiling.boxes import Size


@dataclass(frozen=True)
class PixelModes:
    """Invalid pixels keep the colour `conversion.FAR`. Distances are in pixels along X."""

    colours: Array  # float32 (planes if any, rows, bands, columns)
    offsets: Array  # like `colours`, from pixel to mode along each axis; empty unless asked for
    steps: Array  # int32 for each pixel; empty unless offsets were asked for
    iterations: float  # steps per valid pixel, or rounds
    visits: int
    extent: float = 0  # the farthest along an axis that any mode depends on, from its pixel
    points_left: tuple[int, ...] = ()  # before the first round, and after each

    @property
    def size(self) -> tuple[int, ...]:
        """The shape without the bands."""
        return *self.colours.shape[:-2], self.colours.shape[-1]


def empty_paths(size: Size, are_wanted: bool) -> tuple[Array, Array]:
    """The `offsets` and `steps` of pixels that are yet to be filled in."""
    first, *others = size
    steps = np.zeros((first * are_wanted, *others), np.int32)
    return np.zeros((*steps.shape[:-1], len(size), size[-1]), np.float32), steps
