"""Standard mean shift on an image: every pixel climbs over the fixed pixel grid.

As many pixels climb at once as a vector has lanes, each in a slot. A window is summed with its
columns in the lanes. All slots then move together, with the slots in the lanes. A set of
slots is an integer, with one bit for each.
"""

import math
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array, aligned_zeros
from msseg.features.conversion import FAR
from msseg.features.planes import Planes
from msseg.jit.compiling import inlined, kernel
from msseg.jit.variant import Variant, native_lanes
from msseg.jit.vectors import (
    fma,
    lane_bits,
    load,
    load_halves,
    load_totals,
    lowest_bit,
    ramp,
    splat,
    store,
    vector_per_dimension,
    where,
    without_lowest_bit,
)
from msseg.settings import KERNELS, Solving
from msseg.solvers.modes import PixelModes
from msseg.solvers.step import TINY_WEIGHT, Window, add_neighbour, squared_distances
from msseg.workers import Workers

BLOCK = 16  # pixels summed side by side on every CPU, in one vector or two
PIECE_WORK = 60_000_000  # features compared in a piece's first step: some 20 ms for all steps
TAPER = 32  # the first pieces are this many times larger than the last, so threads end together

# The rows of `Slots.state`, which has a column for each slot.
ROW = 0  # of the slot's pixel, within the area
COLUMN = 1
STEPS = 2  # taken so far
TOP = 3  # the window's first row and column, relative to the pixel
LEFT = 4
WIDTH = 5  # of the window
START = 6  # flat indices into the planes: the window's first pixel,
STOP = 7  # and the start of the row below it


class Task(NamedTuple):
    planes: Array
    width: int
    top: int  # the corner of the area whose modes are sought
    left: int
    side: int  # of the square around a window
    radius: np.float32
    squared_tol: np.float32
    max_iter: int


class Slots(NamedTuple):
    """The searches in progress."""

    centres: Array  # (dimensions, slots): the offset from the pixel, then the colour
    sums: Array  # (dimensions and the weight, slots, lanes)
    state: Array  # see ROW to STOP


def seek_modes(
    planes: Planes,
    hs: float,
    hr: float,
    solving: Solving,
    workers: Workers,
    with_offsets: bool = False,
    area: tuple[slice, slice] | None = None,
) -> PixelModes:
    """The modes of all pixels, or of those in `area`."""
    height, bands, width = planes.values.shape
    row_span, column_span = area or (slice(0, height), slice(0, width))
    rows = row_span.stop - row_span.start
    columns = column_span.stop - column_span.start
    colours = np.empty((rows, bands, columns), np.float32)
    offsets = np.zeros((rows * with_offsets, 2, columns), np.float32)
    steps = np.zeros((rows * with_offsets, columns), np.int32)

    radius = hs * solving.reach
    side = math.ceil(2 * radius)
    lanes = native_lanes()
    dimensions = 2 + bands
    variant = Variant(
        profile=KERNELS.index(solving.kernel),
        spatial=2,
        dimensions=dimensions,
        lanes=lanes,
        block_rows=_block_rows(side),
    )
    window = Window(spatial=np.float32(hs * hs), colour=np.float32(hr * hr))
    task = Task(
        planes=planes.padded,
        width=width,
        top=row_span.start,
        left=column_span.start,
        side=side,
        radius=np.float32(radius),
        squared_tol=np.float32(solving.tol**2),
        max_iter=int(solving.max_iter),
    )

    def search(piece: slice) -> tuple[int, int, int, int]:
        slots = Slots(
            centres=aligned_zeros((dimensions, lanes)),
            sums=aligned_zeros((dimensions + 1, lanes, lanes)),
            state=np.zeros((STOP + 1, lanes), np.int64),
        )
        return _search(
            variant, window, task, piece.start, piece.stop, slots, colours, offsets, steps
        )

    work_per_pixel = min(2 * radius + 1, height) * (min(2 * radius, width) + BLOCK) * dimensions
    largest = PIECE_WORK / work_per_pixel
    pieces = workers.tapering(rows * columns, largest / TAPER, largest)
    pixels, all_steps, visits, extents = zip(
        *workers.map(search, pieces, progress=True), strict=True
    )
    return PixelModes(
        colours=colours,
        offsets=offsets,
        steps=steps,
        iterations=sum(all_steps) / max(sum(pixels), 1),
        visits=sum(visits),
        extent=max(extents),
    )


def _block_rows(side: int) -> int:
    """2 if a narrow window's last block would be half idle: two half rows then share a block."""
    is_half_idle = 0 < side % BLOCK <= BLOCK // 2
    is_narrow = side < 3 * BLOCK
    return 2 if is_half_idle and is_narrow else 1


@kernel
def _search(
    variant: Variant,
    window: Window,
    task: Task,
    start: int,
    stop: int,
    slots: Slots,
    colours: Array,
    offsets: Array,
    steps: Array,
) -> tuple[int, int, int, int]:
    """Search from pixels start..stop of the area, in raster order.

    Returns the valid pixels, their steps, their visits, and the farthest that a window reached.
    """
    centres, sums, state = slots
    columns = colours.shape[2]
    row = start // columns
    column = start % columns
    free = (1 << variant.lanes) - 1
    busy = pixels = all_steps = visits = extent = 0
    while start < stop or busy:
        while free and start < stop:
            slot = lowest_bit(free)
            if _begin_search(variant, task, row, column, centres, state, slot, colours):
                busy |= 1 << slot
                free = without_lowest_bit(free)
                pixels += 1
            start += 1
            column += 1
            if column == columns:
                row += 1
                column = 0

        visited, reached, on_last_step = _begin_step(variant, task, centres, state, busy)
        visits += visited
        extent = max(extent, reached)
        waiting = busy
        while waiting:
            _sum_window(variant, window, task.planes, centres, state, lowest_bit(waiting), sums)
            waiting = without_lowest_bit(waiting)
        moving = _move(variant, window, task.squared_tol, centres, sums)

        done = busy & (on_last_step | ~moving)
        busy &= ~done
        free |= done
        while done:
            all_steps += _record_mode(
                variant, centres, state, lowest_bit(done), colours, offsets, steps
            )
            done = without_lowest_bit(done)
    return pixels, all_steps, visits, extent


@inlined
def _begin_search(
    variant: Variant,
    task: Task,
    row: int,
    column: int,
    centres: Array,
    state: Array,
    slot: int,
    colours: Array,
) -> bool:
    """Put a pixel in a free slot. An invalid pixel gets its result at once, and returns False."""
    bands = variant.dimensions - 2
    y = np.uint64(task.top + row)
    x = np.uint64(task.left + column)
    if not task.planes[y, 0, x] < FAR / 2:
        for band in range(bands):
            colours[row, band, column] = FAR
        return False
    state[ROW, slot] = row
    state[COLUMN, slot] = column
    state[STEPS, slot] = 0
    centres[0, slot] = centres[1, slot] = 0
    for band in range(bands):
        centres[2 + band, slot] = task.planes[y, band, x]
    return True


@inlined
def _record_mode(
    variant: Variant,
    centres: Array,
    state: Array,
    slot: int,
    colours: Array,
    offsets: Array,
    steps: Array,
) -> int:
    """Write where a slot's search ended. Returns the steps that it took."""
    row = np.uint64(state[ROW, slot])
    column = np.uint64(state[COLUMN, slot])
    taken: int = state[STEPS, slot]
    for band in range(variant.dimensions - 2):
        colours[row, band, column] = centres[2 + band, slot]
    if offsets.size:
        offsets[row, 0, column] = centres[0, slot]
        offsets[row, 1, column] = centres[1, slot]
        steps[row, column] = taken
    return taken


@inlined
def _begin_step(
    variant: Variant, task: Task, centres: Array, state: Array, busy: int
) -> tuple[int, int, int]:
    """Place each slot's window around its centre, and count the step.

    Returns the visits, the farthest that a window reaches, and the slots that may step no more.
    Positions are relative to the starting pixel, so a crop gives the same bits as the whole image.
    """
    height = len(task.planes) - 1
    row_stride = (variant.dimensions - 2) * task.planes.shape[2]
    visits = extent = on_last_step = 0
    for slot in range(variant.lanes):  # Idle slots too, so that the loop has no branch.
        is_busy = busy >> slot & 1
        row = task.top + state[ROW, slot]
        column = task.left + state[COLUMN, slot]
        # A square of fixed side may hold a row too many, but its loops' ends are predictable.
        top = int(np.floor(centres[0, slot] - task.radius)) + 1
        left = int(np.floor(centres[1, slot] - task.radius)) + 1
        reached = max(max(top, left) + task.side, -min(top, left))
        extent = max(extent, reached * is_busy)

        bottom = min(top + task.side, height - row)
        right = min(left + task.side, task.width - column)
        top = max(top, -row)
        left = max(left, -column)
        visits += (bottom - top) * (right - left) * is_busy

        state[TOP, slot] = top
        state[LEFT, slot] = left
        state[WIDTH, slot] = right - left
        state[START, slot] = (row + top) * row_stride + column + left
        state[STOP, slot] = (row + bottom) * row_stride
        state[STEPS, slot] += 1
        on_last_step |= (state[STEPS, slot] >= task.max_iter) << slot
    return visits, extent, on_last_step


@inlined
def _sum_window(
    variant: Variant,
    window: Window,
    planes: Array,
    centres: Array,
    state: Array,
    slot: int,
    totals: Array,
) -> None:
    """Sum a slot's window into `totals`, leaving the lanes for `_move` to add up.

    A block of pixels is `block_rows` high. It runs down the window, and then moves to the right.
    A CPU with narrow vectors takes the block in parts, and so adds in the same order.
    """
    bands = variant.dimensions - 2
    stride = planes.shape[2]
    block_width = BLOCK // variant.block_rows
    centre = vector_per_dimension(variant)
    offset = vector_per_dimension(variant)
    sums = vector_per_dimension(variant)
    part_sums = vector_per_dimension(variant)
    weight = splat(variant, -0.0)  # lets LLVM drop the first addition
    for axis in range(variant.dimensions):
        centre[axis] = splat(variant, centres[axis, slot])
        sums[axis] = weight
    for part in range(BLOCK // variant.lanes):
        part_weight = splat(variant, 0)
        for axis in range(variant.dimensions):
            part_sums[axis] = part_weight
        lane_columns = ramp(variant) + part * variant.lanes
        lane_rows = where(block_width - 0.5 < lane_columns, splat(variant, 1))
        skipped_rows, first_column = divmod(part * variant.lanes, block_width)
        lane_columns = lane_columns - lane_rows * block_width - first_column
        while first_column < state[WIDTH, slot]:
            offset[0] = (lane_rows + state[TOP, slot]) - centre[0]
            offset[1] = (lane_columns + (state[LEFT, slot] + first_column)) - centre[1]
            at = state[START, slot] + first_column + skipped_rows * bands * stride
            end = state[STOP, slot]
            column_weight = splat(variant, 0)
            earlier_columns = part_sums[1]
            while at < end:
                for band in range(bands):
                    here = at + band * stride
                    if variant.lanes > block_width:
                        values = load_halves(variant, planes, here, here + bands * stride)
                    else:
                        values = load(variant, planes, here)
                    offset[2 + band] = values - centre[2 + band]
                column_weight += add_neighbour(variant, window, offset, 1, part_sums)
                offset[0] += variant.block_rows
                at += variant.block_rows * bands * stride
            # A lane's column never changes, so one product here replaces one a row.
            part_sums[1] = fma(column_weight, offset[1], earlier_columns)
            part_weight += column_weight
            first_column += block_width
        weight += part_weight
        for axis in range(variant.dimensions):
            sums[axis] += part_sums[axis]

    for axis in range(variant.dimensions):
        store(variant, totals, (axis * variant.lanes + slot) * variant.lanes, sums[axis])
    store(variant, totals, (variant.dimensions * variant.lanes + slot) * variant.lanes, weight)


@inlined
def _move(
    variant: Variant, window: Window, squared_tol: np.float32, centres: Array, totals: Array
) -> int:
    """Move each centre to its window's mean. Returns the slots whose step was long."""
    shift = vector_per_dimension(variant)
    block = variant.lanes * variant.lanes
    share = 1 / (load_totals(variant, totals, variant.dimensions * block) + TINY_WEIGHT)
    for axis in range(variant.dimensions):
        shift[axis] = load_totals(variant, totals, axis * block) * share
        at = axis * variant.lanes
        store(variant, centres, at, load(variant, centres, at) + shift[axis])
    spatial, colour = squared_distances(variant, shift)
    moving: int = lane_bits(squared_tol < spatial / window.spatial + colour / window.colour)
    return moving
