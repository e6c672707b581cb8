"""From the pools' modes to the pixels'.

A pixel follows the nearest pool within a cell's length of it, since its own pool would show the
cells' edges. It blends in the modes of the other pools there that are like that pool's, so that a
gradient does not turn into steps.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from msseg.arrays import Array, as_lines
from msseg.features.conversion import FAR
from msseg.features.space import Planes
from msseg.jit.compiling import Variant, inlined, kernel
from msseg.jit.vectors import (
    PATCH,
    Vector,
    at_least,
    at_most,
    choose,
    fma,
    gather,
    lane,
    load_patch,
    magnitude,
    patch_columns,
    patch_rows,
    splat,
    store_patch,
    vector_per_dimension,
    where,
    zero_indices,
)
from msseg.solvers.pools import Pools
from msseg.solvers.search import Bandwidths, PixelModes, empty_paths
from msseg.solvers.step import TINY_WEIGHT
from msseg.tiling.boxes import Box, in_three, size_of
from msseg.tiling.workers import STRIP_VALUES, Workers, spans

LIKE_MODES = 0.35  # in hr
CELL_AS_COLOUR = 0.25  # in hr: the difference in colour that counts as much as a cell's length


class PoolModes(NamedTuple):
    """For each entry in the table of pools."""

    colours: Array  # (bands, pools)
    offsets: Array  # (axes, pools): from the pool to its mode; no pools unless asked for
    steps: Array  # int32; empty unless offsets were asked for

    @classmethod
    def zeros(cls, pools: Pools, bands: int, with_offsets: bool) -> Self:
        count = pools.table.shape[1]
        paths = count if with_offsets else 0
        return cls(
            colours=np.zeros((bands, count), np.float32),
            offsets=np.zeros((len(pools.table) - 1 - bands, paths), np.float32),
            steps=np.zeros(paths, np.int32),
        )


class Likeness(NamedTuple):
    closeness: np.float32  # the squared difference in colour that a unit of `_closeness` offsets
    modes: np.float32  # the squared difference within which modes blend


def follow_pools(
    planes: Planes,
    area: Box,
    pools: Pools,
    modes: PoolModes,
    bandwidths: Bandwidths,
    workers: Workers,
) -> PixelModes:
    """The modes of the pixels in `area`, without the search's counts. `planes` are used up."""
    size = size_of(area)
    corner = in_three([span.start for span in area], 0)
    offsets, steps = empty_paths(size, modes.steps.size > 0)
    variant = bandwidths.variant(planes.bands)
    hr = bandwidths.hr / bandwidths.solving.narrowing
    likeness = Likeness(
        closeness=np.float32((CELL_AS_COLOUR * hr) ** 2 / math.prod(pools.cell)),
        modes=np.float32((LIKE_MODES * hr) ** 2),
    )
    strip_count = math.ceil(in_three(size, 1)[1] / PATCH)

    def follow(strips: slice) -> None:
        _follow(
            variant=variant,
            features=planes.padded,
            corner=corner,
            size=in_three(size, 1),
            first_strip=strips.start,
            end_strip=strips.stop,
            pools=pools,
            modes=modes,
            likeness=likeness,
            aspect=in_three(bandwidths.aspect, 1.0),
            offsets=as_lines(offsets, 2),
            steps=as_lines(steps),
        )

    all_strips = math.prod(size[:-2]) * strip_count
    workers.map(follow, spans(all_strips, STRIP_VALUES / (PATCH * size[-1])))
    return PixelModes(planes.used_up(area), offsets, steps, iterations=0, visits=0)


@kernel
def _follow(
    variant: Variant,
    features: Array,
    corner: tuple[int, ...],
    size: tuple[int, ...],
    first_strip: int,
    end_strip: int,
    pools: Pools,
    modes: PoolModes,
    likeness: Likeness,
    aspect: tuple[float, ...],
    offsets: Array,
    steps: Array,
) -> None:
    """Replace features by modes in some strips of an area, which are one patch high."""
    _, rows, bands, stride = features.shape
    colour = vector_per_dimension(variant)
    mode = vector_per_dimension(variant)
    for strip in range(first_strip, end_strip):
        z, strip_in_plane = divmod(strip, (size[1] + PATCH - 1) // PATCH)
        plane = corner[0] + z
        front, back = _cells_near(pools, 0, plane, 1)
        for part in range(PATCH * PATCH // variant.lanes):
            y = strip_in_plane * PATCH + part * variant.lanes // PATCH
            row = corner[1] + y
            top, bottom = _cells_near(pools, 1, row, variant.lanes // PATCH)
            for x in range(0, size[2], PATCH):
                column = corner[2] + x
                left, right = _cells_near(pools, 2, column, PATCH)
                cells = front, back, top, bottom, left, right
                place = (
                    np.float32(plane),
                    patch_rows(variant) + row,
                    patch_columns(variant) + column,
                )
                start = (plane * rows + row) * bands * stride + column
                for band in range(variant.dimensions - variant.spatial):
                    at = start + band * stride
                    colour[band] = load_patch(variant, features, at, bands * stride)
                nearest = _nearest_pools(variant, pools, cells, place, colour, likeness.closeness)
                _blend(variant, pools, cells, place, modes.colours, nearest, likeness.modes, mode)
                is_valid = colour[0] < FAR / 2
                for band in range(variant.dimensions - variant.spatial):
                    result = choose(is_valid, mode[band], colour[band])
                    store_patch(variant, features, start + band * stride, bands * stride, result)

                for i in range(variant.lanes if steps.size else 0):
                    pixel = z, y + i // PATCH, x + i % PATCH
                    if lane(is_valid, i) and pixel[1] < size[1] and pixel[2] < size[2]:
                        line = z * size[1] + pixel[1]
                        pool = lane(nearest, i)
                        steps[line, pixel[2]] = modes.steps[pool]
                        for axis in range(variant.spatial):
                            of_three = 3 - variant.spatial + axis
                            to_pool = pools.table[axis, pool] - (corner[of_three] + pixel[of_three])
                            to_mode = to_pool * aspect[of_three] + modes.offsets[axis, pool]
                            offsets[line, axis, pixel[2]] = to_mode


@inlined
def _cells_near(pools: Pools, axis: int, first: int, length: int) -> tuple[Any, Any]:
    """The start and stop of the cells within one cell of some pixels."""
    start = int((first + 0.5) * pools.cells_per_pixel[axis]) - 1
    stop = int((first + length - 0.5) * pools.cells_per_pixel[axis]) + 2
    return np.uint64(max(start, 0)), np.uint64(min(stop, pools.counts[axis]))


@inlined
def _closeness(variant: Variant, pools: Pools, pool: int, place: Vector) -> Vector:
    """A pool's weight in a linear interpolation: it falls to 0 over a cell along each axis."""
    rows = magnitude(place[1] - pools.table[variant.spatial - 2, pool])
    columns = magnitude(place[2] - pools.table[variant.spatial - 1, pool])
    closeness = at_least(pools.cell[1] - rows, 0) * at_least(pools.cell[2] - columns, 0)
    if variant.spatial == 3:
        planes = abs(place[0] - pools.table[0, pool])
        closeness = closeness * max(np.float32(pools.cell[0]) - planes, np.float32(0))
    return closeness


@inlined
def _nearest_pools(
    variant: Variant,
    pools: Pools,
    cells: tuple[int, ...],
    place: Vector,
    colour: Vector,
    colour_per_closeness: np.float32,
) -> Vector:
    front, back, top, bottom, left, right = cells
    nearest = zero_indices(variant)
    least = infinity = splat(variant, np.inf)
    for layer in range(front, back):
        for strip in range(top, bottom):
            firsts = pools.firsts[layer, strip]
            for pool in range(np.uint64(firsts[left]), np.uint64(firsts[right])):
                closeness = _closeness(variant, pools, pool, place)
                squared = choose(closeness > 0, closeness * -colour_per_closeness, infinity)
                for band in range(variant.dimensions - variant.spatial):
                    change = colour[band] - pools.table[variant.spatial + band, pool]
                    squared = fma(change, change, squared)
                nearest = choose(squared < least, pool, nearest)
                least = at_most(squared, least)
    return nearest


@inlined
def _blend(
    variant: Variant,
    pools: Pools,
    cells: tuple[int, ...],
    place: Vector,
    colours: Array,
    nearest: Vector,
    squared_likeness: np.float32,
    mode: Vector,
) -> None:
    """Set `mode` by linear interpolation among the modes that are like the nearest pool's."""
    front, back, top, bottom, left, right = cells
    bands = variant.dimensions - variant.spatial
    change = vector_per_dimension(variant)
    sums = vector_per_dimension(variant)
    all_weight = splat(variant, 0)
    for band in range(bands):
        mode[band] = gather(variant, colours, band * colours.shape[1], nearest)
        sums[band] = all_weight
    for layer in range(front, back):
        for strip in range(top, bottom):
            firsts = pools.firsts[layer, strip]
            for pool in range(np.uint64(firsts[left]), np.uint64(firsts[right])):
                squared = splat(variant, -0.0)
                for band in range(bands):
                    change[band] = colours[band, pool] - mode[band]
                    squared = fma(change[band], change[band], squared)
                weight = where(squared < squared_likeness, _closeness(variant, pools, pool, place))
                all_weight += weight
                for band in range(bands):
                    sums[band] = fma(weight, change[band], sums[band])
    share = 1 / (all_weight + TINY_WEIGHT)
    for band in range(bands):
        mode[band] = fma(sums[band], share, mode[band])
