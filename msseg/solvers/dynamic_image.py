"""The dynamic solvers on an image, whose valid pixels or whose pools become points."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from msseg.arrays import Array, as_lines
from msseg.features.conversion import FAR
from msseg.features.space import Planes
from msseg.jit.compiling import kernel
from msseg.solvers.cloud import Cloud
from msseg.solvers.dynamic import Converged, run_rounds
from msseg.solvers.following import PoolModes, follow_pools
from msseg.solvers.pools import Pools, pool_pixels
from msseg.solvers.search import Bandwidths, PixelModes, empty_paths
from msseg.solvers.shifts import Geometry
from msseg.tiling.boxes import in_three, whole
from msseg.tiling.workers import Workers, strips


def seek_from_pixels(
    planes: Planes, bandwidths: Bandwidths, with_offsets: bool, workers: Workers
) -> PixelModes:
    """`planes` are used up."""
    colours = planes.used_up(whole(planes.size))
    offsets, steps = empty_paths(planes.size, with_offsets)
    lines = as_lines(colours, 2)
    valid = lines[:, 0] < FAR / 2
    firsts = [0, *np.count_nonzero(valid, axis=1).cumsum().tolist()]  # each line's first point
    if not firsts[-1]:
        return PixelModes(colours, offsets, steps, iterations=0, visits=0)
    cloud = Cloud.empty(len(planes.size) + planes.bands, firsts[-1], np.float32)
    rows = planes.size[-2]
    aspect = in_three(bandwidths.aspect, 1.0)

    def to_points(strip: slice) -> None:
        _to_points(lines, rows, aspect, strip.start, strip.stop, firsts[strip.start], cloud.table)

    workers.map(to_points, strips(valid.shape))
    found = _run(cloud, bandwidths, workers, are_pools=False)

    def to_pixels(strip: slice) -> None:
        _to_pixels(
            table=found.cloud.table,
            owners=found.owners,
            rows=rows,
            aspect=aspect,
            start=strip.start,
            stop=strip.stop,
            point=firsts[strip.start],
            colours=lines,
            offsets=as_lines(offsets, 2),
        )

    workers.map(to_pixels, strips(valid.shape))
    if with_offsets:
        as_lines(steps)[valid] = found.rounds
    return _with_counts(PixelModes(colours, offsets, steps, iterations=0, visits=0), found)


def seek_from_pools(
    make_planes: Callable[[], Planes], bandwidths: Bandwidths, with_offsets: bool, workers: Workers
) -> PixelModes:
    """The planes and pools are made twice, so that the rounds can have their memory."""
    cloud = _as_cloud(
        pool_pixels(make_planes(), bandwidths, as_data=True, workers=workers), bandwidths
    )
    if not cloud.size:
        return seek_from_pixels(make_planes(), bandwidths, with_offsets, workers)
    found = _run(cloud, bandwidths, workers, are_pools=True)
    found = replace(found, cloud=found.cloud.trimmed())
    del cloud

    planes = make_planes()
    pools = pool_pixels(planes, bandwidths, as_data=True, workers=workers)
    is_pool = pools.table[-1] > 0
    modes = PoolModes.zeros(pools, planes.bands, with_offsets)
    for band, colours in enumerate(modes.colours):
        colours[is_pool] = found.cloud.table[len(planes.size) + band].take(found.owners)
    if with_offsets:
        modes.steps[:] = found.rounds
        for axis, step in enumerate(bandwidths.aspect):
            ends = found.cloud.table[axis].take(found.owners)
            modes.offsets[axis][is_pool] = ends - pools.table[axis][is_pool] * step
    return _with_counts(
        follow_pools(planes, whole(planes.size), pools, modes, bandwidths, workers), found
    )


def _as_cloud(pools: Pools, bandwidths: Bandwidths) -> Cloud:
    is_pool = pools.table[-1] > 0
    cloud = Cloud.empty(len(pools.table) - 1, int(np.count_nonzero(is_pool)), np.float32)
    for row, values in enumerate(pools.table):
        cloud.table[row, : cloud.size] = values[is_pool]
    for axis, step in enumerate(bandwidths.aspect):
        cloud.table[axis] *= step
    return cloud


def _run(cloud: Cloud, bandwidths: Bandwidths, workers: Workers, *, are_pools: bool) -> Converged:
    geometry = Geometry.of_image(cloud, bandwidths, are_pools)
    return run_rounds(cloud, geometry, bandwidths.solving, workers)


def _with_counts(modes: PixelModes, found: Converged) -> PixelModes:
    return replace(
        modes, iterations=found.rounds, visits=found.visits, points_left=found.points_left
    )


@kernel
def _to_points(
    colours: Array,
    rows: int,
    aspect: tuple[float, ...],
    start: int,
    stop: int,
    point: int,
    table: Array,
) -> None:
    """Make points of the valid pixels in lines start..stop."""
    bands = colours.shape[1]
    spatial = len(table) - 1 - bands
    for line in range(start, stop):
        plane, row = divmod(line, rows)
        for column in range(colours.shape[2]):
            if colours[line, 0, column] < FAR / 2:
                table[0, point] = plane * aspect[0]
                table[spatial - 2, point] = row * aspect[1]
                table[spatial - 1, point] = column
                table[-1, point] = 1
                for band in range(bands):
                    table[spatial + band, point] = colours[line, band, column]
                point += 1


@kernel
def _to_pixels(
    table: Array,
    owners: Array,
    rows: int,
    aspect: tuple[float, ...],
    start: int,
    stop: int,
    point: int,
    colours: Array,
    offsets: Array,
) -> None:
    """The reverse, for the points that own the pixels now."""
    spatial = offsets.shape[1]
    for line in range(start, stop):
        plane, row = divmod(line, rows)
        for column in range(colours.shape[2]):
            if colours[line, 0, column] < FAR / 2:
                owner = owners[point]
                for band in range(colours.shape[1]):
                    colours[line, band, column] = table[spatial + band, owner]
                if offsets.size:
                    offsets[line, 0, column] = table[0, owner] - plane * aspect[0]
                    offsets[line, spatial - 2, column] = table[spatial - 2, owner] - row * aspect[1]
                    offsets[line, spatial - 1, column] = table[spatial - 1, owner] - column
                point += 1
