"""The dynamic solvers, in which the moved points become the data of the next round.

One loop serves all three, with merging and over-relaxation as its two switches:

- `dms` only moves the points. It is from Zhang, Kwok and Tang, "Accelerated convergence using
  dynamic mean shift", ECCV 2006.
- `fdms` also merges the points that coincide, and `or-fdms` also lengthens the steps. Both are from
  Yang, Zhao, Fan and Zhou, "Adaptive over-relaxed fast dynamic mean shift", Journal of Central
  South University, 2008.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import Variant, kernel
from msseg.jit.vectors import (
    fma,
    lane_bits,
    load,
    lowest_bit,
    vector_per_dimension,
    without_lowest_bit,
)
from msseg.records import Record
from msseg.settings import Solving
from msseg.solvers.cloud import COLUMNS, Cloud, sort_into
from msseg.solvers.shifts import MERGE_DISTANCE, Geometry, shifts_into, step_lengths
from msseg.solvers.step import Window, squared_distances
from msseg.tiling.forest import look_up
from msseg.tiling.workers import Workers, spans

GATHERING_ROUNDS = 12  # after which points count as gathered, even if few of them coincide
CREEP = 0.25  # in bandwidths: with no merges, steps this short are clusters drifting together
GUESSED_NEIGHBOURS = 500  # of a point in the first round; it only sizes the pieces of work
WORK_LEFT_PER_ROUND = 0.85  # for the progress bar, since the number of rounds is not known
PIECE_VALUES = 262_144  # a megabyte of float32, so that a piece stays in the cache between passes
MAX_STRETCH = 2  # beyond which a point would end farther from its window's mean than it began
MIN_DIAMETER = 1e-6  # as a share of the last one: a dimension that collapses divides nothing by 0
# An image's neighbourhoods all shrink much less in space than in colour. These fixed factors for
# all points save twice as many visits as measuring each neighbourhood's diameters does.
SPATIAL_STRETCH, COLOUR_STRETCH = 1.5, 1.2
GRADIENT_MARGIN = 1e-6  # so that rounding makes no border points where all gradients are equal


class Converged(Record):
    """The points after the last round."""

    cloud: Cloud
    owners: Array  # for each original point, its index in the cloud
    visits: int
    points_left: tuple[int, ...]  # before the first round, and after each

    @property
    def rounds(self) -> int:
        return len(self.points_left) - 1


class Steps(NamedTuple):
    """The lengths of a round's steps, in bandwidths and before over-relaxation."""

    mean: float
    longest: float


class Clumps(Record):
    """The points that coincide. A clump is a leader and its followers."""

    leaders: Array  # each point's leader
    pieces: list[slice]  # of whole strips
    counts: list[int]  # of leaders in each piece


def run_rounds(points: Cloud, geometry: Geometry, solving: Solving, workers: Workers) -> Converged:
    """Move the points until they converge. The memory of `points` is used up."""
    cloud, owners = sort_into(points.spare(), points, geometry.grid, workers)
    spare = points  # Each pass reads one cloud and writes the other, and then they change places.
    points_left = [cloud.size]
    clump_counts = [cloud.size]
    visits = 0
    last_visits = cloud.size * min(cloud.size, GUESSED_NEIGHBOURS)
    for rounds in range(1, solving.step_limit + 1):
        shifts, last_visits = shifts_into(spare, cloud, cloud, geometry, workers, last_visits)
        steps = move(
            cloud,
            shifts,
            geometry,
            relax=solving.solver == "or-fdms",
            beta=solving.beta,
            workers=workers,
        )
        ordered, places = sort_into(spare, cloud, geometry.grid, workers)
        cloud, spare = ordered, cloud
        clumps = find_clumps(cloud, geometry, workers)
        if solving.solver != "dms":
            merged, merged_places = merge_into(spare, cloud, clumps, workers)
            cloud, spare = merged, cloud
            look_up(merged_places, places, workers)
        look_up(places, owners, workers)

        visits += last_visits
        points_left.append(cloud.size)
        clump_counts.append(sum(clumps.counts))
        workers.report(1 - WORK_LEFT_PER_ROUND**rounds)
        if has_converged(steps, clump_counts, solving.tol):
            break
    return Converged(cloud=cloud, owners=owners, visits=visits, points_left=tuple(points_left))


def has_converged(steps: Steps, clump_counts: list[int], tol: float) -> bool:
    """Whether to stop. Going on would only let whole clusters creep towards each other.

    `clump_counts` counts the points that do not coincide: at first, and after each round.
    Early on, a short mean step or a round without merges only shows that the points are evenly
    spread, so these count once the points have gathered.
    """
    if steps.longest < tol:
        return True
    rounds = len(clump_counts) - 1
    has_gathered = 2 * clump_counts[-1] <= clump_counts[0] or rounds >= GATHERING_ROUNDS
    if not has_gathered:
        return False
    merged_nothing = clump_counts[-1] >= clump_counts[-2]
    only_creeps = merged_nothing and steps.longest < CREEP
    return steps.mean < tol or only_creeps


def move(
    cloud: Cloud,
    shifts: Cloud,
    geometry: Geometry,
    relax: bool,
    beta: float | None,
    workers: Workers,
) -> Steps:
    """Move the points by their shifts, and farther if `relax`. This spoils `shifts`.

    The paper over-relaxes only border points, whose density gradient is above the mean. In an
    image all points are over-relaxed by fixed factors, unless `beta` is given.
    """
    pieces = spans(cloud.size, PIECE_VALUES / len(cloud.table))
    variant = geometry.variant
    is_image = variant.spatial < variant.dimensions
    relaxes_borders = relax and (beta is not None or not is_image)
    gradients = shifts.weights  # the windows' weights, until `measure` scales them by the steps

    def measure(piece: slice) -> tuple[float, float, float, float]:
        weights = cloud.weights[piece]
        lengths = step_lengths(shifts.positions[:, piece], geometry)
        gradient_sum = 0
        if relaxes_borders:
            gradients[piece] *= lengths
            gradient_sum = (weights * gradients[piece]).sum()
        return weights.sum(), (weights * lengths).sum(), gradient_sum, lengths.max()

    measures = np.array(workers.map(measure, pieces), np.float64)
    weight, length_sum, gradient_sum = measures[:, :3].sum(axis=0).tolist()
    if relaxes_borders:
        if beta is None:
            factors = stretch_factors(*_diameters(cloud, shifts, pieces, workers))
        else:
            factors = np.full(len(cloud.positions), beta)
        extra = (factors - 1).astype(cloud.table.dtype)
        border_gradient = gradient_sum / weight * (1 + GRADIENT_MARGIN)

    def advance(piece: slice) -> None:
        steps = shifts.positions[:, piece]
        if relaxes_borders:
            is_border = gradients[piece] > border_gradient
            steps *= 1 + extra[:, None] * is_border
        elif relax:
            steps[: variant.spatial] *= SPATIAL_STRETCH
            steps[variant.spatial :] *= COLOUR_STRETCH
        cloud.positions[:, piece] += steps

    workers.map(advance, pieces)
    return Steps(mean=length_sum / weight, longest=float(measures[:, 3].max()))


def stretch_factors(before: Array, after: Array) -> Array:
    """β for each dimension, from the data's diameters. A flat dimension has no say, and gets 1."""
    factors = np.ones(len(before))
    has_extent = before > 0
    if has_extent.any():
        shrinkage = before[has_extent] / np.maximum(
            after[has_extent], MIN_DIAMETER * before[has_extent]
        )
        factors[has_extent] = np.clip(shrinkage.mean() / shrinkage, 1, MAX_STRETCH)
    return factors


def _diameters(cloud: Cloud, shifts: Cloud, pieces: list[slice], workers: Workers) -> Array:
    """(2, dimensions): the points' extent along each axis, before the shifts and after them."""

    def bounds(piece: slice) -> Array:
        before = cloud.positions[:, piece]
        after = before + shifts.positions[:, piece]
        return np.array([[before.min(1), after.min(1)], [before.max(1), after.max(1)]], np.float64)

    lows, highs = zip(*workers.map(bounds, pieces), strict=True)
    diameters: Array = np.max(highs, axis=0) - np.min(lows, axis=0)
    return diameters


def find_clumps(cloud: Cloud, geometry: Geometry, workers: Workers) -> Clumps:
    """Find the points that coincide.

    In sorted order, each point follows the first leader in its strip that lies within
    MERGE_DISTANCE of it, or else leads.
    """
    cells = cloud.cells[: cloud.size]
    columns = geometry.grid.counts[COLUMNS]
    strip_cells = [cells[piece.start] // columns * columns for piece in cloud.pieces()]
    starts = sorted({int(cells.searchsorted(cell)) for cell in strip_cells})
    pieces = [slice(*ends) for ends in zip(starts, [*starts[1:], cloud.size], strict=True)]
    leaders = np.empty(cloud.size, np.int32)

    def find_leaders(piece: slice) -> int:
        return _find_leaders(
            variant=geometry.variant,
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
    """Make each clump one point, at its weighted mean.

    Returns the merged cloud, in the memory of `target`, and each point's new index.
    """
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
