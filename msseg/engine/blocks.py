"""The work on one block. Each task reads its own window, and leaves its pixels in the store."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.engine.pieces import SPECK_MARGIN, Pieces, find_pieces
from msseg.engine.plan import Plan, seek
from msseg.engine.store import Store
from msseg.features.conversion import FAR
from msseg.features.planes import to_image
from msseg.grid.boxes import Box, Size, aligned, grown, size_of, whole, with_margins, within
from msseg.scene import Scene
from msseg.solvers import pooled
from msseg.solvers.bandwidths import Bandwidths
from msseg.solvers.modes import PixelModes, empty_paths
from msseg.workers import Workers

USUAL_DRIFT = 10  # in units of hs; a block whose windows go farther is redone with more margin
VOLUME_DRIFT_SHARE = 0.7  # A window in a volume averages more pixels, and wanders less.
MARGIN_GROWTH = 1.5


@dataclass(frozen=True)
class BlockResult:
    pixels: int = 0  # valid ones; a block with none stores nothing
    steps: float = 0
    pieces: Pieces | None = None


def usual_extent(bandwidths: Bandwidths) -> float:
    """In pixels along X."""
    drift = USUAL_DRIFT * (VOLUME_DRIFT_SHARE if len(bandwidths.aspect) == 3 else 1)
    return bandwidths.radius(over_pools=True) + bandwidths.hs * drift + 1


def search_margins(extent: float, bandwidths: Bandwidths, search: str) -> Size:
    """The pixels along each axis that a mode depends on, if no window reaches beyond `extent`."""
    added = pooled.added_margins(bandwidths)
    pairs = zip(bandwidths.aspect, added, strict=True)
    return tuple(math.ceil(extent / step) + more * (search == "pooled") for step, more in pairs)


@dataclass(frozen=True)
class Work:
    read: Callable[..., Scene]  # takes a slice for each axis
    plan: Plan
    store: Store

    def filter(self, block: Box, workers: Workers) -> BlockResult:
        found = self._seek(block, block, workers)
        if found is None:
            return BlockResult()
        scene, modes = found
        self.store.save(block, to_image(modes.colours, scene.pixels, self.plan.space, workers))
        pixels = scene.valid_count
        return BlockResult(pixels, pixels * modes.iterations)

    def segment(self, block: Box, workers: Workers) -> BlockResult:
        around = grown(block, self.store.blocks.size, SPECK_MARGIN, SPECK_MARGIN)
        found = self._seek(block, around, workers)
        if found is None:
            return BlockResult()
        pixels = found[0].valid_count
        modes = found[1]
        del found  # The grouping can use the memory of the pixels.
        pieces = find_pieces(self.plan, modes, around, block, self.store, workers)
        return BlockResult(pixels, pixels * modes.iterations, pieces)

    # In a volume, the SPECK_MARGIN would add half as much again to the search. Its blocks are
    # therefore segmented in two passes, and their modes wait in the store.

    def store_modes(self, block: Box, workers: Workers) -> BlockResult:
        found = self._seek(block, block, workers)
        if found is None:
            return BlockResult()
        scene, modes = found
        self.store.save(block, np.moveaxis(modes.colours, -2, -1), "colours")
        if modes.offsets.size:
            self.store.save(block, np.moveaxis(modes.offsets, -2, -1), "offsets")
        return BlockResult(scene.valid_count, scene.valid_count * modes.iterations)

    def group_stored(self, is_stored: list[bool], block: Box, workers: Workers) -> Pieces:
        around = grown(block, self.store.blocks.size, SPECK_MARGIN, SPECK_MARGIN)

        def load(kind: str, length: int) -> Array:
            def fetch(number: int, other: Box, part: Box) -> Array:
                if is_stored[number]:
                    return self.store.load(other, part, kind)
                return np.full((*size_of(part), length), FAR, np.float32)

            return np.require(
                np.moveaxis(self.store.assemble(around, fetch), -1, -2), None, ["C", "W"]
            )

        offsets, steps = empty_paths(size_of(around), are_wanted=False)
        if self.plan.settings.grouping == "modes":
            offsets = load("offsets", len(around))
        colours = load("colours", len(self.plan.space.low))
        modes = PixelModes(colours, offsets, steps, iterations=0, visits=0)
        return find_pieces(self.plan, modes, around, block, self.store, workers)

    def _seek(self, block: Box, area: Box, workers: Workers) -> tuple[Scene, PixelModes] | None:
        """The scene in `block`, and the modes in `area`. None if `block` has no valid pixel."""
        size = self.store.blocks.size
        bandwidths = self.plan.bandwidths
        extent = usual_extent(bandwidths)
        while True:
            window = with_margins(area, size, search_margins(extent, bandwidths, self.plan.search))
            if self.plan.search == "pooled":
                window = aligned(window, size, pooled.group_size(bandwidths))
            scene = self.read(*window)
            own = scene.part(*within(block, window))
            if not own.valid_count:
                return None
            modes = seek(scene, self.plan, workers, area=within(area, window))
            if modes.extent <= extent or window == whole(size):
                return own, modes
            extent = modes.extent * MARGIN_GROWTH
