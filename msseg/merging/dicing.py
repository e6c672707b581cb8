"""Cut regions along the lines of a grid, so that none is larger than one of its cubes."""

import functools
import math
from dataclasses import replace

import numpy as np

from msseg.arrays import ALL, Array
from msseg.engine.executors import Executor
from msseg.engine.store import Store
from msseg.grid.boxes import Blocks, Box, Size
from msseg.grid.sides import sides_of
from msseg.lookup import looked_up
from msseg.regions.label_map import LabelMap
from msseg.regions.labelling import label_links
from msseg.regions.links import VALID
from msseg.workers import Workers


def diced(regions: LabelMap, cube: Size, beside: Store, executor: Executor) -> LabelMap:
    """The connected parts of the regions in each cube. They are kept where `beside` is."""
    # A block holds whole cubes, so no part crosses a seam.
    cells = Blocks.cells(regions.size).block
    block = tuple(math.ceil(length / side) * side for length, side in zip(cells, cube, strict=True))
    store = replace(beside, blocks=Blocks(regions.size, block), name=f"{beside.name}-diced")
    firsts = list(executor.stream(functools.partial(_dice, regions, cube, store), store.blocks))

    ends = np.cumsum([len(part) for part in firsts])
    ranks = np.empty(ends[-1], np.int32)
    ranks[np.concatenate(firsts).argsort()] = np.arange(1, ends[-1] + 1)
    tables = [np.insert(part, 0, 0) for part in np.split(ranks, ends[:-1])]

    def fetch(number: int, block: Box, part: Box) -> Array:
        return looked_up(tables[number], store.load(block, part))

    return LabelMap(regions.size, len(ranks), lambda box: store.assemble(box, fetch))


def _dice(regions: LabelMap, cube: Size, store: Store, block: Box) -> Array:
    """Store a block's parts, and return the first pixel of each, as a flat index in the scene."""
    labels = regions.window(*block)
    links = np.full(labels.shape, VALID, np.uint8)
    for side in sides_of(labels.shape):
        before = (ALL,) * side.axis
        is_linked = np.zeros(labels.shape, bool)
        is_linked[*before, 1:] = labels[*before, 1:] == labels[*before, :-1]
        is_linked[*before, :: cube[side.axis]] = False
        links += is_linked * np.uint8(side.flag)
    links *= labels > 0
    parts = label_links(links, Workers())
    store.save(block, parts.labels)

    highest_so_far = np.maximum.accumulate(parts.labels.reshape(-1))
    firsts = highest_so_far.searchsorted(np.arange(1, parts.count + 1, dtype=np.int32))
    places = zip(np.unravel_index(firsts, labels.shape), block, strict=True)
    in_scene: Array = np.ravel_multi_index([i + span.start for i, span in places], regions.size)
    return in_scene
