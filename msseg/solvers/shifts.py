"""The mean shift of points among data: a vector of points meets one datum at a time."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel
from msseg.jit.variant import Variant, native_lanes
from msseg.jit.vectors import lane, load, splat, vector_per_dimension
from msseg.settings import KERNELS, Solving
from msseg.solvers.cloud import Cloud, Grid, column_of, strip_of
from msseg.solvers.step import TINY_WEIGHT, Window, add_neighbour
from msseg.workers import Workers, spans

MERGE_DISTANCE = 0.07  # in bandwidths; at 0.1, some photographs end over 0.25 ΔE from dms
STRIPS = 5  # that a window can touch, since each is half a radius high
GROUP_WIDTH = 8  # in radii: points farther apart gain nothing from sharing a vector
PIECE_VISITS = 4_000_000  # half a millisecond or so
MANY_PIECES = 16  # enough to keep the threads busy; beyond that, the pieces grow instead
LARGEST_PIECE_VISITS = 32 * PIECE_VISITS  # so that an interrupt is still noticed soon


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
        real = data.table.dtype.type
        dimensions = len(data.positions)
        profile = KERNELS.index(solving.kernel)
        radius = hs * solving.reach
        variant = Variant(
            profile=profile,
            spatial=spatial,
            dimensions=dimensions,
            lanes=native_lanes(),
            bits=8 * data.table.itemsize,
        )
        finest = 1.0 if spatial < dimensions else 0.0  # pixels lie 1 apart
        grid = Grid.around(data.positions, radius, max(data.size, queries), finest)
        window = Window(spatial=real(hs * hs), colour=real(hr * hr))
        return cls(variant=variant, window=window, radius=radius, grid=grid)


def shifts_into(
    target: Cloud, points: Cloud, data: Cloud, geometry: Geometry, workers: Workers, expected: int
) -> tuple[Cloud, int]:
    """Each point's shift and its window's weight; and the visits, which `expected` guesses at."""
    variant = geometry.variant
    grid = geometry.grid
    cells = data.cells[: data.size]

    def shift(piece: slice) -> int:
        # Each strip's cursors start where they will first be needed.
        nearby = points.cells[piece.start] + grid.columns * (np.arange(STRIPS) - STRIPS // 2)
        cursors = cells.searchsorted(nearby).repeat(2)
        return _shift(
            variant=variant,
            window=geometry.window,
            radius=geometry.radius,
            grid=grid,
            points=points.table,
            point_cells=points.cells,
            start=piece.start,
            stop=piece.stop,
            data=data.table,
            cells=cells,
            cursors=cursors,
            shifts=target.table,
        )

    count = min(1 + expected // PIECE_VISITS, max(MANY_PIECES, expected // LARGEST_PIECE_VISITS))
    vectors_per_piece = math.ceil(points.size / (count * variant.lanes))
    visits = workers.map(shift, spans(points.size, vectors_per_piece * variant.lanes))
    return replace(target, size=points.size), sum(visits)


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
    """Fill `shifts` for points start..stop, a group at a time. Returns the visits.

    `cursors` holds where each strip's run of neighbours began and ended for the last group.
    """
    centre = vector_per_dimension(variant)
    offset = vector_per_dimension(variant)
    sums = vector_per_dimension(variant)
    # A merged point keeps the cell of its first member, which may lie a little to one side.
    sideways = radius + MERGE_DISTANCE * np.sqrt(window.spatial)
    visits = 0
    while start < stop:
        # A group is up to a vector of consecutive points, close together in one strip.
        strip = point_cells[start] // grid.columns
        size = 0
        top = bottom = points[0, start]
        left = right = points[1, start]
        while size < min(variant.lanes, stop - start):
            i = np.uint64(start + size)
            in_next_strip = point_cells[i] >= (strip + 1) * grid.columns
            if in_next_strip or points[1, i] > left + GROUP_WIDTH * radius:
                break
            top = min(top, points[0, i])
            bottom = max(bottom, points[0, i])
            left = min(left, points[1, i])
            right = max(right, points[1, i])
            size += 1

        weight = splat(variant, 0)
        for axis in range(variant.dimensions):
            centre[axis] = load(variant, points, axis * points.shape[1] + start)
            sums[axis] = weight
        lowest = max(strip_of(grid, top - radius), strip - STRIPS // 2)
        highest = min(strip_of(grid, bottom + radius), strip + STRIPS // 2)
        first = column_of(grid, left - sideways)
        last = column_of(grid, right + sideways)
        for near in range(lowest, highest + 1):
            cursor = 2 * (near - strip + STRIPS // 2)
            base = near * grid.columns
            at = cursors[cursor] = _first_at_least(cells, base + first, cursors[cursor])
            end = cursors[cursor + 1] = _first_at_least(cells, base + last + 1, cursors[cursor + 1])
            visits += size * (end - at)
            for j in range(np.uint64(at), np.uint64(end)):
                for axis in range(variant.dimensions):
                    offset[axis] = data[axis, j] - centre[axis]
                weight += add_neighbour(variant, window, offset, data[variant.dimensions, j], sums)

        # Lanes beyond the group hold points whose neighbours were not all visited.
        for k in range(size):
            shifts[variant.dimensions, np.uint64(start + k)] = lane(weight, k)
        for axis in range(variant.dimensions):
            shift = sums[axis] / (weight + TINY_WEIGHT)
            for k in range(size):
                shifts[axis, np.uint64(start + k)] = lane(shift, k)
        start += size
    return visits
