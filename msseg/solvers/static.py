"""Standard mean shift on an image: every pixel climbs over the fixed pixel grid.

As many pixels climb at once as a vector has lanes, each in a slot. A window is summed with its
columns in the lanes. All slots then move together, with the slots in the lanes.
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
)
from msseg.settings import KERNELS, Solving
from msseg.solvers.modes import PixelModes
from msseg.solvers.step import Window, add_neighbour, squared_distances
from msseg.workers import Workers

BLOCK = 16  # pixels summed side by side on every CPU, in one vector or two
PIECE_WORK = 60_000_000  # features compared in a piece's first step: some 20 ms for all steps
# A slot's pixel and age, then its window: two sides and the flat indices of its corners.
ROW, COLUMN, FIRST_ROUND, TOP, LEFT, WIDTH, START, STOP = range(8)


class Task(NamedTuple):
    planes: Array
    width: int
    top: int  # the corner of the area whose modes are sought
    left: int
    side: int  # of the square around a window
    radius: np.float32
    squared_tol: np.float32
    max_iter: int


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
    rows, columns = row_span.stop - row_span.start, column_span.stop - column_span.start
    colours = np.empty((rows, bands, columns), np.float32)
    offsets = np.zeros((rows * with_offsets, 2, columns), np.float32)
    steps = np.zeros((rows * with_offsets, columns), np.int32)

    radius, lanes = hs * solving.reach, native_lanes()
    side = math.ceil(2 * radius)
    block_rows = 2 if 0 < side % BLOCK <= BLOCK // 2 and side < 3 * BLOCK else 1  # fewer idle lanes
    variant = Variant(KERNELS.index(solving.kernel), 2, 2 + bands, lanes, 32, block_rows)
    window = Window(np.float32(hs * hs), np.float32(hr * hr))
    limits = (
        side,
        np.float32(radius),
        np.float32(solving.tol**2),
        int(solving.max_iter),
    )
    task = Task(planes.padded, width, row_span.start, column_span.start, *limits)

    def search(piece: slice) -> tuple[int, int, int, int]:
        centres, sums = aligned_zeros((2 + bands, lanes)), aligned_zeros((3 + bands, lanes, lanes))
        scratch = centres, sums, np.zeros((8, lanes), np.int64)
        return _search(
            variant, window, task, piece.start, piece.stop, scratch, colours, offsets, steps
        )

    work = min(2 * radius + 1, height) * (min(2 * radius, width) + BLOCK) * (bands + 2)
    largest = PIECE_WORK / work
    tallies = workers.map(
        search, workers.tapering(rows * columns, largest / 32, largest), progress=True
    )
    pixels, all_steps, visits, extents = zip(*tallies, strict=True)
    iterations = sum(all_steps) / max(sum(pixels), 1)
    return PixelModes(colours, offsets, steps, iterations, sum(visits), max(extents))


@kernel
def _search(
    variant: Variant,
    window: Window,
    task: Task,
    start: int,
    stop: int,
    scratch: tuple[Array, Array, Array],
    colours: Array,
    offsets: Array,
    steps: Array,
) -> tuple[int, int, int, int]:
    """Search from pixels start..stop of the area, in raster order. Sets of slots are bit masks."""
    centres, sums, slots = scratch
    bands, columns = variant.dimensions - 2, colours.shape[2]
    row, column = start // columns, start % columns
    free = (1 << variant.lanes) - 1
    busy = rounds = pixels = all_steps = visits = extent = 0
    while start < stop or busy:
        while free and start < stop:
            slot = lowest_bit(free)
            slots[ROW, slot], slots[COLUMN, slot], slots[FIRST_ROUND, slot] = row, column, rounds
            centres[0, slot] = centres[1, slot] = 0
            y, x = np.uint64(task.top + row), np.uint64(task.left + column)
            for band in range(bands):
                centres[2 + band, slot] = task.planes[y, band, x]
            if task.planes[y, 0, x] < FAR / 2:
                busy, free, pixels = busy | free & -free, free & (free - 1), pixels + 1
            else:
                for band in range(bands):
                    colours[row, band, column] = FAR
            start, column = start + 1, column + 1
            if column == columns:
                row, column = row + 1, 0

        rounds += 1
        spent = 0
        for slot in range(variant.lanes):
            visited, reached = _place_window(variant, task, centres, slots, slot)
            is_busy = busy >> slot & 1
            visits, extent = visits + visited * is_busy, max(extent, reached * is_busy)
            spent |= (rounds - slots[FIRST_ROUND, slot] >= task.max_iter) << slot
        waiting = busy
        while waiting:
            _sum_window(variant, window, task.planes, centres, slots, lowest_bit(waiting), sums)
            waiting &= waiting - 1

        done = busy & (spent | ~_move(variant, window, task.squared_tol, centres, sums))
        busy, free = busy ^ done, free | done
        while done:
            slot = lowest_bit(done)
            y, x, taken = (
                np.uint64(slots[ROW, slot]),
                np.uint64(slots[COLUMN, slot]),
                rounds - slots[FIRST_ROUND, slot],
            )
            for band in range(bands):
                colours[y, band, x] = centres[2 + band, slot]
            if offsets.size:
                offsets[y, 0, x], offsets[y, 1, x], steps[y, x] = (
                    centres[0, slot],
                    centres[1, slot],
                    taken,
                )
            all_steps += taken
            done &= done - 1
    return pixels, all_steps, visits, extent


@inlined
def _place_window(
    variant: Variant, task: Task, centres: Array, slots: Array, slot: int
) -> tuple[int, int]:
    """Returns the visits, and how far the window reaches.

    Positions are relative to the starting pixel, so a crop gives the same bits as the whole image.
    """
    row, column = task.top + slots[ROW, slot], task.left + slots[COLUMN, slot]
    # A square of fixed side may hold a row too many, but its loops' ends are never mispredicted.
    top = int(np.floor(centres[0, slot] - task.radius)) + 1
    left = int(np.floor(centres[1, slot] - task.radius)) + 1
    reached = max(max(top, left) + task.side, -min(top, left))
    top, bottom = max(top, -row), min(top + task.side, len(task.planes) - 1 - row)
    left, right = max(left, -column), min(left + task.side, task.width - column)
    row_stride = (variant.dimensions - 2) * task.planes.shape[2]
    slots[TOP, slot], slots[LEFT, slot], slots[WIDTH, slot] = top, left, right - left
    slots[START, slot], slots[STOP, slot] = (
        (row + top) * row_stride + column + left,
        (row + bottom) * row_stride,
    )
    return (bottom - top) * (right - left), reached


@inlined
def _sum_window(
    variant: Variant,
    window: Window,
    planes: Array,
    centres: Array,
    slots: Array,
    slot: int,
    totals: Array,
) -> None:
    bands, stride, block_width = (
        variant.dimensions - 2,
        planes.shape[2],
        BLOCK // variant.block_rows,
    )
    centre, offset = vector_per_dimension(variant), vector_per_dimension(variant)
    sums, part_sums = vector_per_dimension(variant), vector_per_dimension(variant)
    weight = splat(variant, -0.0)
    for axis in range(variant.dimensions):
        centre[axis], sums[axis] = splat(variant, centres[axis, slot]), weight
    for part in range(BLOCK // variant.lanes):
        part_weight = splat(variant, 0)
        for axis in range(variant.dimensions):
            part_sums[axis] = part_weight
        places = ramp(variant) + part * variant.lanes
        lower = where(block_width - 0.5 < places, splat(variant, 1))  # 1 in a block's second row
        skipped_rows, first = divmod(part * variant.lanes, block_width)
        places = places - lower * block_width - first
        while first < slots[WIDTH, slot]:
            offset[0] = (lower + slots[TOP, slot]) - centre[0]
            offset[1] = (places + (slots[LEFT, slot] + first)) - centre[1]
            at, end = slots[START, slot] + first + skipped_rows * bands * stride, slots[STOP, slot]
            column_weight, before = splat(variant, 0), part_sums[1]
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
            part_sums[1] = fma(column_weight, offset[1], before)
            part_weight += column_weight
            first += block_width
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
    shift, block = vector_per_dimension(variant), variant.lanes * variant.lanes
    # An empty window has sums of 0, and so does not move.
    share = 1 / (load_totals(variant, totals, variant.dimensions * block) + 1e-30)
    for axis in range(variant.dimensions):
        shift[axis] = load_totals(variant, totals, axis * block) * share
        at = axis * variant.lanes
        store(variant, centres, at, load(variant, centres, at) + shift[axis])
    spatial, colour = squared_distances(variant, shift)
    moving: int = lane_bits(squared_tol < spatial / window.spatial + colour / window.colour)
    return moving
