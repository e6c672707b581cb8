"""The pooled search: only pools climb, and the pixels follow them.

The pools in a fixed group of cells climb together. From time to time, those that have met become
one. Nothing depends on where a crop starts, if it starts at the corner of a group.
"""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from msseg.arrays import Array
from msseg.features.conversion import FAR
from msseg.features.space import Planes
from msseg.jit.compiling import Variant, inlined, kernel
from msseg.jit.vectors import fma, lane_bits, load, lowest_bit, vector_per_dimension
from msseg.solvers.following import PoolModes, follow_pools
from msseg.solvers.pools import Pools, cell_size, pool_pixels
from msseg.solvers.search import Bandwidths, PixelModes
from msseg.solvers.static import Climbers, Rules, climb, prepare
from msseg.solvers.step import (
    BIWEIGHT,
    EPANECHNIKOV,
    GAUSSIAN,
    SOFT_FLAT,
    Window,
    squared_distances,
)
from msseg.tiling.boxes import Box, Size, in_three
from msseg.tiling.workers import Workers

GROUP_CELLS = 4  # along each axis
MOST_WINDOW_PIXELS = 48**2  # In a larger window, pools climb over each other, not over the pixels.
MEETINGS = 2, 4, 6, 9, 13, 20, 32  # the steps after which climbers may meet
# Of the odd and the even steps. A long step crosses a slope quickly, and the short one after it
# takes back what it overshot. The smoother the kernel, the longer a step may be.
STRETCHES = {EPANECHNIKOV: (1, 2), SOFT_FLAT: (1.2, 2), BIWEIGHT: (1.2, 4), GAUSSIAN: (1.2, 5)}
BATCH = 2048  # climbers that climb in one go, so that their data stay in the cache
PIECE_CLIMBERS = 32_768


class Tolerances(NamedTuple):
    """How soon climbers count as having met, and as having arrived."""

    meeting_distance: float  # in bandwidths
    tol_factor: float  # multiplies the settings' `tol`


# A window of pools adds an error of its own, so its tolerances are tighter.
OVER_PIXELS = Tolerances(meeting_distance=0.3, tol_factor=2.5)
OVER_POOLS = Tolerances(meeting_distance=0.15, tol_factor=1.3)


class Roster(NamedTuple):
    """For each climber of a batch: where it comes from, and whom it follows."""

    pools: Array  # where it started
    group_starts: Array  # the first climber of its group
    leaders: Array  # the climber that it met, or itself

    @classmethod
    def empty(cls, count: int) -> Self:
        return cls(*np.empty((3, count), np.int64))


def group_size(bandwidths: Bandwidths) -> Size:
    """In pixels."""
    return tuple(GROUP_CELLS * side for side in cell_size(bandwidths))


def added_margins(bandwidths: Bandwidths) -> Size:
    """The pixels along each axis that a mode may depend on, beyond its `extent`.

    A pixel may follow the next cell, whose anchor is the middle of its group. A window takes in
    whole cells, but so does a crop.
    """
    return tuple((GROUP_CELLS // 2 + 2) * side for side in cell_size(bandwidths))


def seek_modes(
    planes: Planes, area: Box, bandwidths: Bandwidths, with_offsets: bool, workers: Workers
) -> PixelModes:
    """The modes of the pixels in `area`. `planes` are used up."""
    over_pools = math.prod(bandwidths.sides) > MOST_WINDOW_PIXELS
    pools = pool_pixels(planes, bandwidths, over_pools, workers)
    variant, rules = prepare(planes, bandwidths, over_pools)
    tolerances = OVER_POOLS if over_pools else OVER_PIXELS
    squared_tol = np.float32(rules.squared_tol * tolerances.tol_factor**2)
    stretches = tuple(map(np.float32, STRETCHES[variant.profile]))
    rules = rules._replace(stretches=stretches, squared_tol=squared_tol)
    modes = PoolModes.zeros(pools, planes.bands, with_offsets)
    meeting_distance = tolerances.meeting_distance / bandwidths.solving.narrowing
    meetings = np.array([*(step for step in MEETINGS if step < rules.max_iter), rules.max_iter])
    groups = _groups_near(area, pools)
    counts = _count_pools(pools, groups)
    room = BATCH + int(counts.max())

    def search(piece: slice) -> tuple[float, float, int, int]:
        return _search(
            variant=variant,
            rules=rules,
            data_features=None if over_pools else planes.padded,
            data_pools=pools if over_pools else None,
            pools=pools,
            groups=groups[piece],
            meetings=meetings,
            squared_distance=np.float32(meeting_distance**2),
            climbers=Climbers.empty(variant, room),
            roster=Roster.empty(room),
            modes=modes,
        )

    # Over pools, the more of them a group has, the more each of them visits too.
    work_per_pool = 1 + counts / GROUP_CELLS ** len(area) if over_pools else 1.0
    work = np.cumsum(counts * work_per_pool + 1)
    shares = workers.tapering(int(work[-1]), PIECE_CLIMBERS / 16, PIECE_CLIMBERS)
    starts = sorted({int(work.searchsorted(share.start)) for share in shares})
    pieces = [slice(*ends) for ends in itertools.pairwise([*starts, len(groups)])]
    pixels, all_steps, visits, drifts = zip(
        *workers.map(search, pieces, progress=True), strict=True
    )
    return replace(
        follow_pools(planes, area, pools, modes, bandwidths, workers),
        iterations=sum(all_steps) / max(sum(pixels), 1),
        visits=sum(visits),
        extent=max(drifts) + bandwidths.radius(over_pools),
    )


def _groups_near(area: Box, pools: Pools) -> Array:
    """(groups, 3): the first cell of each group that a pixel of `area` may follow."""
    axes = []
    for span, side, count in zip(
        in_three(area, slice(0, 1)), pools.cell, pools.counts, strict=True
    ):
        first = max(span.start // side - 1, 0)
        stop = min((span.stop - 1) // side + 2, count)
        axes.append(np.arange(first - first % GROUP_CELLS, stop, GROUP_CELLS))
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)


def _count_pools(pools: Pools, groups: Array) -> Array:
    """For each group."""
    edges = np.r_[0 : pools.counts[2] : GROUP_CELLS, pools.counts[2]]
    counts = np.diff(pools.firsts[..., edges])
    for axis in 0, 1:
        counts = np.add.reduceat(counts, np.arange(0, pools.counts[axis], GROUP_CELLS), axis)
    found: Array = counts[*(groups // GROUP_CELLS).T]
    return found


@kernel
def _search(
    variant: Variant,
    rules: Rules,
    data_features: Array | None,
    data_pools: Pools | None,
    pools: Pools,
    groups: Array,
    meetings: Array,
    squared_distance: np.float32,
    climbers: Climbers,
    roster: Roster,
    modes: PoolModes,
) -> tuple[float, float, int, int]:
    """Find the modes of some groups' pools.

    Returns their pixels, the steps of all those, the visits and the drift.
    """
    aspect = rules.reach.aspect
    all_pixels = all_steps = 0.0
    all_visits = farthest = group = 0
    while group < len(groups):
        count = 0
        while group < len(groups) and count < BATCH:
            count = _add_group(variant, pools, groups[group], aspect, climbers, roster, count)
            group += 1
        for meeting in meetings:
            visits, drift = climb(
                variant, rules, data_features, data_pools, climbers, count, meeting
            )
            all_visits += visits
            farthest = max(farthest, drift)
            if meeting < rules.max_iter:
                _meet(variant, rules.window, squared_distance, climbers, roster, count)
        pixels, steps = _write_modes(variant, pools, aspect, climbers, roster, count, modes)
        all_pixels += pixels
        all_steps += steps
    return all_pixels, all_steps, all_visits, farthest


@inlined
def _add_group(
    variant: Variant,
    pools: Pools,
    group: Array,
    aspect: tuple[np.float32, ...],
    climbers: Climbers,
    roster: Roster,
    count: int,
) -> int:
    """Its climbers share an anchor, in its middle. Returns the new count."""
    hidden = 3 - variant.spatial
    group_start = count
    right = min(group[2] + GROUP_CELLS, pools.counts[2])
    for layer in range(group[0], min(group[0] + GROUP_CELLS, pools.counts[0])):
        for strip in range(group[1], min(group[1] + GROUP_CELLS, pools.counts[1])):
            firsts = pools.firsts[layer, strip]
            for pool in range(np.uint64(firsts[group[2]]), np.uint64(firsts[right])):
                climber = np.uint64(count)
                roster.pools[climber] = pool
                roster.group_starts[climber] = group_start
                roster.leaders[climber] = count
                climbers.steps[climber] = 0
                climbers.is_moving[climber] = True
                for axis in range(variant.dimensions):
                    climbers.centres[axis, climber] = pools.table[axis, pool]
                for axis in range(hidden, 3):
                    anchor = (group[axis] + GROUP_CELLS // 2) * pools.cell[axis]
                    climbers.anchors[axis, climber] = anchor
                    offset = pools.table[axis - hidden, pool] - np.float32(anchor)
                    climbers.centres[axis - hidden, climber] = offset * aspect[axis]
                count += 1
    return count


@inlined
def _meet(
    variant: Variant,
    window: Window,
    squared_distance: np.float32,
    climbers: Climbers,
    roster: Roster,
    count: int,
) -> None:
    """Each moving climber stops, and follows the first earlier one of its group that is near."""
    centres = climbers.centres
    offset = vector_per_dimension(variant)
    for climber in range(np.uint64(count)):
        if not climbers.is_moving[climber]:
            continue
        at = roster.group_starts[climber]
        near = 0
        while not near:  # The search ends at the climber itself, if not before.
            for axis in range(variant.dimensions):
                others = load(variant, centres, axis * centres.shape[1] + at)
                offset[axis] = others - centres[axis, climber]
            spatial, colour = squared_distances(variant, offset)
            squared = fma(spatial, 1 / window.spatial, colour * (1 / window.colour))
            near = lane_bits(squared < squared_distance)
            at += variant.lanes
        leader = at - variant.lanes + lowest_bit(near)
        if leader < np.int64(climber):
            roster.leaders[climber] = leader
            climbers.is_moving[climber] = False
            centres[0, climber] = FAR  # so that no one follows it from now on


@inlined
def _write_modes(
    variant: Variant,
    pools: Pools,
    aspect: tuple[np.float32, ...],
    climbers: Climbers,
    roster: Roster,
    count: int,
    modes: PoolModes,
) -> tuple[float, float]:
    """Returns the pools' pixels, and the steps of all those."""
    hidden = 3 - variant.spatial
    pixels = all_steps = 0.0
    for climber in range(np.uint64(count)):
        # A leader comes earlier, so its own leader is final by now.
        roster.leaders[climber] = roster.leaders[np.uint64(roster.leaders[climber])]
        leader = np.uint64(roster.leaders[climber])
        steps = max(climbers.steps[climber], climbers.steps[leader])
        pool = np.uint64(roster.pools[climber])
        for band in range(variant.dimensions - variant.spatial):
            modes.colours[band, pool] = climbers.centres[variant.spatial + band, leader]
        if modes.steps.size:
            modes.steps[pool] = steps
            for axis in range(variant.spatial):
                start = pools.table[axis, pool] - climbers.anchors[hidden + axis, climber]
                end = climbers.centres[axis, leader]
                modes.offsets[axis, pool] = end - start * aspect[hidden + axis]
        pixels += pools.table[variant.dimensions, pool]
        all_steps += pools.table[variant.dimensions, pool] * steps
    return pixels, all_steps
