"""Standard mean shift in an image: points climb over data that stay where they are.

Each slot's window is summed in turn. All slots then move together, with the slots in the lanes. A
set of slots is an integer, with one bit for each.
"""

from typing import NamedTuple, Self

import numpy as np

from msseg.arrays import Array, aligned_zeros, padded_length
from msseg.features.space import Planes
from msseg.jit.compiling import Variant, inlined
from msseg.jit.vectors import (
    choose,
    fma,
    lane_bits,
    lane_table,
    load,
    load_totals,
    lowest_bit,
    splat,
    store,
    vector_per_dimension,
    without_lowest_bit,
)
from msseg.solvers.pools import Pools
from msseg.solvers.search import Bandwidths
from msseg.solvers.step import TINY_WEIGHT, Window, squared_distances
from msseg.solvers.windows import (
    CLIMBER,
    STATE_ROWS,
    STEPS,
    Reach,
    Slots,
    block_rows,
    place_pixel_windows,
    sum_pixels,
    sum_pools,
)
from msseg.tiling.boxes import in_three


class Climbers(NamedTuple):
    """Room for points on their way to their modes."""

    anchors: Array  # int32 (3, climbers): the plane, row and column of a pixel near each
    centres: Array  # (dimensions, climbers and padding): the offset from that, then the colour
    steps: Array  # int32, taken so far
    is_moving: Array
    sums: Array  # (dimensions and the weight, slots, lanes): those of the windows in progress

    @classmethod
    def empty(cls, variant: Variant, count: int) -> Self:
        return cls(
            anchors=np.empty((3, count), np.int32),
            centres=np.empty((variant.dimensions, padded_length(count)), np.float32),
            steps=np.empty(count, np.int32),
            is_moving=np.empty(count, bool),
            sums=aligned_zeros((variant.dimensions + 1, variant.lanes, variant.lanes)),
        )


class Rules(NamedTuple):
    """How the points climb."""

    window: Window
    reach: Reach
    stretches: tuple[np.float32, ...]  # of the odd steps and of the even ones
    squared_tol: np.float32
    max_iter: int


def prepare(
    planes: Planes, bandwidths: Bandwidths, over_pools: bool = False
) -> tuple[Variant, Rules]:
    """What `climb` is compiled for, and the rules of plain steps, which are not stretched."""
    variant = bandwidths.variant(
        planes.bands,
        profile=bandwidths.profile(over_pools),
        block_rows=1 if over_pools else block_rows(bandwidths.sides[-1]),
    )
    aspect = np.array(in_three(bandwidths.aspect, 1.0), np.float32)
    reach = Reach(
        radius=np.float32(bandwidths.radius(over_pools)),
        aspect=tuple(aspect),
        pixels_per_unit=tuple(1 / aspect),
        sides=in_three(bandwidths.sides, 1),
        size=in_three(planes.size, 1),
    )
    return variant, Rules(
        window=bandwidths.window,
        reach=reach,
        stretches=(np.float32(1), np.float32(1)),
        squared_tol=np.float32(bandwidths.solving.tol**2),
        max_iter=int(bandwidths.solving.step_limit),
    )


@inlined
def climb(
    variant: Variant,
    rules: Rules,
    features: Array | None,
    pools: Pools | None,
    climbers: Climbers,
    count: int,
    max_steps: int,
) -> tuple[int, int]:
    """Move those of the first `count` climbers that still move, up to their step `max_steps`.

    They climb over whichever of `features` and `pools` is not None. Returns the visits and the
    drift: no window lay so far from its anchor along any axis.
    """
    centres = lane_table(variant, None, np.float32)
    state = lane_table(variant, STATE_ROWS, np.int64)
    slots = Slots(centres, lane_table(variant, 3, np.float32), state)
    stretches = lane_table(variant, 1, np.float32)
    sums = climbers.sums
    window = rules.window
    reach = rules.reach
    free = (1 << variant.lanes) - 1
    busy = climber = visits = drift = 0
    while True:
        while free and climber < count:
            if climbers.is_moving[np.uint64(climber)]:
                slot = lowest_bit(free)
                _enter(variant, climbers, climber, centres, state, slot)
                busy |= 1 << slot
                free = without_lowest_bit(free)
            climber += 1
        if not busy:
            return visits, drift

        farthest, on_last_step = _count_step(variant, max_steps, centres, state, busy)
        drift = max(drift, farthest)
        if features is not None:  # numba compiles only the branches that apply.
            visits += place_pixel_windows(variant, reach, features, slots, busy)
        waiting = busy
        while waiting:
            slot = lowest_bit(waiting)
            if features is not None:
                sum_pixels(variant, window, reach, features, slots, slot, sums)
            if pools is not None:
                visits += sum_pools(variant, window, reach, pools, slots, slot, sums)
            waiting = without_lowest_bit(waiting)
        _choose_stretches(variant, rules, state, stretches)
        moving = _move(variant, rules, centres, sums, stretches)

        done = busy & (on_last_step | ~moving)
        busy &= ~done
        free |= done
        while done:
            slot = lowest_bit(done)
            _leave(variant, centres, state, slot, moving >> slot & 1, climbers)
            done = without_lowest_bit(done)


@inlined
def _enter(
    variant: Variant, climbers: Climbers, climber: int, centres: Array, state: Array, slot: int
) -> None:
    index = np.uint64(climber)
    state[CLIMBER, slot] = climber
    state[STEPS, slot] = climbers.steps[index]
    for axis in range(3 - variant.spatial, 3):
        state[axis, slot] = climbers.anchors[axis, index]
    for axis in range(variant.dimensions):
        centres[axis, slot] = climbers.centres[axis, index]


@inlined
def _leave(
    variant: Variant, centres: Array, state: Array, slot: int, is_moving: int, climbers: Climbers
) -> None:
    index = np.uint64(state[CLIMBER, slot])
    climbers.steps[index] = state[STEPS, slot]
    climbers.is_moving[index] = is_moving
    for axis in range(variant.dimensions):
        climbers.centres[axis, index] = centres[axis, slot]


@inlined
def _count_step(
    variant: Variant, max_steps: int, centres: Array, state: Array, busy: int
) -> tuple[int, int]:
    """Returns the drift, and the slots that may step no more."""
    drift = on_last_step = 0
    for slot in range(variant.lanes):  # Idle slots too, so that the loop has no branch.
        for axis in range(variant.spatial):
            drift = max(drift, int(np.int32(abs(centres[axis, slot]))) & -(busy >> slot & 1))
        state[STEPS, slot] += 1
        on_last_step |= (state[STEPS, slot] >= max_steps) << slot
    return drift + 1, on_last_step


@inlined
def _choose_stretches(variant: Variant, rules: Rules, state: Array, stretches: Array) -> None:
    """The first steps are long already, so none is stretched by more than its number."""
    odd, even = rules.stretches
    for slot in range(variant.lanes):
        step = state[STEPS, slot]
        stretch = min(odd if step & 1 else even, np.float32(np.int32(step)))
        stretches[0, slot] = stretch if step < rules.max_iter else np.float32(1)


@inlined
def _move(variant: Variant, rules: Rules, centres: Array, totals: Array, stretches: Array) -> int:
    """Move each centre to its window's mean, or past it. Returns the slots whose step was long."""
    shift = vector_per_dimension(variant)
    block = variant.lanes * variant.lanes
    share = 1 / (load_totals(variant, totals, variant.dimensions * block) + TINY_WEIGHT)
    for axis in range(variant.dimensions):
        shift[axis] = load_totals(variant, totals, axis * block) * share
    spatial, colour = squared_distances(variant, shift)
    is_moving = rules.squared_tol < spatial / rules.window.spatial + colour / rules.window.colour
    # No later step would take back the overshoot of the last one.
    stretch = choose(is_moving, load(variant, stretches, 0), splat(variant, 1))
    for axis in range(variant.dimensions):
        at = axis * variant.lanes
        store(variant, centres, at, fma(shift[axis], stretch, load(variant, centres, at)))
    moving: int = lane_bits(is_moving)
    return moving
