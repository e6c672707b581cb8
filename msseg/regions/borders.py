"""Which regions touch, and along how many sides of pixels."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.grid.boxes import Blocks, Box, grown, within
from msseg.regions.graph import distinct_borders
from msseg.regions.label_map import LabelMap
from msseg.workers import Streams

BYTES_PER_BORDER = 130  # measured while they are sorted
PENDING_BORDERS = 2**22  # listed before repeats are added up


class Borders(NamedTuple):
    pairs: Array  # int32 (borders, 2): the lower label first, sorted. Label 0 has none.
    sides: Array  # int64 (borders, axes): the shared sides that face along each axis


def find_borders(regions: LabelMap, workers: Streams, memory: int | None = None) -> Borders:
    """Refuses to take over `memory` bytes."""
    parts: list[Borders] = []
    for part in workers.stream(lambda box: _in_cell(regions, box), Blocks.cells(regions.size)):
        parts.append(part)
        pending = sum(len(each.pairs) for each in parts[1:])
        if memory is not None and BYTES_PER_BORDER * (len(parts[0].pairs) + pending) > memory:
            raise InputError("the regions have more borders than fit: raise --memory")
        if pending > max(PENDING_BORDERS, len(parts[0].pairs)):
            parts = [_added(parts)]
    return _added(parts)


def _added(parts: list[Borders]) -> Borders:
    pairs, sides = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return Borders(*distinct_borders(pairs, sides))


def _in_cell(regions: LabelMap, box: Box) -> Borders:
    """Each pixel looks at the neighbours before it."""
    around = grown(box, regions.size, before=1, after=0)
    labels = regions.window(*around)
    own = within(box, around)
    parts = []
    for axis in range(len(box)):
        here = labels[*own[:axis], 1:, *own[axis + 1 :]]
        before = labels[*own[:axis], :-1, *own[axis + 1 :]]
        differs = here != before
        pairs = np.column_stack([here[differs], before[differs]])
        pairs = pairs[pairs.all(axis=1)]
        sides = np.zeros((len(pairs), len(box)), np.int64)
        sides[:, axis] = 1
        parts.append(Borders(pairs, sides))
    return _added(parts)
