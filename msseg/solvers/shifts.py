"""The mean shift of points among data, and standard mean shift among the rows of a table.

The dynamic solvers take one shift in each round. `KernelDensity` repeats it over data that stay
where they are, as in Comaniciu and Meer, "Mean shift: a robust approach toward feature space
analysis", IEEE TPAMI 24(5), 2002. In the kernel, a vector of points meets one datum at a time.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import Variant, inlined, kernel
from msseg.jit.machine import native_lanes
from msseg.jit.vectors import lane, load, splat, vector_per_dimension
from msseg.records import Record
from msseg.settings import KERNELS, Solving
from msseg.solvers.cloud import COLUMNS, LAYERS, STRIPS, CellGrid, Cloud, cell_along, sort_into
from msseg.solvers.search import Bandwidths
from msseg.solvers.step import TINY_WEIGHT, Window, add_neighbour
from msseg.tiling.workers import Workers, spans

MERGE_DISTANCE = 0.07  # in bandwidths; at 0.1, some photographs end over 0.25 ΔE from dms
NEAR = 2  # strips or layers that a window can touch on each side, since each is half a radius high
SPAN = 2 * NEAR + 1
GROUP_WIDTH = 8  # in radii: points farther apart gain nothing from sharing a vector
PIECE_VISITS = 4_000_000  # half a millisecond or so
MANY_PIECES = 16  # enough to keep the threads busy; beyond that, the pieces grow instead
LARGEST_PIECE_VISITS = 32 * PIECE_VISITS  # so that an interrupt is still noticed soon


class Geometry(Record):
    """The window, and the cells that suit it."""

    variant: Variant
    window: Window
    radius: float
    grid: CellGrid

    @classmethod
    def of_points(cls, data: Cloud, solving: Solving, queries: int = 0) -> Self:
        """For float64 points in units of their one bandwidth."""
        dimensions = len(data.positions)
        variant = Variant(
            profile=KERNELS.index(solving.kernel),
            spatial=dimensions,
            dimensions=dimensions,
            lanes=native_lanes(),
            bits=64,
        )
        grid = CellGrid.around(data.positions[:2], solving.reach, max(data.size, queries))
        window = Window(spatial=np.float64(1), colour=np.float64(1))
        return cls(variant=variant, window=window, radius=solving.reach, grid=grid)

    @classmethod
    def of_image(cls, data: Cloud, bandwidths: Bandwidths, are_pools: bool) -> Self:
        spatial = len(bandwidths.aspect)
        variant = bandwidths.variant(len(data.positions) - spatial, bandwidths.profile(are_pools))
        radius = bandwidths.radius(are_pools)
        grid = CellGrid.around(data.positions[:spatial], radius, data.size, finest=1)
        return cls(variant=variant, window=bandwidths.window, radius=radius, grid=grid)


@dataclass
class Climb:
    """Where seeds ended, and the work that it took."""

    ends: Array  # (seeds, dimensions)
    densities: Array  # the weight in each seed's last window
    visits: int = 0
    points_left: list[int] = field(default_factory=list)  # moving: at first, and after each round
    # Each round's moving seeds, and their windows' centres.
    windows: list[tuple[Array, Array]] = field(default_factory=list)


class KernelDensity:
    """Weighted (points, dimensions), in units of the bandwidth, ready for queries."""

    def __init__(
        self,
        points: Array,
        weights: Array | float,
        solving: Solving,
        queries: int,
        workers: Workers,
    ) -> None:
        cloud = Cloud.of(points, weights)
        self._geometry = Geometry.of_points(cloud, solving, queries)
        self._data, _ = sort_into(cloud.spare(), cloud, self._geometry.grid, workers)
        self._solving = solving
        self._workers = workers

    def weight_around(self, centres: Array, profile: int, radius: float = 1) -> Array:
        """Under a window of another shape, no wider than the solver's."""
        variant = self._geometry.variant._replace(profile=profile)
        window = self._geometry.window._replace(spatial=np.float64(radius**2))
        geometry = replace(self._geometry, variant=variant, window=window)
        shifts, places, _ = self._shifts(centres, geometry)
        return shifts.weights[places]

    def climb(self, seeds: Array, keep_windows: bool = False) -> Climb:
        """Shift each seed until its step is shorter than the tolerance."""
        climb = Climb(ends=seeds.copy(), densities=np.zeros(len(seeds)))
        moving = np.arange(len(seeds))
        climb.points_left.append(len(moving))
        while len(moving) and len(climb.points_left) <= self._solving.step_limit:
            centres = climb.ends[moving]
            if keep_windows:
                climb.windows.append((moving, centres))
            shifts, places, visits = self._shifts(centres, self._geometry)
            steps = shifts.positions[:, places]
            climb.ends[moving] = centres + steps.T
            climb.densities[moving] = shifts.weights[places]
            moving = moving[step_lengths(steps, self._geometry) > self._solving.tol]
            climb.visits += visits
            climb.points_left.append(len(moving))
            self._workers.report(1 - len(moving) / len(seeds))
        return climb

    def _shifts(self, centres: Array, geometry: Geometry) -> tuple[Cloud, Array, int]:
        """The shifts in sorted order, each centre's index among them, and the visits."""
        spare = Cloud.of(centres, 1)
        points, places = sort_into(spare.spare(), spare, geometry.grid, self._workers)
        expected = points.size * self._data.size // 2
        shifts, visits = shifts_into(spare, points, self._data, geometry, self._workers, expected)
        return shifts, places, visits


def shifts_into(
    target: Cloud, points: Cloud, data: Cloud, geometry: Geometry, workers: Workers, expected: int
) -> tuple[Cloud, int]:
    """Each point's shift and its window's weight; and the visits, which `expected` guesses at."""
    variant = geometry.variant
    grid = geometry.grid
    cells = data.cells[: data.size]

    sideways = np.arange(-NEAR, NEAR + 1)
    to_nearby = grid.counts[COLUMNS] * (sideways[:, None] * grid.counts[STRIPS] + sideways)

    def shift(piece: slice) -> int:
        # Each strip's cursors start where they will first be needed.
        cursors = cells.searchsorted(points.cells[piece.start] + to_nearby).repeat(2)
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


def step_lengths(shifts: Array, geometry: Geometry) -> Array:
    """(dimensions, points) shifts as lengths in bandwidths."""
    squares = shifts * shifts
    spatial = geometry.variant.spatial
    window = geometry.window
    lengths: Array = np.sqrt(
        squares[:spatial].sum(0) / window.spatial + squares[spatial:].sum(0) / window.colour
    )
    return lengths


@kernel
def _shift(
    variant: Variant,
    window: Window,
    radius: float,
    grid: CellGrid,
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
    rows, columns = grid.axes[STRIPS], grid.axes[COLUMNS]
    strip_cells = grid.counts[COLUMNS]
    while start < stop:
        # A group is up to a vector of consecutive points, close together in one strip.
        own_strip = point_cells[start] // strip_cells
        size = 0
        top = bottom = points[rows, start]
        left = right = points[columns, start]
        while size < min(variant.lanes, stop - start):
            i = np.uint64(start + size)
            in_next_strip = point_cells[i] >= (own_strip + 1) * strip_cells
            if in_next_strip or points[columns, i] > left + GROUP_WIDTH * radius:
                break
            top = min(top, points[rows, i])
            bottom = max(bottom, points[rows, i])
            left = min(left, points[columns, i])
            right = max(right, points[columns, i])
            size += 1

        weight = splat(variant, 0)
        for axis in range(variant.dimensions):
            centre[axis] = load(variant, points, axis * points.shape[1] + start)
            sums[axis] = weight
        layer, strip = divmod(own_strip, grid.counts[STRIPS])
        first_strip = max(cell_along(grid, STRIPS, top - radius), strip - NEAR)
        last_strip = min(cell_along(grid, STRIPS, bottom + radius), strip + NEAR)
        first = cell_along(grid, COLUMNS, left - sideways)
        last = cell_along(grid, COLUMNS, right + sideways)
        for near_layer in range(max(layer - NEAR, 0), min(layer + NEAR + 1, grid.counts[LAYERS])):
            for near in range(first_strip, last_strip + 1):
                cursor = 2 * ((near_layer - layer + NEAR) * SPAN + near - strip + NEAR)
                base = (near_layer * grid.counts[STRIPS] + near) * strip_cells
                at = _first_at_least(cells, base + first, cursors[cursor])
                end = _first_at_least(cells, base + last + 1, cursors[cursor + 1])
                cursors[cursor] = at
                cursors[cursor + 1] = end
                visits += size * (end - at)
                for j in range(np.uint64(at), np.uint64(end)):
                    for axis in range(variant.dimensions):
                        offset[axis] = data[axis, j] - centre[axis]
                    mass = data[variant.dimensions, j]
                    weight += add_neighbour(variant, window, offset, mass, sums)

        # Lanes beyond the group hold points whose neighbours were not all visited.
        for k in range(size):
            shifts[variant.dimensions, np.uint64(start + k)] = lane(weight, k)
        for axis in range(variant.dimensions):
            shift = sums[axis] / (weight + TINY_WEIGHT)
            for k in range(size):
                shifts[axis, np.uint64(start + k)] = lane(shift, k)
        start += size
    return visits


@inlined
def _first_at_least(cells: Array, cell: int, guess: int) -> int:
    """Like `searchsorted`, by walking from a guess that is usually near."""
    while guess < cells.size and cells[np.uint64(guess)] < cell:
        guess += 1
    while guess > 0 and cells[np.uint64(guess - 1)] >= cell:
        guess -= 1
    return guess
