"""Standard mean shift on an image: every pixel climbs over the fixed pixel grid."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.compiling import inlined, kernel
from msseg.features.planes import FAR, Planes
from msseg.settings import KERNELS, Solving
from msseg.solvers.modes import PixelModes
from msseg.solvers.step import Window, add_neighbour
from msseg.solvers.variant import Variant, native_lanes
from msseg.solvers.vectors import fma, load, ramp, splat, total, vector_per_dimension
from msseg.workers import Workers, spans

BLOCK = 16  # sums run in this many columns on every CPU, in one vector or two
BATCH = 128  # pixels that take turns, so that one's final sums overlap the next one's loads
PIECE_WORK = 30_000_000  # features compared in a piece's first step: some 50 ms for all steps


class Limits(NamedTuple):
    radius: np.float32
    squared_tol: np.float32
    max_iter: int


class Frame(NamedTuple):
    """The features, and the corner of the area whose modes are sought."""

    planes: Array
    width: int
    top: int
    left: int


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
    offsets = np.empty((rows * with_offsets, 2, columns), np.float32)
    steps = np.empty((rows * with_offsets, columns), np.int32)

    radius = hs * solving.reach
    lanes = native_lanes() if radius > 4 else 8
    variant = Variant(KERNELS.index(solving.kernel), 2, 2 + bands, lanes)
    window = Window(np.float32(hs * hs), np.float32(hr * hr))
    limits = Limits(np.float32(radius), np.float32(solving.tol**2), int(solving.max_iter))
    frame = Frame(planes.padded, width, row_span.start, column_span.start)

    def search(piece: slice) -> tuple[int, int, int, float]:
        centres, counters = (
            np.empty((BATCH, 2 + bands), np.float32),
            np.empty((2, BATCH), np.uint64),
        )
        found = colours, offsets, steps
        return _search(
            variant, window, limits, frame, piece.start, piece.stop, centres, counters, *found
        )

    work = min(2 * radius + 1, height) * (min(2 * radius, width) + BLOCK) * (bands + 2)
    size = min(PIECE_WORK / work, max(rows * columns / (8 * workers.count), 1024))
    tallies = workers.map(search, spans(rows * columns, size), progress=True)
    pixels, all_steps, visits, drifts = zip(*tallies, strict=True)
    iterations = sum(all_steps) / max(sum(pixels), 1)
    return PixelModes(colours, offsets, steps, iterations, sum(visits), max(drifts))


@kernel
def _search(
    variant: Variant,
    window: Window,
    limits: Limits,
    frame: Frame,
    start: int,
    stop: int,
    centres: Array,
    counters: Array,
    colours: Array,
    offsets: Array,
    steps: Array,
) -> tuple[int, int, int, float]:
    """Search from pixels start..stop of the area, in raster order."""
    (radius, squared_tol, max_iter), (planes, width, top, left) = limits, frame
    columns = colours.shape[2]
    pixels = all_steps = visits = 0
    drift = np.float32(0)
    while start < stop:
        row, first = start // columns, start % columns
        size = min(min(BATCH, columns - first), stop - start)
        start += size

        moving = 0
        for i in range(size):
            centres[i, 0] = centres[i, 1] = counters[1, i] = 0
            for band in range(variant.dimensions - 2):
                centres[i, 2 + band] = planes[top + row, band, left + first + i]
            counters[0, moving] = i
            moving += centres[i, 2] < FAR / 2
        pixels += moving

        step = 0
        while moving and step < max_iter:
            step += 1
            all_steps += moving
            turns, moving = moving, 0
            for turn in range(turns):
                pixel = counters[0, turn]
                drift = max(drift, max(abs(centres[pixel, 0]), abs(centres[pixel, 1])))
                column = left + first + int(np.intp(pixel))
                length, visited = _step(
                    variant, window, radius, planes, width, top + row, column, centres, pixel
                )
                visits += visited
                counters[0, np.uint64(moving)], counters[1, pixel] = pixel, step
                moving += bool(length > squared_tol)

        for i in range(size):
            for band in range(variant.dimensions - 2):
                colours[row, band, first + i] = centres[i, 2 + band]
            if offsets.size:
                offsets[row, 0, first + i], offsets[row, 1, first + i] = (
                    centres[i, 0],
                    centres[i, 1],
                )
                steps[row, first + i] = counters[1, i]
    return pixels, all_steps, visits, float(drift)


@inlined
def _step(
    variant: Variant,
    window: Window,
    radius: np.float32,
    planes: Array,
    width: int,
    row: int,
    column: int,
    centres: Array,
    pixel: int,
) -> tuple[np.float32, int]:
    """Move a centre to its window's mean. Returns the squared step in bandwidths, and the visits.

    Positions are relative to the starting pixel, so a crop gives the same bits as the whole image.
    """
    height, bands, stride = planes.shape[0], variant.dimensions - 2, planes.shape[2]
    y, x = centres[pixel, 0], centres[pixel, 1]
    top = max(int(np.floor(y - radius)) + 1, -row)
    bottom = min(int(np.ceil(y + radius)), height - row)
    left = max(int(np.floor(x - radius)) + 1, -column)
    right = min(int(np.ceil(x + radius)), width - column)

    centre, offset = vector_per_dimension(variant), vector_per_dimension(variant)
    sums, part_sums = vector_per_dimension(variant), vector_per_dimension(variant)
    weight = splat(variant, -0.0)
    for axis in range(variant.dimensions):
        centre[axis], sums[axis] = splat(variant, centres[pixel, axis]), weight
    for part in range(BLOCK // variant.lanes):
        part_weight = splat(variant, 0)
        for axis in range(variant.dimensions):
            part_sums[axis] = part_weight
        first = left + part * variant.lanes
        while first < right:
            offset[0], offset[1] = top - centre[0], (ramp(variant) + first) - centre[1]
            at = (row + top) * bands * stride + column + first
            end = (row + bottom) * bands * stride
            column_weight, before = splat(variant, 0), part_sums[1]
            while at < end:
                for band in range(variant.dimensions - 2):
                    offset[2 + band] = load(variant, planes, at + band * stride) - centre[2 + band]
                column_weight += add_neighbour(variant, window, offset, 1, part_sums)
                offset[0] += 1
                at += bands * stride
            # A lane's column never changes, so one product here replaces one a row.
            part_sums[1] = fma(column_weight, offset[1], before)
            part_weight += column_weight
            first += BLOCK
        weight += part_weight
        for axis in range(variant.dimensions):
            sums[axis] += part_sums[axis]

    # An empty window has sums of 0, and so does not move.
    share = np.float32(1) / max(total(weight), np.float32(1e-30))
    spatial = colour = np.float32(0)
    for axis in range(variant.dimensions):
        shift = total(sums[axis]) * share
        centres[pixel, axis] += shift
        if axis < 2:
            spatial += shift * shift
        else:
            colour += shift * shift
    return spatial / window.spatial + colour / window.colour, (bottom - top) * (right - left)
