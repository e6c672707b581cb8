"""The region graph, and the one scan that finds which regions touch.

The scan's sums are of whole numbers, so they are the same in whatever order pixels are added.
"""

import functools
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from msseg.arrays import Array, as_lines
from msseg.jit.compiling import inlined, kernel
from msseg.records import Record
from msseg.regions.links import Labelling, Side, has_neighbour, sides_of, squared_step
from msseg.tiling.boxes import Blocks, Box, grown, within
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.workers import Streams, Workers, strips

UNITS_PER_HR = 256  # colours are counted in this many parts of hr
RECENT_BORDERS = 1024  # remembered while scanning, so that few are listed twice
PENDING_BORDERS = 2**22  # listed before repeats are added up
BYTES_PER_BORDER = 130  # measured while they are sorted
BYTES_PER_PAIR = 50  # the same, without their sums

Columns = dict[str, Array]


class RegionGraph(Record):
    """Which regions touch, with named columns of sums. When regions merge, their sums add up.

    Each user fills the columns that it needs:

    regions["area"]         its pixels
    regions["colour"]       the sum of their values, in each band
    borders["sides"]        the sides of pixels that it is made of, by the axis that they face
    borders["soft_length"]  its sides across which the modes differ by under hr/2
    borders["soft_steps"]   the sum of those differences, in UNITS_PER_HR
    """

    pairs: Array  # int32 (borders, 2): the lower label first, sorted. Label 0 has no borders.
    regions: Columns  # with a row for each label, 0 included
    borders: Columns  # with a row for each pair

    @classmethod
    def of_listed(cls, pairs: Array, regions: Columns, borders: Columns) -> Self:
        """Add up the entries for each pair, and drop those within one region."""
        keys = np.minimum(*pairs.T).astype(np.int64) << 32 | np.maximum(*pairs.T)
        keys[pairs[:, 0] == pairs[:, 1]] = 0
        if borders:
            order = keys.argsort()
            borders = {name: sums.take(order, axis=0) for name, sums in borders.items()}
            del order
        keys.sort()  # in place, since a large scene has many millions
        is_first = keys != 0
        is_first[1:] &= keys[1:] != keys[:-1]
        firsts = np.flatnonzero(is_first)
        keys = keys[firsts]
        distinct = np.empty((len(keys), 2), np.int32)
        distinct[:, 0] = keys >> 32
        distinct[:, 1] = keys & 0xFFFFFFFF
        added = {n: np.add.reduceat(sums, firsts, dtype=sums.dtype) for n, sums in borders.items()}
        return cls(distinct, regions, added)

    @classmethod
    def of_parts(cls, parts: Sequence["RegionGraph"], regions: Columns) -> Self:
        """With the borders of all parts, which number their regions alike."""
        pairs = np.concatenate([part.pairs for part in parts])
        borders = {n: np.concatenate([part.borders[n] for part in parts]) for n in parts[0].borders}
        return cls.of_listed(pairs, regions, borders)

    def merged(self, numbers: Array) -> Self:
        """The graph once each label has its new number."""
        regions = {name: zero_rows(numbers.max() + 1, sums) for name, sums in self.regions.items()}
        for name, totals in regions.items():
            add_rows(totals, numbers, self.regions[name])
        return self.of_listed(numbers[self.pairs], regions, self.borders)

    @property
    def mean_colours(self) -> Array:
        means: Array = self.regions["colour"] / np.maximum(self.regions["area"], 1)[:, None]
        return means


def zero_rows(count: int, like: Array) -> Array:
    return np.zeros((count, *like.shape[1:]), like.dtype)


def add_rows(totals: Array, numbers: Array, sums: Array) -> None:
    """Add each row of `sums` to the row of `totals` that `numbers` names."""
    # numpy is quick at this only in one dimension.
    for total, values in zip(np.atleast_2d(totals.T), np.atleast_2d(sums.T), strict=True):
        np.add.at(total, numbers, values)


class _Block(NamedTuple):
    """As lines. Along each axis, its first pixels may be another block's, and only neighbours."""

    labels: Array
    colours: Array  # of the modes. With no bands, every step is soft.
    scale: np.float32  # from features to parts of hr
    is_own: Array  # for each line: whether it lies outside the overlap
    first_column: int  # outside the overlap

    @classmethod
    def of(cls, labels: Array, colours: Array, scale: float, own: Box) -> "_Block":
        is_own = np.zeros(labels.shape[:-1], bool)
        is_own[own[:-1]] = True
        return cls(
            labels=as_lines(labels),
            colours=as_lines(colours, 2),
            scale=np.float32(scale),
            is_own=is_own.reshape(-1),
            first_column=own[-1].start,
        )


class _Listing(NamedTuple):
    """The borders as the scan meets them. A pair may be listed more than once."""

    pairs: Array
    soft_length: Array
    soft_steps: Array
    recent: Array  # by a hash of the pair: where it was last listed, or -1


def graph_of_modes(
    pieces: Labelling, colours: Array, hr: float, own: Box, with_hard: bool, workers: Workers
) -> tuple[RegionGraph, Array]:
    """The graph of the pixels in `own`, and the flat index of each label's first pixel.

    A hard border, which has no soft step, is left out unless `with_hard` is set.
    """
    block = _Block.of(pieces.labels, colours, UNITS_PER_HR / hr, own)
    areas = np.zeros(pieces.count + 1)
    colour_sums = np.zeros((pieces.count + 1, colours.shape[-2]))
    firsts = np.empty(pieces.count, np.int64)
    listed: list[RegionGraph] = []

    def list_borders(strip: slice) -> list[RegionGraph]:
        return [_scan(block, side, strip, with_hard) for side in sides_of(pieces.labels.shape)]

    jobs = [
        lambda: _add_regions(block, areas, colour_sums, firsts),
        lambda: listed.extend(chain(*workers.map(list_borders, strips(block.labels.shape)))),
    ]
    workers.map(lambda job: job(), jobs)
    return RegionGraph.of_parts(listed, {"area": areas, "colour": colour_sums}), firsts


def graph_of_labels(
    labels: LabelMap, workers: Streams, budget: Budget, with_sides: bool = True
) -> RegionGraph:
    """It has no columns but the `sides`, which take time to add up."""
    parts: list[RegionGraph] = []
    pending = 0
    scan_cell = functools.partial(_scan_cell, labels, with_sides)
    for part in workers.stream(scan_cell, Blocks.cells(labels.size)):
        parts.append(part)
        pending += len(part.pairs)
        need = pending * (BYTES_PER_BORDER if with_sides else BYTES_PER_PAIR)
        budget.require(need, "the borders between the regions", "")
        if pending > max(PENDING_BORDERS, 2 * len(parts[0].pairs)):
            parts = [RegionGraph.of_parts(parts, {})]
            pending = len(parts[0].pairs)
    return RegionGraph.of_parts(parts, {}) if len(parts) > 1 else parts[0]


def _scan_cell(labels: LabelMap, with_sides: bool, box: Box) -> RegionGraph:
    around = grown(box, labels.size, before=1, after=0)
    window = np.ascontiguousarray(labels.window(*around))
    no_colours = np.empty((*window.shape[:-1], 0, window.shape[-1]), np.float32)
    block = _Block.of(window, no_colours, 1, within(box, around))
    parts = []
    for strip in strips(block.labels.shape):
        for side in sides_of(window.shape):
            found = _scan(block, side, strip, with_hard=True)
            borders = {}
            if with_sides:
                borders["sides"] = np.zeros((len(found.pairs), len(box)), np.int64)
                borders["sides"][:, side.axis] = found.borders["soft_length"]
            parts.append(RegionGraph(found.pairs, {}, borders))
    return RegionGraph.of_parts(parts, {})


def _scan(block: _Block, side: Side, lines: slice, with_hard: bool) -> RegionGraph:
    """The borders that some lines have on one side, unsorted and with repeats."""
    most = block.labels[lines].size
    listing = _Listing(
        pairs=np.empty((most, 2), np.int32),
        soft_length=np.empty(most, np.uint32),
        soft_steps=np.empty(most, np.uint32),
        recent=np.full(RECENT_BORDERS, -1),
    )
    count = _list_borders(block, side, lines.start, lines.stop, with_hard, listing)
    borders = {
        "soft_length": listing.soft_length[:count].copy(),
        "soft_steps": listing.soft_steps[:count].copy(),
    }
    return RegionGraph(listing.pairs[:count].copy(), {}, borders)


@kernel
def _add_regions(block: _Block, areas: Array, colours: Array, firsts: Array) -> None:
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
            areas[label] += stop - start
            for band in range(block.colours.shape[1]):
                values = block.colours[line, band]
                total = 0.0
                for column in range(np.uint64(start), np.uint64(stop)):
                    total += np.rint(values[column] * block.scale)
                colours[label, band] += total


@inlined
def _entry_for(lower: int, higher: int, listing: _Listing, count: int) -> int:
    """Where this border was lately listed. Otherwise it becomes the entry `count`."""
    slot = (lower * 31 + higher) & (RECENT_BORDERS - 1)
    entry: int = listing.recent[slot]
    if entry >= 0 and listing.pairs[entry, 0] == lower and listing.pairs[entry, 1] == higher:
        return entry
    listing.recent[slot] = count
    listing.pairs[count, 0] = lower
    listing.pairs[count, 1] = higher
    listing.soft_length[count] = 0
    listing.soft_steps[count] = 0
    return count


@kernel
def _list_borders(
    block: _Block, side: Side, start: int, stop: int, with_hard: bool, listing: _Listing
) -> int:
    """Returns the number of entries."""
    count = 0
    for line in range(start, stop):
        if not (block.is_own[line] and has_neighbour(side, line)):
            continue
        own = block.labels[line]
        others = block.labels[line - side.lines]
        for column in range(max(block.first_column, side.columns), own.size):
            here = own[np.uint64(column)]
            there = others[np.uint64(column - side.columns)]
            if here == there or not here or not there:
                continue
            step = np.sqrt(squared_step(block.colours, side, line, column)) * block.scale
            is_soft = step < UNITS_PER_HR / 2
            if not (is_soft or with_hard):
                continue
            entry = _entry_for(min(here, there), max(here, there), listing, count)
            count = max(count, entry + 1)
            if is_soft:
                listing.soft_length[entry] += 1
                listing.soft_steps[entry] += np.uint32(np.rint(step))
    return count
