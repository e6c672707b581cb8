"""Which 4-neighbours belong together, as flags on each pixel."""

import numpy as np

from msseg.arrays import Array
from msseg.compiling import kernel
from msseg.features.conversion import FAR
from msseg.solvers.modes import PixelModes
from msseg.workers import Workers, strips

LEFT, UP, VALID = 1, 2, 4


def link_modes(modes: PixelModes, grouping: str, hs: float, hr: float, workers: Workers) -> Array:
    rows, _, columns = modes.colours.shape
    links = np.empty((rows, columns), np.uint8)
    by_position = grouping == "modes"
    colour_limit = np.float32((hr if by_position else hr / 2) ** 2)

    def link(strip: slice) -> None:
        links[strip] = VALID | LEFT | UP
        scratch = np.empty(columns, np.float32)
        for flag in LEFT, UP:
            where = strip.start, strip.stop, flag, scratch, links
            _unlink_distant(modes.colours, False, colour_limit, *where)
            if by_position:
                _unlink_distant(modes.offsets, True, np.float32(hs * hs), *where)
        links[strip] *= modes.colours[strip, 0] < FAR / 2

    workers.map(link, strips(links.shape))
    unlink_outside(links)
    return links


def unlink_outside(links: Array) -> None:
    """Clear the links that lead out of the array."""
    links[0] &= VALID | LEFT
    links[:, 0] &= VALID | UP


@kernel
def _unlink_distant(
    values: Array,
    relative: bool,
    limit: np.float32,
    top: int,
    bottom: int,
    flag: int,
    squares: Array,
    links: Array,
) -> None:
    """Clear `flag` where the neighbour on that side is not within the squared distance `limit`."""
    up, left = np.uint64(flag == UP), np.uint64(flag == LEFT)
    columns = np.uint64(values.shape[2]) - left
    for row in range(max(top, int(flag == UP)), bottom):
        for i in range(columns):
            squares[i] = 0
        for band in range(values.shape[1]):
            # Offsets are relative to pixels, which themselves lie one apart.
            apart = np.float32(relative and band == left)
            for i in range(columns):
                change = values[row, band, i + left] - values[row - np.intp(up), band, i] + apart
                squares[i] += change * change
        for i in range(columns):
            links[row, i + left] &= 0xFF if squares[i] < limit else ~flag
