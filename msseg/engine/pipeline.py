"""Filter or segment a scene: every block is worked on, and the results are put together."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from msseg.arrays import Array
from msseg.engine.blocks import BlockResult, Work
from msseg.engine.executors import Executor, Threads
from msseg.engine.pieces import find_pieces
from msseg.engine.plan import Plan
from msseg.engine.seams import stitch
from msseg.engine.store import Store
from msseg.grid.boxes import Box, whole
from msseg.regions.label_map import LabelMap
from msseg.scene import Scene
from msseg.solvers.modes import PixelModes
from msseg.workers import Result, Workers

SMALL_FRAME = 2**20  # pixels. Several such frames fit in memory at once, and gain by it.


@dataclass(frozen=True)
class Site:
    """One frame: how it is read, and where its blocks' results wait."""

    read: Callable[..., Scene]
    store: Store


@dataclass(frozen=True)
class Filtered:
    pixels: Callable[[Box], Array]
    iterations: float  # steps for each valid pixel, or a dynamic solver's rounds


@dataclass(frozen=True)
class Segmented:
    regions: LabelMap
    iterations: float


def filter_scene(work: Work, executor: Executor) -> Filtered:
    results = executor.map(work.filter, list(work.store.blocks))
    is_stored = [result.pixels > 0 for result in results]

    def fetch(number: int, block: Box, part: Box) -> Array:
        return work.store.load(block, part) if is_stored[number] else work.read(*part).pixels.copy()

    return Filtered(lambda box: work.store.assemble(box, fetch), _mean_steps(results))


def segment_scene(work: Work, executor: Executor) -> Segmented:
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
    regions = stitch(work.store, pieces, work.plan)
    return Segmented(regions, _mean_steps(results))


def for_each_frame(
    run: Callable[[Site, Executor], Result], frames: Sequence[Site], executor: Executor
) -> list[Result]:
    """Frames of one block are tasks of their own. Larger ones take turns."""
    if len(frames) == 1 or len(frames[0].store.blocks) > 1:
        return [run(site, executor) for site in frames]
    if isinstance(executor, Threads):
        is_small = math.prod(frames[0].store.blocks.size) <= SMALL_FRAME
        executor = replace(executor, side_by_side=executor.side_by_side and is_small)
    return executor.map(lambda site, workers: run(site, Threads(workers)), frames)


def in_memory(scene: Scene, plan: Plan, workers: Workers) -> tuple[Work, Executor]:
    """An image in memory is a scene of one block."""
    return Work(scene.part, plan, Store.of_one_block(scene.size)), Threads(workers)


def regions_of(modes: PixelModes, plan: Plan, workers: Workers) -> LabelMap:
    """The regions of modes that were found for a whole image."""
    size = modes.size
    store = Store.of_one_block(size)
    pieces = find_pieces(plan, modes, whole(size), whole(size), store, workers)
    return stitch(store, [pieces], plan)


def _mean_steps(results: list[BlockResult]) -> float:
    return sum(each.steps for each in results) / max(sum(each.pixels for each in results), 1)
