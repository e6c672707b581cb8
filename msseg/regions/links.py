"""Which neighbours belong together, as flags on each pixel."""

import numpy as np

from msseg.arrays import Array
from msseg.features.conversion import FAR
from msseg.grid.sides import Side, as_lines, first_face, has_neighbour, sides_of
from msseg.jit.compiling import inlined, kernel
from msseg.solvers.bandwidths import Bandwidths
from msseg.solvers.modes import PixelModes
from msseg.workers import Workers, strips

VALID = 8  # besides the flags of the sides
NO_CUBES = np.float32(0)


def link_modes(modes: PixelModes, grouping: str, bandwidths: Bandwidths, workers: Workers) -> Array:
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
            where = side, strip.start, strip.stop, scratch, lines
            _unlink_distant(colours, np.float32(0), colour_limit, cubes_per_unit, *where)
            if by_position:
                offsets = as_lines(modes.offsets, 2)
                step = np.float32(bandwidths.aspect[side.axis])
                _unlink_distant(offsets, step, np.float32(hs * hs), NO_CUBES, *where)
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
