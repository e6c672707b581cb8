"""The region graph: sums over each region's modes, and over each border between two regions.

Every sum is of whole numbers, so it is the same in whatever order its pixels are added.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel
from msseg.regions.labelling import Regions
from msseg.regions.links import squared_step
from msseg.workers import Workers, strips

HR = 256  # colours are counted in this many parts of hr
SOFT_LENGTH, SOFT_STEPS = range(2)  # a border's sums, over its steps of under hr/2
RECENT_BORDERS = 1024  # remembered while scanning, so that few are listed twice


@dataclass(frozen=True)
class RegionGraph:
    regions: Array  # float64 (labels from 0, 1 + bands): the area, then the modes' colours
    pairs: Array  # int32 (borders, 2): the labels on each side
    borders: Array  # uint32 (borders, 2)

    @property
    def count(self) -> int:
        return len(self.regions) - 1

    @property
    def areas(self) -> Array:
        return self.regions[:, 0]

    def merged(self, numbers: Array) -> Self:
        """The graph once each label has its new number. Borders are sorted, and each is unique."""
        regions = np.empty((numbers.max() + 1, self.regions.shape[1]))
        for column, values in enumerate(self.regions.T):
            regions[:, column] = np.bincount(numbers, values)
        return type(self)(regions, *distinct_borders(numbers[self.pairs], self.borders))


def distinct_borders(pairs: Array, sums: Array) -> tuple[Array, Array]:
    """Add up the entries for each pair, lower label first, and drop those within one region."""
    keys = np.minimum(*pairs.T).astype(np.int64) << 32 | np.maximum(*pairs.T)
    keys[pairs[:, 0] == pairs[:, 1]] = 0
    order = keys.argsort()
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=0))
    distinct = np.empty((len(firsts), 2), np.int32)
    distinct[:, 0] = keys[firsts] >> 32
    distinct[:, 1] = keys[firsts] & 0xFFFFFFFF
    return distinct, np.add.reduceat(sums.take(order, axis=0), firsts, dtype=sums.dtype)


class _Modes(NamedTuple):
    colours: Array
    top: int  # where the labels' first pixel lies in `colours`
    left: int
    scale: np.float32  # from features to parts of hr


def graph_of(
    regions: Regions,
    colours: Array,
    hr: float,
    workers: Workers,
    *,
    with_hard_borders: bool,
    corner: Sequence[int] = (0, 0),
    overlap: Sequence[int] = (0, 0),
) -> RegionGraph:
    """The labels start at `corner` in `colours`. Their first `overlap` rows and columns are
    another tile's, and only serve as neighbours.
    """
    labels = regions.labels
    modes = _Modes(colours, corner[0], corner[1], np.float32(HR / hr))
    sums = np.zeros((regions.count + 1, 1 + colours.shape[1]))

    def list_borders(strip: slice) -> tuple[Array, Array]:
        pairs = np.empty((2 * labels[strip].size, 2), np.int32)
        borders = np.empty(pairs.shape, np.uint32)
        recent = np.full(RECENT_BORDERS, -1, np.int64)
        area = max(strip.start, overlap[0]), strip.stop, overlap[1]
        count = _list_borders(labels, modes, area, with_hard_borders, recent, pairs, borders)
        return pairs[:count].copy(), borders[:count].copy()

    def add_regions() -> None:
        _add_regions(labels, modes, overlap[0], overlap[1], sums)

    def list_all_borders() -> None:
        listed.extend(workers.map(list_borders, strips(labels.shape)))

    listed: list[tuple[Array, Array]] = []
    workers.map(lambda job: job(), [add_regions, list_all_borders])
    pairs, borders = zip(*listed, strict=True)
    return RegionGraph(sums, *distinct_borders(np.concatenate(pairs), np.concatenate(borders)))


@kernel
def _add_regions(labels: Array, modes: _Modes, top: int, left: int, sums: Array) -> None:
    """One run of equal labels at a time."""
    height, width = labels.shape
    for row in range(top, height):
        stop = left
        while stop < width:
            start = stop
            label = labels[row, start]
            while stop < width and labels[row, np.uint64(stop)] == label:
                stop += 1
            sums[label, 0] += stop - start
            for band in range(modes.colours.shape[1] if label else 0):
                line = modes.colours[modes.top + row, band]
                total = 0.0
                for column in range(np.uint64(modes.left + start), np.uint64(modes.left + stop)):
                    total += np.rint(line[column] * modes.scale)
                sums[label, 1 + band] += total


@inlined
def _entry_for(here: int, there: int, recent: Array, pairs: Array, count: int) -> int:
    """Where this border was lately listed, or else `count`."""
    slot = (here * 31 + there) & (RECENT_BORDERS - 1)
    entry: int = recent[slot]
    if entry >= 0 and pairs[entry, 0] == here and pairs[entry, 1] == there:
        return entry
    recent[slot] = count
    return count


@kernel
def _list_borders(
    labels: Array,
    modes: _Modes,
    area: tuple[int, int, int],
    with_hard_borders: bool,
    recent: Array,
    pairs: Array,
    borders: Array,
) -> int:
    top, bottom, left = area
    count = 0
    for up in range(2):
        for row in range(max(top, up), bottom):
            line, other_line = labels[row], labels[row - up]
            for column in range(max(left, 1 - up), labels.shape[1]):
                here = line[np.uint64(column)]
                there = other_line[np.uint64(column - 1 + up)]
                if here == there or not here or not there:
                    continue
                square = squared_step(modes.colours, modes.top + row, modes.left + column, up)
                step = np.sqrt(square) * modes.scale
                is_soft = step < HR / 2
                if not (is_soft or with_hard_borders):
                    continue
                entry = _entry_for(min(here, there), max(here, there), recent, pairs, count)
                if entry == count:
                    pairs[entry, 0] = min(here, there)
                    pairs[entry, 1] = max(here, there)
                    borders[entry, SOFT_LENGTH] = borders[entry, SOFT_STEPS] = 0
                    count += 1
                if is_soft:
                    borders[entry, SOFT_LENGTH] += 1
                    borders[entry, SOFT_STEPS] += np.uint32(np.rint(step))
    return count
