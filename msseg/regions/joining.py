"""From pieces to regions: the steps of the grouping that work on the region graph."""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel
from msseg.regions.forest import find, number_sets
from msseg.regions.graph import SOFT_LENGTH, SOFT_STEPS, UNITS_PER_HR, RegionGraph
from msseg.regions.specks import SPECK_SIZE, join_if_small


def join_pieces(graph: RegionGraph, grouping: str, min_size: int) -> Array:
    """The region that each piece belongs to. Regions keep the order of their first pieces.

    The graph's sums may be spoilt.
    """
    if grouping == "colour":
        sums = graph.regions.copy() if min_size > SPECK_SIZE else graph.regions
        numbers = _rejoin_soft_borders(graph, sums)
    else:
        numbers = np.arange(graph.count + 1, dtype=np.int32)
    # Doubling the size each round lets the means catch up with what the regions have absorbed.
    size, latest = SPECK_SIZE, numbers
    while size < min(min_size, graph.areas.sum()):
        size = min(2 * size, min_size)
        graph = graph.merged(latest)
        latest = _absorb_small(graph, size)
        numbers = latest[numbers]
    return numbers


def _rising(values: Array) -> Array:
    """The stable order of values that are not negative, whose bits sort as they do."""
    keys = values.astype(np.float32).view(np.int32).astype(np.int64) << 32
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


def _rejoin_soft_borders(graph: RegionGraph, sums: Array) -> Array:
    """`sums` are those of the regions, and are added to as these join."""
    lengths = graph.borders[:, SOFT_LENGTH]
    order = _rising(graph.borders[:, SOFT_STEPS] / np.maximum(lengths, 1))
    parents = np.arange(graph.count + 1, dtype=np.int32)
    _rejoin(order[lengths[order] > 0], graph.pairs, graph.borders, sums, parents)
    number_sets(parents)
    return parents


@inlined
def _squared_gap(sums: Array, first: int, second: int) -> float:
    """Between the mean colours of two regions."""
    square = 0.0
    for band in range(1, sums.shape[1]):
        gap = sums[first, band] / sums[first, 0] - sums[second, band] / sums[second, 0]
        square += gap * gap
    return square


@kernel
def _rejoin(order: Array, pairs: Array, borders: Array, sums: Array, parents: Array) -> None:
    for i in range(order.size):
        border = order[i]
        first = find(parents, pairs[border, 0])
        second = find(parents, pairs[border, 1])
        if first == second:
            continue
        # Noise leaves islands along a contour. They have the colour of the shore, which may lie far
        # from a broad band's mean. A piece's depth is the colour that it spans: its width times the
        # mean step. The limit falls from 2 hr to hr as the depth rises to hr.
        length = np.float64(borders[border, SOFT_LENGTH])
        width = min(sums[first, 0], sums[second, 0]) / length
        depth = width * borders[border, SOFT_STEPS] / length
        limit = UNITS_PER_HR + max(UNITS_PER_HR - depth, 0)
        if _squared_gap(sums, first, second) < limit * limit:
            root = min(first, second)
            joiner = max(first, second)
            parents[joiner] = root
            for column in range(sums.shape[1]):
                sums[root, column] += sums[joiner, column]


def _absorb_small(graph: RegionGraph, min_size: int) -> Array:
    pairs = graph.pairs[(graph.areas < min_size)[graph.pairs].any(axis=1)]
    gaps = np.empty(len(pairs))
    _measure_gaps(pairs, graph.regions, gaps)
    parents = np.arange(graph.count + 1, dtype=np.int32)
    _absorb(
        pairs[_rising(gaps / UNITS_PER_HR**2)], int(min_size), graph.areas.astype(np.int64), parents
    )
    number_sets(parents)
    return parents


@kernel
def _measure_gaps(pairs: Array, sums: Array, gaps: Array) -> None:
    for border in range(len(pairs)):
        gaps[border] = min(_squared_gap(sums, pairs[border, 0], pairs[border, 1]), 1e38)


@kernel
def _absorb(pairs: Array, min_size: int, sizes: Array, parents: Array) -> None:
    for border in range(len(pairs)):
        join_if_small(pairs[border, 0], pairs[border, 1], min_size, sizes, parents)
