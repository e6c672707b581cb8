"""Filter or segment one frame by blocks.

Each task reads its own window, and leaves its results in the store. An image in memory is a
single block, so tiles cannot differ from whole images.
"""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from msseg.arrays import Array
from msseg.features.conversion import FAR
from msseg.features.space import to_image
from msseg.image.scene import Scene
from msseg.records import Record
from msseg.regions.pieces import SPECK_MARGIN, Pieces, find_pieces, join_blocks
from msseg.solvers import pooled
from msseg.solvers.plan import Plan, seek
from msseg.solvers.search import Bandwidths, PixelModes, empty_paths
from msseg.tiling.boxes import Box, Size, aligned, grown, size_of, whole, with_margins, within
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.stitching import Store
from msseg.tiling.workers import Executor, Workers

USUAL_DRIFT = 10  # in units of hs; a block whose windows go farther is redone with more margin
VOLUME_DRIFT_SHARE = 0.7  # A window in a volume averages more pixels, and wanders less.
MARGIN_GROWTH = 1.5


class BlockResult(Record):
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


class Work(Record):
    read: Callable[..., Scene]  # takes a slice for each axis
    plan: Plan
    store: Store
    found: PixelModes | None = None  # the modes of a frame of one block, if they are known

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
        if self.plan.grouping == "modes":
            offsets = load("offsets", len(around))
        colours = load("colours", len(self.plan.space.low))
        modes = PixelModes(colours, offsets, steps, iterations=0, visits=0)
        return find_pieces(self.plan, modes, around, block, self.store, workers)

    def _seek(self, block: Box, area: Box, workers: Workers) -> tuple[Scene, PixelModes] | None:
        """The scene in `block`, and the modes in `area`. None if `block` has no valid pixel."""
        if self.found:
            scene = self.read(*block)
            return (scene, self.found) if scene.valid_count else None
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


def filter_frame(work: Work, executor: Executor) -> tuple[Callable[[Box], Array], float]:
    """A function that gives any box of the filtered frame, and the mean number of steps."""
    results = executor.map(work.filter, list(work.store.blocks))
    is_stored = [result.pixels > 0 for result in results]
    store = work.store
    read = work.read

    def fetch(number: int, block: Box, part: Box) -> Array:
        return store.load(block, part) if is_stored[number] else read(*part).pixels.copy()

    return lambda box: store.assemble(box, fetch), _mean_steps(results)


def segment_frame(work: Work, executor: Executor, budget: Budget) -> tuple[LabelMap, float]:
    """The frame's regions, and the mean number of steps."""
    blocks = list(work.store.blocks)
    if len(blocks) == 1 or len(work.store.blocks.size) == 2:
        results = executor.map(work.segment, blocks)
        pieces = [result.pieces for result in results]
    else:
        results = executor.map(work.store_modes, blocks)
        is_stored = [result.pixels > 0 for result in results]
        group = functools.partial(work.group_stored, is_stored)
        found = iter(executor.map(group, list(itertools.compress(blocks, is_stored))))
        pieces = [next(found) if has_pixels else None for has_pixels in is_stored]
    return join_blocks(work.store, pieces, work.plan, budget), _mean_steps(results)


def _mean_steps(results: list[BlockResult]) -> float:
    return sum(each.steps for each in results) / max(sum(each.pixels for each in results), 1)
