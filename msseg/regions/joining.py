"""From pieces to regions: the steps of the grouping that work on the region graph."""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel
from msseg.regions.graph import UNITS_PER_HR, RegionGraph
from msseg.regions.specks import SPECK_SIZE, join_if_small
from msseg.tiling.forest import find, number_sets


def join_pieces(graph: RegionGraph, grouping: str, min_size: int) -> Array:
    """The region that each piece belongs to. Regions keep the order of their first pieces.

    The graph's sums may be spoilt.
    """
    numbers = np.arange(len(graph.regions["area"]), dtype=np.int32)
    if grouping == "colour":
        _rejoin_soft_borders(graph, numbers, keeps_sums=min_size > SPECK_SIZE)
    # Doubling the size each round lets the means catch up with what the regions have absorbed.
    size = SPECK_SIZE
    latest = numbers
    while size < min(min_size, graph.regions["area"].sum()):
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


def _rejoin_soft_borders(graph: RegionGraph, parents: Array, keeps_sums: bool) -> None:
    """`parents` become the new numbers."""
    lengths = graph.borders["soft_length"]
    steps = graph.borders["soft_steps"]
    order = _rising(steps / np.maximum(lengths, 1))
    areas = np.array(graph.regions["area"], copy=keeps_sums)
    colours = np.array(graph.regions["colour"], copy=keeps_sums)
    _rejoin(order[lengths[order] > 0], graph.pairs, lengths, steps, areas, colours, parents)
    number_sets(parents)


@inlined
def _squared_gap(areas: Array, colours: Array, first: int, second: int) -> float:
    """Between the mean colours of two regions."""
    square = 0.0
    for band in range(colours.shape[1]):
        gap = colours[first, band] / areas[first] - colours[second, band] / areas[second]
        square += gap * gap
    return square


@kernel
def _rejoin(
    order: Array,
    pairs: Array,
    lengths: Array,
    steps: Array,
    areas: Array,
    colours: Array,
    parents: Array,
) -> None:
    """The regions' `areas` and `colours` are added to as they join."""
    for i in range(order.size):
        border = order[i]
        first = find(parents, pairs[border, 0])
        second = find(parents, pairs[border, 1])
        if first == second:
            continue
        # Noise leaves islands along a contour. They have the colour of the shore, which may lie far
        # from a broad band's mean. A piece's depth is the colour that it spans: its width times the
        # mean step. The limit falls from 2 hr to hr as the depth rises to hr.
        length = np.float64(lengths[border])
        width = min(areas[first], areas[second]) / length
        depth = width * steps[border] / length
        limit = UNITS_PER_HR + max(UNITS_PER_HR - depth, 0)
        if _squared_gap(areas, colours, first, second) < limit * limit:
            root = min(first, second)
            joiner = max(first, second)
            parents[joiner] = root
            areas[root] += areas[joiner]
            for band in range(colours.shape[1]):
                colours[root, band] += colours[joiner, band]


def _absorb_small(graph: RegionGraph, min_size: int) -> Array:
    areas = graph.regions["area"]
    pairs = graph.pairs[(areas < min_size)[graph.pairs].any(axis=1)]
    gaps = np.empty(len(pairs))
    _measure_gaps(pairs, areas, graph.regions["colour"], gaps)
    parents = np.arange(len(areas), dtype=np.int32)
    _absorb(pairs[_rising(gaps / UNITS_PER_HR**2)], int(min_size), areas.astype(np.int64), parents)
    number_sets(parents)
    return parents


@kernel
def _measure_gaps(pairs: Array, areas: Array, colours: Array, gaps: Array) -> None:
    for border in range(len(pairs)):
        gaps[border] = min(_squared_gap(areas, colours, pairs[border, 0], pairs[border, 1]), 1e38)


@kernel
def _absorb(pairs: Array, min_size: int, sizes: Array, parents: Array) -> None:
    for border in range(len(pairs)):
        join_if_small(pairs[border, 0], pairs[border, 1], min_size, sizes, parents)
