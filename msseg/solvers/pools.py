"""Pools: the pixels of like colour in a cell of a fixed grid, as one weighted point."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from msseg.arrays import LINE, Array, aligned_zeros, padded_length
from msseg.features.conversion import FAR
from msseg.features.space import Planes
from msseg.jit.compiling import Variant, inlined, kernel
from msseg.jit.vectors import (
    PATCH,
    choose,
    lane,
    lane_bits,
    load,
    load_patch,
    lowest_bit,
    patch_columns,
    patch_rows,
    splat,
    store,
    total,
    vector_per_dimension,
    where,
)
from msseg.solvers.search import Bandwidths
from msseg.solvers.step import squared_distances
from msseg.tiling.boxes import Size, in_three
from msseg.tiling.workers import STRIP_VALUES, Workers, spans

# A pool's radius in hr follows the spread of its cell's colours, between these limits. The pools
# in a window then stay few in dense texture, and are fine where the image is smooth.
DATA_RADII = 0.3, 0.6
START_RADII = 0.8, 0.8  # Pools that are only starting points can be coarser.
RADIUS_PER_DEVIATION = 2  # for a cell of one pixel; it falls with the fourth root of the pixels
SMALL_CELL = 4  # in pixels: narrower cells save too little, unless the window is tiny too
CELLS_PER_HS = 4
# A pool's position is rounded, so that a float32 holds it exactly wherever a crop starts.
POSITIONS_PER_PIXEL = np.float32(4)
LONGEST_SIDE = int(2**24 / POSITIONS_PER_PIXEL)


class Pools(NamedTuple):
    """In the raster order of their cells. The tuples are for planes, rows and columns."""

    # Rows for the position in pixels, the colour and the weight. A vector may start at any pool,
    # since each row of cells is followed by weightless padding.
    table: Array
    firsts: Array  # each cell's first pool, and for each row of cells, its padding's
    counts: tuple[int, ...]  # of cells
    cell: tuple[int, ...]  # in pixels
    cells_per_pixel: tuple[float, ...]


class Radii(NamedTuple):
    """Of a pool, in colour and squared."""

    smallest: np.float32
    largest: np.float32
    per_variance: np.float32  # of the colours in its cell


def cell_size(bandwidths: Bandwidths) -> Size:
    hs = bandwidths.hs / bandwidths.solving.narrowing
    side = max(hs / CELLS_PER_HS, min(hs / 2, SMALL_CELL))
    return tuple(max(round(side / step), 1) for step in bandwidths.aspect)


def pool_pixels(planes: Planes, bandwidths: Bandwidths, as_data: bool, workers: Workers) -> Pools:
    """`as_data` says that windows will sum the pools."""
    size = in_three(planes.size, 1)
    cell = in_three(cell_size(bandwidths), 1)
    counts = tuple(math.ceil(length / side) for length, side in zip(size, cell, strict=True))
    cells_per_pixel = tuple(1 / side for side in cell)
    variant = bandwidths.variant(planes.bands)
    hr = bandwidths.hr / bandwidths.solving.narrowing
    smallest, largest = np.square(np.multiply(DATA_RADII if as_data else START_RADII, hr))
    per_variance = RADIUS_PER_DEVIATION**2 / math.sqrt(math.prod(cell))
    radii = Radii(np.float32(smallest), np.float32(largest), np.float32(per_variance))
    firsts = np.empty((*counts[:2], counts[2] + 1), np.int64)
    firsts_by_strip = firsts.reshape(-1, counts[2] + 1)
    depth, height, width = map(min, cell, size)
    cell_room = depth * math.ceil(height / PATCH) * math.ceil(width / PATCH) * PATCH**2
    strip_pixels = depth * height * size[2]

    def pool(strips: slice) -> Array:
        room = (strips.stop - strips.start) * (strip_pixels + LINE)
        table = np.empty((variant.dimensions + 1, room), np.float32)
        count = _pool(
            variant=variant,
            features=planes.padded,
            size=size,
            first_strip=strips.start,
            end_strip=strips.stop,
            radii=radii,
            pixels=aligned_zeros((variant.dimensions, cell_room)),
            pools=Pools(table, firsts, counts, cell, cells_per_pixel),
        )
        return table[:, :count].copy()

    pieces = spans(len(firsts_by_strip), STRIP_VALUES / strip_pixels)
    tables = workers.map(pool, pieces)
    starts = [0, *itertools.accumulate(table.shape[1] for table in tables)]
    table = np.empty((variant.dimensions + 1, padded_length(starts[-1])), np.float32)
    table[:, starts[-1] :] = 0

    def join(number: int) -> None:
        table[:, starts[number] : starts[number + 1]] = tables[number]
        firsts_by_strip[pieces[number]] += starts[number]

    workers.map(join, range(len(pieces)))
    return Pools(table, firsts, counts, cell, cells_per_pixel)


@kernel
def _pool(
    variant: Variant,
    features: Array,
    size: tuple[int, ...],
    first_strip: int,
    end_strip: int,
    radii: Radii,
    pixels: Array,
    pools: Pools,
) -> int:
    """Pool some rows of cells. Returns how much of the table they fill.

    A cell's first pixel that is in no pool yet leads a new one, of all those with a like colour.
    """
    filled = 0
    for number in range(first_strip, end_strip):
        layer, strip = divmod(number, pools.counts[1])
        for column in range(pools.counts[2]):
            pools.firsts[layer, strip, column] = filled
            corner = layer * pools.cell[0], strip * pools.cell[1], column * pools.cell[2]
            count = _copy_cell(variant, features, size, corner, pools.cell, pixels)
            leader = _first_unpooled(variant, pixels, 0, count)
            squared_radius = radii.largest
            if radii.smallest < radii.largest and leader < count:
                wanted = radii.per_variance * _variance(variant, pixels, leader, count)
                squared_radius = min(max(wanted, radii.smallest), radii.largest)
            while leader < count:
                place = np.uint64(filled)
                _take(variant, pixels, leader, count, squared_radius, corner, pools.table, place)
                filled += 1
                leader = _first_unpooled(variant, pixels, leader, count)
        pools.firsts[layer, strip, pools.counts[2]] = filled
        for axis in range(variant.dimensions + 1):
            for padding in range(np.uint64(filled), np.uint64(filled + LINE)):
                pools.table[axis, padding] = 0
        filled += LINE
    return filled


@inlined
def _copy_cell(
    variant: Variant,
    features: Array,
    size: tuple[int, ...],
    corner: tuple[int, ...],
    cell: tuple[int, ...],
    pixels: Array,
) -> int:
    """Fill `pixels` with offsets from the corner and colours, patch by patch. Returns their count.

    The first band is FAR wherever there is nothing to pool.
    """
    _, rows, bands, stride = features.shape
    room = pixels.shape[1]
    height = min(cell[1], size[1] - corner[1])
    width = min(cell[2], size[2] - corner[2])
    count = 0
    for z in range(min(cell[0], size[0] - corner[0])):
        for top in range(0, height, PATCH):
            for left in range(0, width, PATCH):
                for part in range(PATCH * PATCH // variant.lanes):
                    row = top + part * variant.lanes // PATCH
                    y = patch_rows(variant) + row
                    x = patch_columns(variant) + left
                    store(variant, pixels, count, splat(variant, z))
                    store(variant, pixels, (variant.spatial - 2) * room + count, y)
                    store(variant, pixels, (variant.spatial - 1) * room + count, x)
                    line = (corner[0] + z) * rows + corner[1] + row
                    for band in range(variant.dimensions - variant.spatial):
                        start = (line * bands + band) * stride + corner[2] + left
                        values = load_patch(variant, features, start, bands * stride)
                        if band == 0:
                            is_inside = (y < height) & (x < width)
                            values = choose(is_inside, values, splat(variant, FAR))
                        store(variant, pixels, (variant.spatial + band) * room + count, values)
                    count += variant.lanes
    return count


@inlined
def _first_unpooled(variant: Variant, pixels: Array, start: int, count: int) -> int:
    """`count` if there is none."""
    first_band = variant.spatial * pixels.shape[1]
    for at in range(start & -variant.lanes, count, variant.lanes):
        unpooled = lane_bits(load(variant, pixels, first_band + at) < FAR / 2)
        if unpooled:
            found: int = at + lowest_bit(unpooled)
            return found
    return count


@inlined
def _variance(variant: Variant, pixels: Array, first: int, count: int) -> np.float32:
    """Of a cell's colours, summed over the bands. `first` is a valid pixel."""
    room = pixels.shape[1]
    variance = np.float32(0)
    for axis in range(variant.spatial, variant.dimensions):
        valid = sums = squares = zero = splat(variant, 0)
        for part in range(PATCH * PATCH // variant.lanes):
            part_sums = part_squares = zero
            for at in range(part * variant.lanes, count, PATCH * PATCH):
                is_valid = load(variant, pixels, variant.spatial * room + at) < FAR / 2
                offset = load(variant, pixels, axis * room + at) - pixels[axis, np.uint64(first)]
                offset = where(is_valid, offset)
                valid += where(is_valid, splat(variant, 1))
                part_sums += offset
                part_squares += offset * offset
            sums += part_sums
            squares += part_squares
        mean = total(sums) / total(valid)
        variance += total(squares) / total(valid) - mean * mean
    return variance


@inlined
def _take(
    variant: Variant,
    pixels: Array,
    leader: int,
    count: int,
    squared_radius: np.float32,
    corner: tuple[int, ...],
    table: Array,
    place: np.uint64,
) -> None:
    """Take the leader's pool out of `pixels`, and write it to the table.

    A CPU with narrow vectors takes each patch in parts, and so adds in the same order.
    """
    room = pixels.shape[1]
    origin = vector_per_dimension(variant)
    offset = vector_per_dimension(variant)
    sums = vector_per_dimension(variant)
    part_sums = vector_per_dimension(variant)
    weight = zero = splat(variant, 0)
    for axis in range(variant.dimensions):
        origin[axis] = splat(variant, pixels[axis, np.uint64(leader)])
        sums[axis] = splat(variant, -0.0)
    for part in range(PATCH * PATCH // variant.lanes):
        for axis in range(variant.dimensions):
            part_sums[axis] = zero
        for at in range((leader & -PATCH * PATCH) + part * variant.lanes, count, PATCH * PATCH):
            for axis in range(variant.dimensions):
                offset[axis] = load(variant, pixels, axis * room + at) - origin[axis]
            _, squared = squared_distances(variant, offset)
            joins = squared < squared_radius
            weight += where(joins, splat(variant, 1))
            for axis in range(variant.dimensions):
                part_sums[axis] += where(joins, offset[axis])
            first_band = variant.spatial * room + at
            store(
                variant, pixels, first_band, choose(joins, FAR, load(variant, pixels, first_band))
            )
        for axis in range(variant.dimensions):
            sums[axis] += part_sums[axis]

    table[variant.dimensions, place] = total(weight)
    share = np.float32(1) / total(weight)
    for axis in range(variant.dimensions):
        mean = lane(origin[axis], 0) + total(sums[axis]) * share
        if axis < variant.spatial:
            mean = np.rint(mean * POSITIONS_PER_PIXEL) * np.float32(1 / POSITIONS_PER_PIXEL)
            mean += np.float32(corner[3 - variant.spatial + axis])
        table[axis, place] = mean
