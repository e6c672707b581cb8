"""The exact search: every pixel climbs over the pixels.

This is the mean shift filter of Comaniciu and Meer, "Mean shift: a robust approach toward feature
space analysis", IEEE TPAMI 24(5), 2002.
"""

import math

import numpy as np

from msseg.arrays import Array, as_lines
from msseg.features.conversion import FAR
from msseg.features.space import Planes
from msseg.jit.compiling import Variant, inlined, kernel
from msseg.solvers.search import Bandwidths, PixelModes, empty_paths
from msseg.solvers.static import Climbers, Rules, climb, prepare
from msseg.solvers.windows import BLOCK
from msseg.tiling.boxes import Box, in_three, size_of
from msseg.tiling.workers import Workers

PIECE_WORK = 60_000_000  # features compared in a piece's first step: some 20 ms for all steps
BATCH = 4096  # pixels that climb in one go, and stay in the cache
TAPER = 32  # the first pieces are this many times larger than the last, so threads end together


def seek_modes(
    planes: Planes, area: Box, bandwidths: Bandwidths, with_offsets: bool, workers: Workers
) -> PixelModes:
    """The modes of the pixels in `area`, whose windows may reach anywhere in `planes`."""
    size = size_of(area)
    corner = in_three([span.start for span in area], 0)
    colours = np.empty((*size[:-1], planes.bands, size[-1]), np.float32)
    offsets, steps = empty_paths(size, with_offsets)
    variant, rules = prepare(planes, bandwidths)

    def search(piece: slice) -> tuple[int, int, int, int]:
        return _search(
            variant=variant,
            rules=rules,
            features=planes.padded,
            corner=corner,
            size=in_three(size, 1),
            start=piece.start,
            stop=piece.stop,
            climbers=Climbers.empty(variant, BATCH),
            colours=as_lines(colours, 2),
            offsets=as_lines(offsets, 2),
            steps=as_lines(steps),
        )

    *across, width = map(min, bandwidths.sides, planes.size)
    work_per_pixel = math.prod(across) * (width + BLOCK) * variant.dimensions
    largest = PIECE_WORK / work_per_pixel
    pieces = workers.tapering(math.prod(size), largest / TAPER, largest)
    pixels, all_steps, visits, drifts = zip(
        *workers.map(search, pieces, progress=True), strict=True
    )
    return PixelModes(
        colours=colours,
        offsets=offsets,
        steps=steps,
        iterations=sum(all_steps) / max(sum(pixels), 1),
        visits=sum(visits),
        extent=max(drifts) + bandwidths.radius(),
    )


@kernel
def _search(
    variant: Variant,
    rules: Rules,
    features: Array,
    corner: tuple[int, ...],
    size: tuple[int, ...],
    start: int,
    stop: int,
    climbers: Climbers,
    colours: Array,
    offsets: Array,
    steps: Array,
) -> tuple[int, int, int, int]:
    """Search from pixels start..stop of an area, in raster order.

    Returns the valid pixels, their steps, their visits and their drift.
    """
    pixels = all_steps = all_visits = farthest = 0
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        pixels += _start_at_pixels(variant, features, corner, size, first, count, climbers)
        visits, drift = climb(variant, rules, features, None, climbers, count, rules.max_iter)
        all_steps += _write_modes(variant, climbers, first, count, colours, offsets, steps)
        all_visits += visits
        farthest = max(farthest, drift)
    return pixels, all_steps, all_visits, farthest


@inlined
def _start_at_pixels(
    variant: Variant,
    features: Array,
    corner: tuple[int, ...],
    size: tuple[int, ...],
    first: int,
    count: int,
    climbers: Climbers,
) -> int:
    """Returns how many are valid. The others do not move."""
    line, column = divmod(first, size[2])
    plane, row = divmod(line, size[1])
    valid = 0
    for climber in range(np.uint64(count)):
        z = climbers.anchors[0, climber] = np.uint64(corner[0] + plane)
        y = climbers.anchors[1, climber] = np.uint64(corner[1] + row)
        x = climbers.anchors[2, climber] = np.uint64(corner[2] + column)
        for axis in range(variant.spatial):
            climbers.centres[axis, climber] = 0
        for band in range(variant.dimensions - variant.spatial):
            climbers.centres[variant.spatial + band, climber] = features[z, y, band, x]
        climbers.steps[climber] = 0
        is_valid = climbers.is_moving[climber] = features[z, y, 0, x] < FAR / 2
        valid += is_valid
        column += 1
        if column == size[2]:
            column = 0
            plane, row = divmod(plane * size[1] + row + 1, size[1])
    return valid


@inlined
def _write_modes(
    variant: Variant,
    climbers: Climbers,
    first: int,
    count: int,
    colours: Array,
    offsets: Array,
    steps: Array,
) -> int:
    """Returns the steps of all the climbers."""
    line, column = divmod(first, colours.shape[2])
    all_steps = 0
    for climber in range(np.uint64(count)):
        y = np.uint64(line)
        x = np.uint64(column)
        for band in range(variant.dimensions - variant.spatial):
            colours[y, band, x] = climbers.centres[variant.spatial + band, climber]
        if steps.size:
            steps[y, x] = climbers.steps[climber]
            for axis in range(variant.spatial):
                offsets[y, axis, x] = climbers.centres[axis, climber]
        all_steps += climbers.steps[climber]
        column += 1
        if column == colours.shape[2]:
            column = 0
            line += 1
    return all_steps
