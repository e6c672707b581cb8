"""The dynamic solvers on an image, whose valid pixels become points."""

import numpy as np

from msseg.arrays import Array
from msseg.features.conversion import FAR
from msseg.features.planes import Planes
from msseg.jit.compiling import kernel
from msseg.settings import Solving
from msseg.solvers.cloud import Cloud
from msseg.solvers.dynamic import run_rounds
from msseg.solvers.modes import PixelModes
from msseg.solvers.shifts import Geometry
from msseg.workers import Workers, strips


def seek_modes(
    planes: Planes, hs: float, hr: float, solving: Solving, workers: Workers, with_offsets: bool
) -> PixelModes:
    rows, bands, columns = planes.values.shape
    valid = planes.values[:, 0] < FAR / 2
    firsts = [0, *np.count_nonzero(valid, axis=1).cumsum().tolist()]  # each row's first point
    pieces = strips(valid.shape)
    offset_rows = rows * with_offsets
    colours = np.empty((rows, bands, columns), np.float32)
    offsets = np.zeros((offset_rows, 2, columns), np.float32)
    if not firsts[-1]:
        colours[:] = FAR
        steps = np.zeros((offset_rows, columns), np.int32)
        return PixelModes(colours=colours, offsets=offsets, steps=steps, iterations=0, visits=0)

    cloud = Cloud.empty(2 + bands, firsts[-1], np.float32)

    def to_points(strip: slice) -> None:
        _to_points(planes.padded, valid, strip.start, strip.stop, firsts[strip.start], cloud.table)

    workers.map(to_points, pieces)
    geometry = Geometry.of(cloud, spatial=2, hs=hs, hr=hr, solving=solving)
    found = run_rounds(cloud, geometry, solving, workers)

    def to_pixels(strip: slice) -> None:
        _to_pixels(
            table=found.cloud.table,
            owners=found.owners,
            valid=valid,
            top=strip.start,
            bottom=strip.stop,
            point=firsts[strip.start],
            colours=colours,
            offsets=offsets,
        )

    workers.map(to_pixels, pieces)
    return PixelModes(
        colours=colours,
        offsets=offsets,
        steps=valid[:offset_rows] * np.int32(found.rounds),
        iterations=found.rounds,
        visits=found.visits,
        points_left=found.points_left,
    )


@kernel
def _to_points(
    planes: Array, valid: Array, top: int, bottom: int, point: int, table: Array
) -> None:
    for row in range(top, bottom):
        for column in range(valid.shape[1]):
            if valid[row, column]:
                table[0, point] = row
                table[1, point] = column
                table[-1, point] = 1
                for band in range(planes.shape[1]):
                    table[2 + band, point] = planes[row, band, column]
                point += 1


@kernel
def _to_pixels(
    table: Array,
    owners: Array,
    valid: Array,
    top: int,
    bottom: int,
    point: int,
    colours: Array,
    offsets: Array,
) -> None:
    for row in range(top, bottom):
        for column in range(valid.shape[1]):
            owner = owners[point] if valid[row, column] else -1
            for band in range(colours.shape[1]):
                colours[row, band, column] = table[2 + band, owner] if owner >= 0 else FAR
            if offsets.size and owner >= 0:
                offsets[row, 0, column] = table[0, owner] - row
                offsets[row, 1, column] = table[1, owner] - column
            point += owner >= 0
