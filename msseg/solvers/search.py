"""What every search in an image takes and gives: the bandwidths, and the pixels' modes."""

import math

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import Variant
from msseg.jit.machine import native_lanes
from msseg.records import Record
from msseg.settings import KERNELS, Solving
from msseg.solvers.step import EPANECHNIKOV, SOFT_FLAT, SPATIAL_RIM, Window
from msseg.tiling.boxes import Size


class Bandwidths(Record):
    """Distances in space are in pixels along X."""

    hs: float
    hr: float
    aspect: tuple[float, ...]  # the length of a step along each spatial axis; the last is 1
    solving: Solving

    @property
    def window(self) -> Window:
        return Window(spatial=np.float32(self.hs**2), colour=np.float32(self.hr**2))

    def profile(self, over_pools: bool) -> int:
        """The window's shape, as `step.add_neighbour` numbers them."""
        profile = KERNELS.index(self.solving.kernel)
        return SOFT_FLAT if over_pools and profile == EPANECHNIKOV else profile

    def radius(self, over_pools: bool = False) -> float:
        """The distance in space beyond which a neighbour weighs nothing."""
        is_soft = self.profile(over_pools) == SOFT_FLAT
        return self.hs * (math.sqrt(1 + SPATIAL_RIM) if is_soft else self.solving.reach)

    @property
    def sides(self) -> Size:
        """Of the box of pixels around a window."""
        return tuple(math.ceil(2 * self.radius() / step) for step in self.aspect)

    def variant(self, bands: int, profile: int = 0, block_rows: int = 1) -> Variant:
        return Variant(
            profile=profile,
            spatial=len(self.aspect),
            dimensions=len(self.aspect) + bands,
            lanes=native_lanes(),
            block_rows=block_rows,
        )


class PixelModes(Record):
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
    steps = np.zeros((first if are_wanted else 0, *others), np.int32)
    return np.zeros((*steps.shape[:-1], len(size), size[-1]), np.float32), steps
