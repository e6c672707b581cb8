"""Merge the points that coincide.

In sorted order, each point follows the first leader in its strip that lies within MERGE_DISTANCE
of it, or else leads. A leader and its followers become one point at their weighted mean.
"""

from dataclasses import dataclass, replace

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel
from msseg.jit.variant import Variant
from msseg.jit.vectors import (
    fma,
    lane_bits,
    load,
    lowest_bit,
    vector_per_dimension,
    without_lowest_bit,
)
from msseg.solvers.cloud import COLUMNS, Cloud
from msseg.solvers.shifts import MERGE_DISTANCE, Geometry
from msseg.solvers.step import Window, squared_distances
from msseg.tiling.workers import Workers


@dataclass(frozen=True)
class Clumps:
    leaders: Array  # each point's leader
    pieces: list[slice]  # of whole strips
    counts: list[int]  # of leaders in each piece


def find_clumps(cloud: Cloud, geometry: Geometry, workers: Workers) -> Clumps:
    cells = cloud.cells[: cloud.size]
    columns = geometry.grid.counts[COLUMNS]
    strip_cells = [cells[piece.start] // columns * columns for piece in cloud.pieces()]
    starts = sorted({int(cells.searchsorted(cell)) for cell in strip_cells})
    pieces = [slice(*ends) for ends in zip(starts, [*starts[1:], cloud.size], strict=True)]
    leaders = np.empty(cloud.size, np.int32)

    def find_leaders(piece: slice) -> int:
        return _find_leaders(
            variant=geometry.variant.plain,
            window=geometry.window,
            columns=columns,
            table=cloud.table,
            cells=cells,
            start=piece.start,
            stop=piece.stop,
            leaders=leaders,
        )

    return Clumps(leaders=leaders, pieces=pieces, counts=workers.map(find_leaders, pieces))


def merge_into(
    target: Cloud, cloud: Cloud, clumps: Clumps, workers: Workers
) -> tuple[Cloud, Array]:
    """The merged cloud, in the memory of `target`, and each point's new index."""
    firsts = np.cumsum([0, *clumps.counts]).tolist()
    places = np.empty_like(clumps.leaders)

    def merge(number: int) -> None:
        piece = clumps.pieces[number]
        _merge(
            table=cloud.table,
            cells=cloud.cells,
            leaders=clumps.leaders,
            start=piece.start,
            stop=piece.stop,
            place=firsts[number],
            merged=target.table,
            merged_cells=target.cells,
            places=places,
        )

    workers.map(merge, range(len(clumps.pieces)))
    return replace(target, size=firsts[-1]), places


@kernel
def _find_leaders(
    variant: Variant,
    window: Window,
    columns: int,
    table: Array,
    cells: Array,
    start: int,
    stop: int,
    leaders: Array,
) -> int:
    """Fill `leaders` for points start..stop. Returns how many of them lead."""
    offset = vector_per_dimension(variant)
    count = 0
    first = start
    strip_start = -columns
    for point in range(start, stop):
        i = np.uint64(point)
        if cells[i] >= strip_start + columns:
            strip_start = cells[i] // columns * columns
            first = point
        while cells[np.uint64(first)] < cells[i] - 1:
            first += 1
        # The search ends at the point itself, if not before.
        leaders[i] = point
        at = first
        leader = -1
        while leader < 0:
            for axis in range(variant.dimensions):
                offset[axis] = load(variant, table, axis * table.shape[1] + at) - table[axis, i]
            spatial, colour = squared_distances(variant, offset)
            squared = fma(spatial, 1 / window.spatial, colour * (1 / window.colour))
            close = lane_bits(squared < MERGE_DISTANCE**2)
            while close and leader < 0:
                other = at + lowest_bit(close)
                leader = other if leaders[np.uint64(other)] == other else -1
                close = without_lowest_bit(close)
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
    """Write the clumps of points start..stop to `merged`, from index `place` on."""
    weight_row = table.shape[0] - 1
    for point in range(start, stop):
        i = np.uint64(point)
        if leaders[i] == point:
            places[i] = place
            merged_cells[np.uint64(place)] = cells[i]
            for row in range(weight_row + 1):
                merged[row, np.uint64(place)] = table[row, i]
            place += 1
        else:
            j = places[i] = np.uint32(places[np.uint32(leaders[i])])
            merged[weight_row, j] += table[weight_row, i]
            share = table[weight_row, i] / merged[weight_row, j]
            for axis in range(weight_row):
                merged[axis, j] += share * (table[axis, i] - merged[axis, j])
