"""Filter or segment a scene: every block is worked on, and the results are put together."""

from collections.abc import Callable
from dataclasses import dataclass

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
from msseg.workers import Workers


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
    results = executor.map(work.segment, list(work.store.blocks))
    regions = stitch(work.store, [result.pieces for result in results], work.plan.settings)
    return Segmented(regions, _mean_steps(results))


def in_memory(scene: Scene, plan: Plan, workers: Workers) -> tuple[Work, Executor]:
    """An image in memory is a scene of one block."""
    return Work(scene.part, plan, Store.of_one_block(scene.size)), Threads(workers)


def regions_of(modes: PixelModes, plan: Plan, workers: Workers) -> LabelMap:
    """The regions of modes that were found for a whole image."""
    size = modes.size
    store = Store.of_one_block(size)
    pieces = find_pieces(plan, modes, whole(size), whole(size), store, workers)
    return stitch(store, [pieces], plan.settings)


def _mean_steps(results: list[BlockResult]) -> float:
    return sum(each.steps for each in results) / max(sum(each.pixels for each in results), 1)
