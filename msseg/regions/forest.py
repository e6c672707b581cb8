"""Union-find over an array of parents. The root of a set is always its lowest member."""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel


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
