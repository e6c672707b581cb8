"""Labels that are fetched by windows, so that they may lie in memory or in blocks on disk."""

import functools
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from msseg.arrays import ALL, Array
from msseg.errors import InputError
from msseg.records import Record
from msseg.tiling.boxes import Blocks, Box, Size, bounded, whole
from msseg.tiling.forest import looked_up
from msseg.tiling.workers import FETCHED_ROWS, Streams, spans

DIGITS = 12  # of another tool's label, which tables must be able to print
LARGEST_TABLE = 2**24  # labels up to here are looked up, and larger ones searched for


class LabelMap(Record):
    size: Size
    count: int
    fetch: Callable[[Box], Array]  # int32

    @classmethod
    def of(cls, labels: Array, count: int) -> Self:
        return cls(labels.shape, count, labels.__getitem__)

    def held(self) -> "LabelMap":
        """The same labels in one array of their own, which can be pickled."""
        labels = np.array(self.window())
        labels.flags.writeable = False
        return LabelMap.of(labels, self.count)

    def window(self, *box: slice) -> Array:
        """The labels in a box or, given none, all of them."""
        return self.fetch(bounded(box, self.size) if box else whole(self.size))

    def renumbered(self, numbers: Array) -> "LabelMap":
        return LabelMap(
            self.size, int(numbers.max()), lambda box: looked_up(numbers, self.fetch(box))
        )

    # The merge tree works in two dimensions, and reads whole rows.

    def rows(self, rows: slice) -> Array:
        return self.window(rows, ALL)

    def strips(self) -> Iterator[tuple[slice, Array]]:
        """Rows, and their labels with one more row above. That row is 0 at the image's top."""
        for rows in spans(self.size[0], FETCHED_ROWS):
            labels = self.rows(slice(max(rows.start - 1, 0), rows.stop))
            if rows.start == 0:
                labels = np.pad(labels, ((1, 0), (0, 0)))
            yield rows, np.ascontiguousarray(labels)

    def rows_and_next(self, rows: slice) -> Array:
        """With one more row below, where the image has one."""
        top, bottom, _ = rows.indices(self.size[0])
        return self.rows(slice(top, bottom + 1))


def renumber(size: Size, fetch: Callable[[Box], Array], workers: Streams) -> tuple[LabelMap, Array]:
    """Number another tool's labels from 1, in rising order. Also returns what each was called.

    They may be any whole numbers, and 0 is no region. `fetch` gives any box.
    """
    found = workers.stream(lambda box: _distinct(fetch(box)), Blocks.cells(size))
    names = np.unique(np.concatenate(list(found)))
    names = names[names != 0]
    table = None
    if len(names) and 0 < names[0] <= names[-1] < LARGEST_TABLE:
        table = np.zeros(names[-1] + 1, np.int32)
        table[names] = np.arange(1, len(names) + 1)
    regions = LabelMap(size, len(names), functools.partial(_numbers, fetch, names, table))
    return regions, np.append(0, names)


def _distinct(labels: Array) -> Array:
    """Only where a run begins, since sorting all pixels would be slow."""
    flat = labels.reshape(-1)
    firsts = np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])
    is_whole = firsts.dtype.kind in "biu" or (firsts == np.rint(firsts)).all()
    largest = max(-float(firsts.min(initial=0)), float(firsts.max(initial=0)))
    if not is_whole or largest >= 10**DIGITS:
        raise InputError(f"labels must be whole numbers of up to {DIGITS} digits")
    # With counts, numpy sorts, which is much quicker than its hashing.
    return np.unique(firsts.astype(np.int64), return_counts=True)[0]


def _numbers(fetch: Callable[[Box], Array], names: Array, table: Array | None, box: Box) -> Array:
    labels = fetch(box)
    if table is not None:
        return looked_up(table, labels)
    numbers: Array = (names.searchsorted(labels).astype(np.int32) + 1) * (labels != 0)
    return numbers
