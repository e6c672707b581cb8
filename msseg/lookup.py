"""Renumber in place, on all threads."""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel
from msseg.workers import Workers, spans


def look_up(table: Array, numbers: Array, workers: Workers) -> None:
    """Replace each of the contiguous `numbers` by its entry in `table`."""
    flat = numbers.reshape(-1)
    workers.map(lambda piece: _look_up(table, flat[piece]), spans(flat.size, 2**19))


@kernel
def _look_up(table: Array, numbers: Array) -> None:
    for i in range(numbers.size):
        numbers[i] = table[np.uint32(numbers[i])]
