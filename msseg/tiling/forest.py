"""Renumber labels: union-find decides on the new numbers, and a table applies them.

The forest is an array of parents. The root of a set is always its lowest member.
"""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel
from msseg.tiling.workers import Workers, spans


@inlined
def find(parents: Array, member: int) -> int:
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@inlined
def unite(parents: Array, first: int, second: int) -> int:
    first = find(parents, first)
    second = find(parents, second)
    root = min(first, second)
    parents[max(first, second)] = root
    return root


@kernel
def number_sets(parents: Array) -> int:
    """Replace each parent by its set's number, counted from 0 by root. Returns the last number."""
    last = -1
    for member in range(parents.size):
        if parents[member] == member:
            last += 1
            parents[member] = last
        else:
            parents[member] = parents[parents[member]]
    return last


def numbers_after(merges: Array, count: int) -> Array:
    """The new numbers of the labels 0..count once pairs of them are merged, in the same order."""
    parents = np.arange(count + 1, dtype=np.int32)
    _unite_all(merges, parents)
    number_sets(parents)
    return parents


@kernel
def _unite_all(merges: Array, parents: Array) -> None:
    for step in range(len(merges)):
        unite(parents, merges[step, 0], merges[step, 1])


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
    """numpy's `take` would first widen every number to 64 bits."""
    for i in range(numbers.size):
        numbers[i] = table[np.uint32(numbers[i])]
