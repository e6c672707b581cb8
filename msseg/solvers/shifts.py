"""The mean shift of points among data: a vector of points meets one datum at a time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel
from msseg.jit.variant import Variant, native_lanes
from msseg.jit.vectors import lane, load, splat, vector_per_dimension
from msseg.settings import KERNELS, Solving
from msseg.solvers.cloud import Cloud, Grid, column_of, strip_of
from msseg.solvers.step import Window, add_neighbour
from msseg.workers import Workers, spans

MERGE_DISTANCE = 0.07  # in bandwidths; at 0.1, some photographs end over 0.25 ΔE from dms
STRIPS = 5
PIECE_VISITS = 4_000_000  # half a millisecond or so


@dataclass(frozen=True)
class Geometry:
    """The window, and the cells that suit it."""

    variant: Variant
    window: Window
    radius: float
    grid: Grid

    @classmethod
    def of(
        cls, data: Cloud, spatial: int, hs: float, hr: float, solving: Solving, queries: int = 0
    ) -> Self:
        """The first `spatial` dimensions have the bandwidth hs, and the others hr."""
        real, dimensions = data.table.dtype.type, len(data.positions)
        profile, radius = KERNELS.index(solving.kernel), hs * solving.reach
        variant = Variant(profile, spatial, dimensions, native_lanes(), 8 * data.table.itemsize)
        finest = 1.0 if spatial < dimensions else 0.0  # pixels lie 1 apart
        grid = Grid.around(data.positions, radius, max(data.size, queries), finest)
        return cls(variant, Window(real(hs * hs), real(hr * hr)), radius, grid)


def shifts_into(
    target: Cloud, points: Cloud, data: Cloud, geometry: Geometry, workers: Workers, expected: int
) -> tuple[Cloud, int]:
    """Each point's shift and its window's weight; and the visits, which `expected` guesses at."""
    variant, grid, cells = geometry.variant, geometry.grid, data.cells[: data.size]
    shape, queries = (variant, geometry.window, geometry.radius, grid), (points.table, points.cells)

    def shift(piece: slice) -> int:
        # Each strip's cursors start where they will first be needed.
        nearby = points.cells[piece.start] + grid.columns * (np.arange(STRIPS) - STRIPS // 2)
        cursors = cells.searchsorted(nearby).repeat(2)
        return _shift(
            *shape, *queries, piece.start, piece.stop, data.table, cells, cursors, target.table
        )

    count = min(1 + expected // PIECE_VISITS, max(16, expected // (32 * PIECE_VISITS)))
    size = -(-points.size // (count * variant.lanes)) * variant.lanes
    return replace(target, size=points.size), sum(workers.map(shift, spans(points.size, size)))


@inlined
def _first_at_least(cells: Array, cell: int, guess: int) -> int:
    while guess < cells.size and cells[np.uint64(guess)] < cell:
        guess += 1
    while guess > 0 and cells[np.uint64(guess - 1)] >= cell:
        guess -= 1
    return guess


@kernel
def _shift(
    variant: Variant,
    window: Window,
    radius: float,
    grid: Grid,
    points: Array,
    point_cells: Array,
    start: int,
    stop: int,
    data: Array,
    cells: Array,
    cursors: Array,
    shifts: Array,
) -> int:
    centre, offset = vector_per_dimension(variant), vector_per_dimension(variant)
    sums = vector_per_dimension(variant)
    # A merged point keeps the cell of its first member, which may lie a little to one side.
    sideways = radius + MERGE_DISTANCE * np.sqrt(window.spatial)
    visits = 0
    while start < stop:
        strip, size = point_cells[start] // grid.columns, 0
        top = bottom = points[0, start]
        left = right = points[1, start]
        while size < min(variant.lanes, stop - start):
            i = np.uint64(start + size)
            if point_cells[i] >= (strip + 1) * grid.columns or points[1, i] > left + 8 * radius:
                break
            top, bottom = min(top, points[0, i]), max(bottom, points[0, i])
            left, right = min(left, points[1, i]), max(right, points[1, i])
            size += 1

        weight = splat(variant, 0)
        for axis in range(variant.dimensions):
            centre[axis], sums[axis] = load(variant, points, axis * points.shape[1] + start), weight
        lowest = max(strip_of(grid, top - radius), strip - STRIPS // 2)
        highest = min(strip_of(grid, bottom + radius), strip + STRIPS // 2)
        first, last = column_of(grid, left - sideways), column_of(grid, right + sideways)
        for near in range(lowest, highest + 1):
            cursor, base = 2 * (near - strip + STRIPS // 2), near * grid.columns
            at = cursors[cursor] = _first_at_least(cells, base + first, cursors[cursor])
            end = cursors[cursor + 1] = _first_at_least(cells, base + last + 1, cursors[cursor + 1])
            visits += size * (end - at)
            for j in range(np.uint64(at), np.uint64(end)):
                for axis in range(variant.dimensions):
                    offset[axis] = data[axis, j] - centre[axis]
                weight += add_neighbour(variant, window, offset, data[variant.dimensions, j], sums)

        for k in range(size):
            shifts[variant.dimensions, np.uint64(start + k)] = lane(weight, k)
        for axis in range(variant.dimensions):
            shift = sums[axis] / (weight + 1e-30)  # An empty window does not move.
            for k in range(size):
                shifts[axis, np.uint64(start + k)] = lane(shift, k)
        start += size
    return visits
