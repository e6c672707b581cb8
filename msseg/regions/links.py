"""Which neighbours belong together, as flags on each pixel, and the pieces that those links make.

The kernels see a picture or a volume alike as a list of lines. A line is a row of pixels. A
volume's planes follow each other, so the line behind a line is a whole plane of lines earlier. Each
pixel looks at the neighbours that come before it, one along each axis.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array, as_lines
from msseg.features.conversion import FAR
from msseg.jit.compiling import inlined, kernel
from msseg.records import Record
from msseg.solvers.search import Bandwidths, PixelModes
from msseg.tiling.boxes import Size
from msseg.tiling.forest import look_up, number_sets, unite
from msseg.tiling.workers import Workers, strips

LEFT, UP, BACK = 1, 2, 4  # as flags
VALID = 8  # besides the flags of the sides
NO_CUBES = np.float32(0)


class Side(NamedTuple):
    """Where a pixel's earlier neighbour along one axis lies."""

    flag: int
    axis: int
    lines: int  # how many lines back the neighbour lies
    columns: int  # and how many columns
    period: int  # in lines; the first `lines` of each period have no neighbour


class Labelling(Record):
    labels: Array  # int32: 1..count in raster order of first pixel, 0 if invalid
    count: int


def sides_of(size: Size) -> list[Side]:
    rows = size[-2]
    last = len(size) - 1
    sides = [
        Side(flag=LEFT, axis=last, lines=0, columns=1, period=1),
        Side(flag=UP, axis=last - 1, lines=1, columns=0, period=rows),
        Side(flag=BACK, axis=0, lines=rows, columns=0, period=math.prod(size[:-1])),
    ]
    return sides[: len(size)]


@inlined
def has_neighbour(side: Side, line: int) -> bool:
    return line % side.period >= side.lines


def first_face(axis: int) -> tuple[slice | int, ...]:
    """The index of the pixels that come first along an axis."""
    return *[slice(None)] * axis, 0


def link_modes(modes: PixelModes, grouping: str, bandwidths: Bandwidths, workers: Workers) -> Array:
    """Each pixel's flags: VALID, and those of the sides whose neighbours have a like mode."""
    hs, hr = bandwidths.hs, bandwidths.hr
    size = modes.size
    sides = sides_of(size)
    links = np.empty(size, np.uint8)
    colours = as_lines(modes.colours, 2)
    lines = as_lines(links)
    by_position = grouping == "modes"
    colour_limit = np.float32((hr if by_position else hr / 2) ** 2)
    # A chain of small steps could cross any soft edge, so it is cut at the faces of colour cubes.
    cubes_per_unit = NO_CUBES if by_position else np.float32(1 / hr)

    def link(strip: slice) -> None:
        lines[strip] = VALID + sum(side.flag for side in sides)
        scratch = np.empty(size[-1], np.float32)
        for side in sides:
            unlink = functools.partial(
                _unlink_distant,
                side=side,
                start=strip.start,
                stop=strip.stop,
                squares=scratch,
                links=lines,
            )
            unlink(colours, step=np.float32(0), limit=colour_limit, cubes_per_unit=cubes_per_unit)
            if by_position:
                offsets = as_lines(modes.offsets, 2)
                step = np.float32(bandwidths.aspect[side.axis])
                unlink(offsets, step=step, limit=np.float32(hs * hs), cubes_per_unit=NO_CUBES)
        lines[strip] *= colours[strip, 0] < FAR / 2

    workers.map(link, strips(lines.shape))
    for side in sides:
        links[first_face(side.axis)] &= 0xFF ^ side.flag
    return links


@inlined
def squared_step(colours: Array, side: Side, line: int, column: int) -> np.float32:
    """The squared colour difference from a pixel to its neighbour on one side."""
    square = np.float32(0)
    for band in range(colours.shape[1]):
        there = colours[line - side.lines, band, column - side.columns]
        change = colours[line, band, column] - there
        square += change * change
    return square


@kernel
def _unlink_distant(
    values: Array,
    step: np.float32,
    limit: np.float32,
    cubes_per_unit: np.float32,
    side: Side,
    start: int,
    stop: int,
    squares: Array,
    links: Array,
) -> None:
    """Clear the side's flag where the neighbour is in another cube, or is not within the squared
    distance `limit`.
    """
    first = np.uint64(side.columns)  # unsigned indices vectorise
    columns = np.uint64(values.shape[2]) - first
    for line in range(start, stop):
        if not has_neighbour(side, line):
            continue
        for i in range(columns):
            squares[i] = 0
        for band in range(values.shape[1]):
            # Offsets are relative to pixels, which themselves lie a step apart.
            apart = step if band == side.axis else np.float32(0)
            for i in range(columns):
                here = values[line, band, i + first]
                there = values[line - side.lines, band, i]
                change = here - there + apart
                same_cube = np.rint(here * cubes_per_unit) == np.rint(there * cubes_per_unit)
                squares[i] += change * change if same_cube else limit
        for i in range(columns):
            links[line, i + first] &= 0xFF if squares[i] < limit else ~side.flag


def label_links(links: Array, workers: Workers) -> Labelling:
    """The connected components of the linked pixels. No link may lead out of the array."""
    labels = np.empty(links.shape, np.int32)
    parents = np.empty(links.size + 1, np.int32)  # pages that stay untouched cost no memory
    rows, columns = links.shape[-2:]
    count = _label(links.reshape(-1), columns, rows * columns, labels.reshape(-1), parents)
    return merge_sets(Labelling(labels, 0), parents[:count], workers)


def merge_sets(regions: Labelling, parents: Array, workers: Workers) -> Labelling:
    """Give each set of labels one number. Both arrays are changed in place."""
    count = number_sets(parents)
    look_up(parents, regions.labels, workers)
    return Labelling(regions.labels, count)


@inlined
def _meet(label: int, other: int, parents: Array) -> int:
    return unite(parents, label, other) if label and label != other else other


@kernel
def _label(links: Array, width: int, plane: int, labels: Array, parents: Array) -> int:
    """Give provisional labels, unite those that meet, and return how many there are, 0 included."""
    parents[0] = label = 0
    count = 1
    for pixel in range(links.size):
        flags = links[pixel]
        if not flags & LEFT:
            label = 0
        if flags & UP:
            label = _meet(label, labels[pixel - width], parents)
        if flags & BACK:
            label = _meet(label, labels[pixel - plane], parents)
        if flags == VALID:  # and linked to nothing before it
            parents[count] = label = count
            count += 1
        labels[pixel] = label
    return count
