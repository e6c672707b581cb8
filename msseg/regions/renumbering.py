"""Number another tool's labels from 1. They may be any whole numbers, and 0 is no region."""

import functools
from collections.abc import Callable

import numpy as np

from msseg.arrays import Array
from msseg.decimals import DIGITS
from msseg.errors import InputError
from msseg.grid.boxes import Blocks, Box, Size
from msseg.lookup import looked_up
from msseg.regions.label_map import LabelMap
from msseg.workers import Streams

LARGEST_TABLE = 2**24  # labels up to here are looked up, and larger ones searched for


def renumber(size: Size, fetch: Callable[[Box], Array], workers: Streams) -> tuple[LabelMap, Array]:
    """The labels in their rising order, and what each was called. `fetch` gives any box."""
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
    if not is_whole or (abs(firsts.astype(float)) >= 10**DIGITS).any():
        raise InputError(f"labels must be whole numbers of up to {DIGITS} digits")
    return np.unique(firsts.astype(np.int64))


def _numbers(fetch: Callable[[Box], Array], names: Array, table: Array | None, box: Box) -> Array:
    labels = fetch(box)
    if table is not None:
        return looked_up(table, labels)
    numbers: Array = (names.searchsorted(labels).astype(np.int32) + 1) * (labels != 0)
    return numbers
