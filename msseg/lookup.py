"""Renumber by a table. numpy's `take` would first widen every number to 64 bits."""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel
from msseg.workers import Workers, spans


def look_up(table: Array, numbers: Array, workers: Workers) -> None:
    """Replace each of the contiguous `numbers` by its entry in `table`, on all threads."""
    flat = numbers.reshape(-1)
    workers.map(lambda piece: _look_up(table, flat[piece]), spans(flat.size, 2**19))


def looked_up(table: Array, numbers: Array) -> Array:
    """As a new array of int32."""
    result = np.array(numbers, np.int32, order="C")
    _look_up(table, result.reshape(-1))
    return result


@kernel
def _look_up(table: Array, numbers: Array) -> None:
    for i in range(numbers.size):
        numbers[i] = table[np.uint32(numbers[i])]
