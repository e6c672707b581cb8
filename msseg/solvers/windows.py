"""Sum the windows of the standard solver, over pixels or over pools.

As many points climb at once as a vector has lanes, each in a slot. A window is summed with its data
in the lanes. A centre is relative to its anchor, a pixel near its start, so a crop gives the same
bits as the whole image.
"""

from typing import Any, NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import Variant, inlined
from msseg.jit.vectors import (
    Vector,
    fma,
    load,
    load_halves,
    ramp,
    splat,
    store,
    vector_per_dimension,
    where,
)
from msseg.solvers.pools import Pools
from msseg.solvers.step import Window, add_neighbour

BLOCK = 16  # data summed side by side on every CPU, in one vector or two

# The rows of the slots' state, which has a column for each slot.
PLANE = 0  # of the slot's anchor
ROW = 1
COLUMN = 2
CLIMBER = 3
STEPS = 4  # taken so far
DEPTH = 5  # of a window of pixels
WIDTH = 6
START = 7  # flat indices into the features: the window's first pixel,
STOP = 8  # and the start of the row below it
STATE_ROWS = 9


class Slots(NamedTuple):
    """The searches in progress, with a column for each."""

    centres: Array  # the offset from the anchor, then the colour
    corners: Array  # a window's first plane, row and column of pixels, relative to the anchor
    state: Array


class Reach(NamedTuple):
    """How far a window reaches. The tuples are for planes, rows and columns."""

    radius: np.float32
    aspect: tuple[np.float32, ...]
    pixels_per_unit: tuple[np.float32, ...]
    sides: tuple[int, ...]  # of the box around a window
    size: tuple[int, ...]  # of the image


def block_rows(width: int) -> int:
    """2 if a narrow window's last block would be half idle: two half rows then share a block."""
    is_half_idle = 0 < width % BLOCK <= BLOCK // 2
    is_narrow = width < 3 * BLOCK
    return 2 if is_half_idle and is_narrow else 1


@inlined
def _span(reach: Reach, axis: int, centre: np.float32, anchor: int) -> tuple[int, int]:
    """Where a window starts and stops along an axis, from its anchor."""
    # A box of fixed sides may hold a row too many, but its loops' ends are predictable.
    first: Any = np.int32(np.floor((centre - reach.radius) * reach.pixels_per_unit[axis])) + 1
    return max(first, -anchor), min(first + reach.sides[axis], reach.size[axis] - anchor)


@inlined
def place_pixel_windows(
    variant: Variant, reach: Reach, features: Array, slots: Slots, busy: int
) -> int:
    """Place each slot's box of pixels around its centre. Returns the visits."""
    centres, corners, state = slots
    row_stride = features.shape[2] * features.shape[3]
    visits = 0
    for slot in range(variant.lanes):  # Idle slots too, so that the loop has no branch.
        row = state[ROW, slot]
        column = state[COLUMN, slot]
        top, bottom = _span(reach, ROW, centres[variant.spatial - 2, slot], row)
        left, right = _span(reach, COLUMN, centres[variant.spatial - 1, slot], column)
        depth = 1
        if variant.spatial == 3:
            front, back = _span(reach, PLANE, centres[0, slot], state[PLANE, slot])
            row += (state[PLANE, slot] + front) * features.shape[1]
            corners[PLANE, slot] = np.int32(front)
            depth = state[DEPTH, slot] = back - front
        corners[ROW, slot] = np.int32(top)
        corners[COLUMN, slot] = np.int32(left)
        state[WIDTH, slot] = right - left
        state[START, slot] = (row + top) * row_stride + column + left
        state[STOP, slot] = (row + bottom) * row_stride
        visits += depth * (bottom - top) * (right - left) * (busy >> slot & 1)
    return visits


@inlined
def sum_pixels(
    variant: Variant,
    window: Window,
    reach: Reach,
    features: Array,
    slots: Slots,
    slot: int,
    totals: Array,
) -> None:
    """Sum a slot's window into `totals`, leaving the lanes to be added up.

    A block of pixels is `block_rows` high. It runs down the window, and then moves to the right.
    A CPU with narrow vectors takes the block in parts, and so adds in the same order.
    """
    centres, corners, state = slots
    rows = variant.spatial - 2
    columns = variant.spatial - 1
    bands = variant.dimensions - variant.spatial
    stride = features.shape[3]
    block_width = BLOCK // variant.block_rows
    row_step = reach.aspect[ROW]
    centre = vector_per_dimension(variant)
    offset = vector_per_dimension(variant)
    sums = vector_per_dimension(variant)
    part_sums = vector_per_dimension(variant)
    weight = _begin_sums(variant, centres, slot, centre, sums)
    for part in range(BLOCK // variant.lanes):
        part_weight = splat(variant, 0)
        for axis in range(variant.dimensions):
            part_sums[axis] = part_weight
        lane_columns = ramp(variant) + part * variant.lanes
        lane_rows = where(block_width - 0.5 < lane_columns, splat(variant, 1))
        skipped_rows, part_column = divmod(part * variant.lanes, block_width)
        lane_columns = lane_columns - lane_rows * block_width
        first_rows = fma(lane_rows + corners[ROW, slot], row_step, 0 - centre[rows])
        for plane in range(state[DEPTH, slot] if variant.spatial == 3 else 1):
            if variant.spatial == 3:
                planes = splat(variant, plane) + corners[PLANE, slot]
                offset[0] = fma(planes, reach.aspect[PLANE], 0 - centre[0])
            skipped = plane * features.shape[1] * bands * stride
            first_column = part_column
            block_columns = lane_columns + corners[COLUMN, slot]
            while first_column < state[WIDTH, slot]:
                offset[rows] = first_rows
                offset[columns] = block_columns - centre[columns]
                at = state[START, slot] + skipped + first_column + skipped_rows * bands * stride
                end = state[STOP, slot] + skipped
                column_weight = splat(variant, 0)
                earlier_columns = part_sums[columns]
                while at < end:
                    for band in range(bands):
                        here = at + band * stride
                        if variant.lanes > block_width:
                            values = load_halves(variant, features, here, bands * stride)
                        else:
                            values = load(variant, features, here)
                        offset[variant.spatial + band] = values - centre[variant.spatial + band]
                    column_weight += add_neighbour(variant, window, offset, 1, part_sums)
                    offset[rows] += np.float32(variant.block_rows) * row_step
                    at += variant.block_rows * bands * stride
                # A lane's column never changes, so one product here replaces one a row.
                part_sums[columns] = fma(column_weight, offset[columns], earlier_columns)
                part_weight += column_weight
                first_column += block_width
                block_columns += block_width
        weight += part_weight
        for axis in range(variant.dimensions):
            sums[axis] += part_sums[axis]
    _store_sums(variant, sums, weight, slot, totals)


@inlined
def _cells_within(
    pools: Pools, reach: Reach, axis: int, anchor: int, centre: np.float32, radius: np.float32
) -> tuple[int, int]:
    """The first cell along an axis that may hold a pool within `radius`, and the one past them."""
    cells_per_unit = reach.pixels_per_unit[axis] * pools.cells_per_pixel[axis]
    first = anchor + int(np.floor((centre - radius) * cells_per_unit))
    last = anchor + int(np.floor((centre + radius) * cells_per_unit))
    return max(first, 0), min(last + 1, pools.counts[axis])


@inlined
def sum_pools(
    variant: Variant,
    window: Window,
    reach: Reach,
    pools: Pools,
    slots: Slots,
    slot: int,
    totals: Array,
) -> int:
    """Like `sum_pixels`, with a run of pools for each row of cells. Returns the visits.

    The anchor must be the corner of a cell.
    """
    centres, _, state = slots
    hidden = 3 - variant.spatial
    stride = pools.table.shape[1]
    centre = vector_per_dimension(variant)
    anchor = vector_per_dimension(variant)
    offset = vector_per_dimension(variant)
    sums = vector_per_dimension(variant)
    part_sums = vector_per_dimension(variant)
    weight = _begin_sums(variant, centres, slot, centre, sums)
    for axis in range(variant.spatial):
        anchor[axis] = splat(variant, state[hidden + axis, slot])
    layer = state[PLANE, slot] // pools.cell[PLANE]
    strip = state[ROW, slot] // pools.cell[ROW]
    column = state[COLUMN, slot] // pools.cell[COLUMN]
    z = centres[0, slot] * (variant.spatial == 3)
    y = centres[variant.spatial - 2, slot]
    x = centres[variant.spatial - 1, slot]
    front, back = _cells_within(pools, reach, PLANE, layer, z, reach.radius)
    top, bottom = _cells_within(pools, reach, ROW, strip, y, reach.radius)
    left, right = _cells_within(pools, reach, COLUMN, column, x, reach.radius)

    visits = 0
    for part in range(BLOCK // variant.lanes):
        part_weight = splat(variant, 0)
        for axis in range(variant.dimensions):
            part_sums[axis] = part_weight
        for layer in range(np.uint64(front), np.uint64(back)):
            for strip in range(np.uint64(top), np.uint64(bottom)):
                at = pools.firsts[layer, strip, np.uint64(left)] + part * variant.lanes
                end = pools.firsts[layer, strip, np.uint64(right)]
                visits += (end - at) * (part == 0)
                # The lanes past the end hold pools that are too far, or padding.
                while at < end:
                    for axis in range(variant.dimensions):
                        values = load(variant, pools.table, axis * stride + at)
                        if axis < variant.spatial:
                            step = reach.aspect[hidden + axis]
                            offset[axis] = fma(values - anchor[axis], step, 0 - centre[axis])
                        else:
                            offset[axis] = values - centre[axis]
                    mass = load(variant, pools.table, variant.dimensions * stride + at)
                    part_weight += add_neighbour(variant, window, offset, mass, part_sums)
                    at += BLOCK
        weight += part_weight
        for axis in range(variant.dimensions):
            sums[axis] += part_sums[axis]
    _store_sums(variant, sums, weight, slot, totals)
    return visits


@inlined
def _begin_sums(
    variant: Variant, centres: Array, slot: int, centre: Vector, sums: Vector
) -> Vector:
    """Put the slot's centre in every lane, and clear the sums. Returns a weight of nothing."""
    nothing = splat(variant, -0.0)  # lets LLVM drop the first addition
    for axis in range(variant.dimensions):
        centre[axis] = splat(variant, centres[axis, slot])
        sums[axis] = nothing
    return nothing


@inlined
def _store_sums(variant: Variant, sums: Vector, weight: Vector, slot: int, totals: Array) -> None:
    for axis in range(variant.dimensions):
        store(variant, totals, (axis * variant.lanes + slot) * variant.lanes, sums[axis])
    store(variant, totals, (variant.dimensions * variant.lanes + slot) * variant.lanes, weight)
