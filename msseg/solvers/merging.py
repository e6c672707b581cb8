"""Merge the points that coincide.

In sorted order, each point follows the first leader in its strip that lies within MERGE_DISTANCE
of it, or else leads. A leader and its followers become one point at their weighted mean.
"""

from dataclasses import dataclass, replace

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel
from msseg.jit.variant import Variant
from msseg.jit.vectors import fma, lane_bits, load, lowest_bit, vector_per_dimension
from msseg.solvers.cloud import Cloud
from msseg.solvers.shifts import MERGE_DISTANCE, Geometry
from msseg.solvers.step import Window, squared_distances
from msseg.workers import Workers


@dataclass(frozen=True)
class Clumps:
    leaders: Array  # each point's leader
    pieces: list[slice]  # of whole strips
    counts: list[int]  # of leaders in each piece


def find_clumps(cloud: Cloud, geometry: Geometry, workers: Workers) -> Clumps:
    cells, columns = cloud.cells[: cloud.size], geometry.grid.columns
    starts = sorted(
        {int(cells.searchsorted(cells[p.start] // columns * columns)) for p in cloud.pieces()}
    )
    pieces = [slice(*ends) for ends in zip(starts, [*starts[1:], cloud.size], strict=True)]
    leaders = np.empty(cloud.size, np.int32)
    fixed = geometry.variant, geometry.window, columns, cloud.table, cells
    return Clumps(
        leaders, pieces, workers.map(lambda p: _follow(*fixed, p.start, p.stop, leaders), pieces)
    )


def merge_into(
    target: Cloud, cloud: Cloud, clumps: Clumps, workers: Workers
) -> tuple[Cloud, Array]:
    """The merged cloud, in the memory of `target`, and each point's new index."""
    firsts, places = np.cumsum([0, *clumps.counts]).tolist(), np.empty_like(clumps.leaders)

    def merge(number: int) -> None:
        piece, room = clumps.pieces[number], (firsts[number], target.table, target.cells)
        _merge(cloud.table, cloud.cells, clumps.leaders, piece.start, piece.stop, *room, places)

    workers.map(merge, range(len(clumps.pieces)))
    return replace(target, size=firsts[-1]), places


@kernel
def _follow(
    variant: Variant,
    window: Window,
    columns: int,
    table: Array,
    cells: Array,
    start: int,
    stop: int,
    leaders: Array,
) -> int:
    offset = vector_per_dimension(variant)
    count, first, strip_start = 0, start, -columns
    for point in range(start, stop):
        i = np.uint64(point)
        if cells[i] >= strip_start + columns:
            strip_start, first = cells[i] // columns * columns, point
        while cells[np.uint64(first)] < cells[i] - 1:
            first += 1
        # The search ends at the point itself, if not before.
        leaders[i], at, leader = point, first, -1
        while leader < 0:
            for axis in range(variant.dimensions):
                offset[axis] = load(variant, table, axis * table.shape[1] + at) - table[axis, i]
            spatial, colour = squared_distances(variant, offset)
            squared = fma(spatial, 1 / window.spatial, colour * (1 / window.colour))
            close = lane_bits(squared < MERGE_DISTANCE**2)
            while close and leader < 0:
                other = at + lowest_bit(close)
                leader = other if leaders[np.uint64(other)] == other else -1
                close &= close - 1
            at += variant.lanes
        leaders[i] = leader
        count += leader == point
    return count


@kernel
def _merge(
    table: Array,
    cells: Array,
    leaders: Array,
    start: int,
    stop: int,
    place: int,
    merged: Array,
    merged_cells: Array,
    places: Array,
) -> None:
    last = table.shape[0] - 1
    for point in range(start, stop):
        i = np.uint64(point)
        if leaders[i] == point:
            places[i], merged_cells[np.uint64(place)] = place, cells[i]
            for row in range(last + 1):
                merged[row, np.uint64(place)] = table[row, i]
            place += 1
        else:
            j = places[i] = np.uint32(places[np.uint32(leaders[i])])
            merged[last, j] += table[last, i]
            share = table[last, i] / merged[last, j]
            for axis in range(last):
                merged[axis, j] += share * (table[axis, i] - merged[axis, j])
