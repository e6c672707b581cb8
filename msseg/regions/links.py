"""Which 4-neighbours belong together, as flags on each pixel."""

import numpy as np

from msseg.arrays import Array
from msseg.features.conversion import FAR
from msseg.jit.compiling import inlined, kernel
from msseg.solvers.modes import PixelModes
from msseg.workers import Workers, strips

LEFT, UP, VALID = 1, 2, 4
NO_CUBES = np.float32(0)


def link_modes(modes: PixelModes, grouping: str, hs: float, hr: float, workers: Workers) -> Array:
    rows, _, columns = modes.colours.shape
    links = np.empty((rows, columns), np.uint8)
    by_position = grouping == "modes"
    colour_limit = np.float32((hr if by_position else hr / 2) ** 2)
    # A chain of small steps could cross any soft edge, so it is cut at the faces of colour cubes.
    cubes_per_unit = NO_CUBES if by_position else np.float32(1 / hr)

    def link(strip: slice) -> None:
        links[strip] = VALID | LEFT | UP
        scratch = np.empty(columns, np.float32)
        for flag in LEFT, UP:
            where = strip.start, strip.stop, flag, scratch, links
            _unlink_distant(modes.colours, False, colour_limit, cubes_per_unit, *where)
            if by_position:
                _unlink_distant(modes.offsets, True, np.float32(hs * hs), NO_CUBES, *where)
        links[strip] *= modes.colours[strip, 0] < FAR / 2

    workers.map(link, strips(links.shape))
    unlink_outside(links)
    return links


def unlink_outside(links: Array) -> None:
    """Clear the links that lead out of the array."""
    links[0] &= VALID | LEFT
    links[:, 0] &= VALID | UP


@inlined
def squared_step(colours: Array, row: int, column: int, up: int) -> np.float32:
    """The squared colour difference from a pixel to the one above it, or else to its left."""
    square = np.float32(0)
    for band in range(colours.shape[1]):
        change = colours[row, band, column] - colours[row - up, band, column - 1 + up]
        square += change * change
    return square


@kernel
def _unlink_distant(
    values: Array,
    relative: bool,
    limit: np.float32,
    cubes_per_unit: np.float32,
    top: int,
    bottom: int,
    flag: int,
    squares: Array,
    links: Array,
) -> None:
    """Clear `flag` where the neighbour on that side is in another cube, or is not within the
    squared distance `limit`.
    """
    up, left = np.uint64(flag == UP), np.uint64(flag == LEFT)
    columns = np.uint64(values.shape[2]) - left
    for row in range(max(top, int(flag == UP)), bottom):
        for i in range(columns):
            squares[i] = 0
        for band in range(values.shape[1]):
            # Offsets are relative to pixels, which themselves lie one apart.
            apart = np.float32(relative and band == left)
            for i in range(columns):
                here = values[row, band, i + left]
                there = values[row - np.intp(up), band, i]
                change = here - there + apart
                same_cube = np.rint(here * cubes_per_unit) == np.rint(there * cubes_per_unit)
                squares[i] += change * change if same_cube else limit
        for i in range(columns):
            links[row, i + left] &= 0xFF if squares[i] < limit else ~flag
