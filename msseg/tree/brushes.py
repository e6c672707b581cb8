"""Tell the colours that scribbles were drawn with from the blends at their edges.

Colours are rows of three 8-bit levels, and each comes with its number of pixels.
"""

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError

MOST_COLOURS = 64
SAME_COLOUR = 24  # A colour this near to a brush's is that brush's.
# A colour between two brushes' is their blend, unless it has this share of the rarer one's pixels.
OWN_BRUSH_SHARE = 0.05
THIN_CONTRAST = 2 * SAME_COLOUR  # A thin stroke differs this much from any blend of the others.
THIN_PIXELS = 10  # and has at least so many pixels
SHADE = 16  # the side of the cubes in which like colours are counted together
HEAVY = 1e3  # the weight that makes the shares of a blend add up to 1


def broad_brushes(colours: Array, counts: Array) -> Array:
    """From the colours inside strokes, where neighbours agree. The commonest comes first."""
    brushes: list[int] = []
    is_open = np.ones(len(colours), bool)
    while is_open.any():
        _require_few(len(brushes))
        new = int(np.argmax(counts * is_open))
        is_open &= np.linalg.norm(colours - colours[new], axis=1) > SAME_COLOUR
        is_rare = counts < OWN_BRUSH_SHARE * counts[new]
        for other in brushes:
            is_open &= ~(is_rare & _lies_between(colours, colours[new], colours[other]))
        brushes.append(new)
    return colours[brushes]


def with_thin_brushes(brushes: Array, colours: Array, counts: Array) -> Array:
    """A thin stroke is all edge. It shows among all `colours` as one that no blend explains."""
    _, cubes = np.unique(colours // SHADE, axis=0, return_inverse=True)
    sizes = np.bincount(cubes, counts)
    means = np.column_stack([np.bincount(cubes, counts * band) / sizes for band in colours.T])
    shades = means[sizes >= THIN_PIXELS].round()
    sizes = sizes[sizes >= THIN_PIXELS]
    while len(shades):
        _require_few(len(brushes))
        distances = np.array([_distance_from_blends(shade, brushes) for shade in shades])
        if distances.max() <= THIN_CONTRAST:
            break
        # The middle of a stroke is both common and far from its surroundings.
        strengths = sizes * distances**4 * (distances > THIN_CONTRAST)
        brushes = np.vstack([brushes, shades[strengths.argmax()]])
    return brushes


def _distance_from_blends(colour: Array, brushes: Array) -> float:
    nearest = float(np.linalg.norm(brushes - colour, axis=1).min(initial=HEAVY))
    if nearest <= THIN_CONTRAST or len(brushes) < 2:
        return nearest
    from scipy.optimize import nnls

    return float(nnls(np.vstack([brushes.T, np.full(len(brushes), HEAVY)]), [*colour, HEAVY])[1])


def _require_few(brushes: int) -> None:
    if brushes > MOST_COLOURS:
        raise InputError(f"the markers have over {MOST_COLOURS} colours: use numbers instead")


def _lies_between(colours: Array, first: Array, second: Array) -> Array:
    way = second - first
    shares = ((colours - first) @ way / (way @ way)).clip(0, 1)
    is_near: Array = np.linalg.norm(colours - first - shares[:, None] * way, axis=1) <= SAME_COLOUR
    return is_near
