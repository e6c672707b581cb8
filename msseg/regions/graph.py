"""The region graph: sums over each region's modes, and over each border between two regions.

Every sum is of whole numbers, so it is the same in whatever order its pixels are added.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from msseg.arrays import Array
from msseg.grid.sides import Side, as_lines, has_neighbour, sides_of
from msseg.jit.compiling import inlined, kernel
from msseg.regions.labelling import Regions
from msseg.regions.links import squared_step
from msseg.workers import Workers, strips

UNITS_PER_HR = 256  # colours are counted in this many parts of hr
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
    sums = sums.take(keys.argsort(), axis=0)
    keys.sort()  # in place, since a large scene has many millions
    is_first = keys != 0
    is_first[1:] &= keys[1:] != keys[:-1]
    keys = keys[is_first]
    sums = np.add.reduceat(sums, np.flatnonzero(is_first), dtype=sums.dtype)
    distinct = np.empty((len(keys), 2), np.int32)
    distinct[:, 0] = keys >> 32
    distinct[:, 1] = keys & 0xFFFFFFFF
    return distinct, sums


class _Block(NamedTuple):
    """As lines."""

    labels: Array
    colours: Array
    scale: np.float32  # from features to parts of hr
    is_own: Array  # for each line: whether it lies outside the overlap
    first_column: int  # outside the overlap


def graph_of(
    regions: Regions,
    colours: Array,
    hr: float,
    overlap: Sequence[int],
    with_hard_borders: bool,
    workers: Workers,
) -> tuple[RegionGraph, Array]:
    """The graph, and the flat index of each label's first pixel.

    Along each axis, the first `overlap` pixels are another block's, and only serve as neighbours.
    """
    size = regions.labels.shape
    is_own = np.zeros(size[:-1], bool)
    is_own[tuple(slice(first, None) for first in overlap[:-1])] = True
    block = _Block(
        labels=as_lines(regions.labels),
        colours=as_lines(colours, 2),
        scale=np.float32(UNITS_PER_HR / hr),
        is_own=is_own.reshape(-1),
        first_column=overlap[-1],
    )
    sums = np.zeros((regions.count + 1, 1 + colours.shape[-2]))
    firsts = np.empty(regions.count, np.int64)
    listed: list[tuple[Array, Array]] = []

    def list_borders(strip: slice) -> tuple[Array, Array]:
        pairs = np.empty((len(size) * block.labels[strip].size, 2), np.int32)
        borders = np.empty(pairs.shape, np.uint32)
        found = np.full(RECENT_BORDERS, -1), pairs, borders
        count = 0
        for side in sides_of(size):
            lines = strip.start, strip.stop
            count = _list_borders(block, side, *lines, with_hard_borders, *found, count)
        return pairs[:count].copy(), borders[:count].copy()

    jobs = [
        lambda: _add_regions(block, sums, firsts),
        lambda: listed.extend(workers.map(list_borders, strips(block.labels.shape))),
    ]
    workers.map(lambda job: job(), jobs)
    pairs, borders = (np.concatenate(parts) for parts in zip(*listed, strict=True))
    return RegionGraph(sums, *distinct_borders(pairs, borders)), firsts


@kernel
def _add_regions(block: _Block, sums: Array, firsts: Array) -> None:
    """One run of equal labels at a time. The labels rise in the order of their first pixels."""
    height, width = block.labels.shape
    seen = 0
    for line in range(height):
        labels = block.labels[line]
        stop = 0
        while stop < width:
            start = stop
            label = labels[start]
            while stop < width and labels[np.uint64(stop)] == label:
                stop += 1
            if label > seen:
                firsts[seen] = line * width + start
                seen += 1
            if not (label and block.is_own[line]):
                continue
            start = max(start, block.first_column)
            sums[label, 0] += stop - start
            for band in range(block.colours.shape[1]):
                values = block.colours[line, band]
                total = 0.0
                for column in range(np.uint64(start), np.uint64(stop)):
                    total += np.rint(values[column] * block.scale)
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
    block: _Block,
    side: Side,
    start: int,
    stop: int,
    with_hard_borders: bool,
    recent: Array,
    pairs: Array,
    borders: Array,
    count: int,
) -> int:
    """Add to the `count` entries that are there, and return how many there are then."""
    for line in range(start, stop):
        if not (block.is_own[line] and has_neighbour(side, line)):
            continue
        own, others = block.labels[line], block.labels[line - side.lines]
        for column in range(max(block.first_column, side.columns), own.size):
            here = own[np.uint64(column)]
            there = others[np.uint64(column - side.columns)]
            if here == there or not here or not there:
                continue
            step = np.sqrt(squared_step(block.colours, side, line, column)) * block.scale
            is_soft = step < UNITS_PER_HR / 2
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
