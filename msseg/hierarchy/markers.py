"""Scribbles, as numbers or as colours, and the regions that they mark.

A drawing has more colours than it had brushes, since the edges of its strokes are blends. So the
brushes are found first, and a pixel then has the class of the brush whose colour it is near. Lists
of colours are rows of three 8-bit levels, and each colour comes with its number of pixels.
"""

import functools
import itertools
import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from msseg.arrays import ALL, Array
from msseg.errors import InputError
from msseg.records import Record
from msseg.tiling.boxes import Blocks, Box, Size, grown, within
from msseg.tiling.label_map import LabelMap
from msseg.tiling.workers import Streams

LARGEST_NUMBER = 2**31 - 1
FLAT_STEP = 2  # in 8-bit levels. Neighbours in one stroke differ by no more, through rounding.
PAPER_SHARE = 0.75  # A grey image with this much white is a drawing, and not a map of numbers.

MOST_COLOURS = 64
SAME_COLOUR = 24  # A colour this near to a brush's is that brush's.
# A colour between two brushes' is their blend, unless it has this share of the rarer one's pixels.
OWN_BRUSH_SHARE = 0.05
THIN_CONTRAST = 2 * SAME_COLOUR  # A thin stroke differs this much from any blend of the others.
THIN_PIXELS = 10  # and has at least so many pixels
SHADE = 16  # the side of the cubes in which like colours are counted together
HEAVY = 1e3  # the weight that makes the shares of a blend add up to 1


class Layer(NamedTuple):
    """A window of a marker image."""

    pixels: Array  # with one band or three
    alpha: Array | None = None


class _Look(NamedTuple):
    """What tells whether a window holds a drawing or numbers."""

    is_coloured: bool
    white_pixels: int
    is_clear: bool = False  # anywhere
    most_alpha: float = 0


class Markers(Record):
    size: Size  # It may lack the image's first axes, and then holds all along them.
    numbers: Array  # the classes, rising
    fetch: Callable[[Box], Array]  # each pixel's class, or 0
    colours: Array | None = None  # uint8 (classes, 3), if they were drawn in colours

    def of_frame(self, number: int | None, size: Size) -> Callable[[Box], Array]:
        """The classes in any box of a frame of this size."""
        time = () if number is None else (slice(number, number + 1),)
        axes, fetch = len(self.size), self.fetch
        return lambda box: fetch((*time, *box)[-axes:])[(0,) * (axes - len(size))]


def markers_of_array(array: Array, size: Size, workers: Streams) -> Markers:
    """Numbers of the image's size, or a picture of that size with up to four bands."""
    if array.shape == size:
        array = array[..., None]
    if array.shape[:-1] != size or array.shape[-1] > 4 or array.dtype.kind not in "buif":
        raise InputError(f"the markers must be numbers or colours of the shape {size}")
    if array.shape[-1] in (2, 4):
        return find_markers(
            size, lambda box: Layer(array[box][..., :-1], array[box][..., -1]), workers
        )
    return find_markers(size, lambda box: Layer(array[box]), workers)


def find_markers(size: Size, read: Callable[[Box], Layer], workers: Streams) -> Markers:
    """Tell numbers from colours, and find the classes."""
    cells = _cells(size)
    looks = list(workers.stream(lambda box: _look(read(box)), cells))
    is_coloured = any(look.is_coloured for look in looks)
    is_clear = any(look.is_clear for look in looks)
    is_on_paper = sum(look.white_pixels for look in looks) > PAPER_SHARE * np.prod(size)
    if is_coloured or is_clear or is_on_paper:
        # A brush may be translucent. Its edge is where it has lost half of its strength.
        least_alpha = max(look.most_alpha for look in looks) / 2
        markers = _as_colours(size, read, least_alpha, is_clear, workers)
    else:
        markers = _as_numbers(size, read, workers)
    if not len(markers.numbers):
        raise InputError("the markers are empty: draw on transparency, or number them from 1")
    if len(markers.numbers) == 1:
        advice = "mark the background too, in another colour or number"
        logging.getLogger("msseg").warning("the markers have only one class: %s", advice)
    return markers


def marked_classes(regions: LabelMap, marks_of: Callable[[Box], Array], workers: Streams) -> Array:
    """For each label, the class whose markers cover most of it, or 0. A tie goes to the lower."""

    def tally(box: Box) -> tuple[Array, Array]:
        labels = regions.window(*box)
        marks = np.broadcast_to(marks_of(box), labels.shape)
        is_marked = marks > 0
        keys = labels[is_marked].astype(np.int64) << 32 | marks[is_marked]
        return np.unique(keys, return_counts=True)

    keys, counts = _added(workers.stream(tally, Blocks.cells(regions.size)))
    drawn = keys & LARGEST_NUMBER
    is_valid = keys > LARGEST_NUMBER  # Invalid pixels have the label 0.
    if not is_valid.any():
        raise InputError("no marker lies on a valid pixel")
    keys = keys[is_valid][np.argsort(-counts[is_valid], kind="stable")]
    labels, largest = np.unique(keys >> 32, return_index=True)
    seeds = np.zeros(regions.count + 1, np.int32)
    seeds[labels] = keys[largest] & LARGEST_NUMBER
    _name_lost(np.setdiff1d(drawn, drawn[is_valid]), "marked only on invalid pixels")
    _name_lost(
        np.setdiff1d(drawn[is_valid], seeds),
        "outweighed in every region that it marks: draw more of it, or lower hr",
    )
    return seeds


def _name_lost(classes: Array, reason: str) -> None:
    names = ", ".join(map(str, classes))
    if len(classes):
        subject = f"class {names}" if len(classes) == 1 else f"each of the classes {names}"
        logging.getLogger("msseg").warning("%s is %s", subject, reason)


def _cells(size: Size) -> Blocks:
    """Frames are read one at a time."""
    return Blocks(size, (1,) * (len(size) - 3) + Blocks.cells(size[-3:]).block)


def _added(tallies: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Several lists of keys and their counts, as one."""
    keys, counts = (np.concatenate(parts) for parts in zip(*tallies, strict=True))
    distinct, kinds = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(kinds, counts, len(distinct))


def _look(layer: Layer) -> _Look:
    pixels, alpha = layer
    if pixels.shape[-1] not in (1, 3):
        raise InputError(
            f"markers have one band of numbers or three of colour, not {pixels.shape[-1]}"
        )
    is_coloured = pixels.shape[-1] == 3 and bool((pixels != pixels[..., :1]).any())
    white = int(np.count_nonzero(pixels[..., 0] == 255)) if pixels.dtype == np.uint8 else 0
    if alpha is None:
        return _Look(is_coloured, white)
    return _Look(is_coloured, white, is_clear=not alpha.all(), most_alpha=float(alpha.max()))


def _neighbours(shape: tuple[int, ...]) -> Iterable[tuple[Box, Box]]:
    """Two slices of a window, whose pixels lie side by side in a plane, for each direction."""
    leading = (ALL,) * (len(shape) - 2)
    shifts = [(slice(1, None), slice(-1)), (slice(-1), slice(1, None)), (ALL, ALL)]
    for rows, columns in list(itertools.product(shifts, shifts))[:-1]:
        yield (*leading, rows[0], columns[0]), (*leading, rows[1], columns[1])


def _with_rim(box: Box, size: Size) -> Box:
    return *box[:-2], *grown(box[-2:], size[-2:], before=1, after=1)


def _numbers_in(read: Callable[[Box], Layer], box: Box) -> Array:
    values = np.nan_to_num(read(box).pixels[..., 0])
    if values.min() < 0 or values.max() > LARGEST_NUMBER or (values % 1).any():
        raise InputError("markers must be whole numbers, with 0 where there is none")
    return values.astype(np.int32)


def _as_numbers(size: Size, read: Callable[[Box], Layer], workers: Streams) -> Markers:
    def numbers_and_peaks(box: Box) -> tuple[Array, Array]:
        around = _with_rim(box, size)
        numbers = _numbers_in(read, around)
        is_peak = numbers > 0
        for here, there in _neighbours(numbers.shape):
            is_peak[here] &= numbers[here] >= numbers[there]
        own = within(box, around)
        return np.unique(numbers[numbers > 0]), np.unique(numbers[own][is_peak[own]])

    found = zip(*workers.stream(numbers_and_peaks, _cells(size)), strict=True)
    numbers, peaks = (np.unique(np.concatenate(parts)) for parts in found)
    # A soft brush leaves a slope of many numbers, each of which has a higher one beside it.
    if len(numbers) > 2 * len(peaks) + 1:
        _name_lost(np.setdiff1d(numbers, peaks), "taken for the edge of a soft brush")
        numbers = peaks

    def fetch(box: Box) -> Array:
        values = _numbers_in(read, box)
        return np.where(np.isin(values, numbers), values, 0)

    return Markers(size, numbers, fetch)


def _paint_in(read: Callable[[Box], Layer], least_alpha: float, box: Box) -> tuple[Array, Array]:
    """The colours in 8 bits, and where there is paint."""
    pixels, alpha = read(box)
    if pixels.dtype == np.uint16:
        pixels = pixels >> 8
    elif pixels.dtype.kind in "bf":
        pixels = np.rint(255 * np.nan_to_num(pixels).clip(0, 1))
    colours = np.broadcast_to(pixels.clip(0, 255).astype(np.int16), (*pixels.shape[:-1], 3))
    return colours, np.ones(pixels.shape[:-1], bool) if alpha is None else alpha > least_alpha


def _packed(colours: Array) -> Array:
    """One number for each colour."""
    keys: Array = colours.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    return keys


def _unpacked(keys: Array) -> Array:
    colours: Array = (keys[:, None] >> np.array([16, 8, 0]) & 255).astype(np.float64)
    return colours


def _as_colours(
    size: Size, read: Callable[[Box], Layer], least_alpha: float, is_clear: bool, workers: Streams
) -> Markers:
    paint_in = functools.partial(_paint_in, read, least_alpha)

    def tally_paint(box: Box) -> list[tuple[Array, Array]]:
        """That inside strokes, and that at their edges, where neighbours differ."""
        around = _with_rim(box, size)
        colours, is_painted = paint_in(around)
        is_flat = is_painted.copy()
        for here, there in _neighbours(is_painted.shape):
            both = is_flat[here] & is_painted[there]
            steps = abs(colours[here][both] - colours[there][both])
            is_flat[here][both] = (steps <= FLAT_STEP).all(axis=-1)
        own = within(box, around)
        parts = is_flat[own], is_painted[own] & ~is_flat[own]
        return [np.unique(_packed(colours[own][part]), return_counts=True) for part in parts]

    flat, edges = zip(*workers.stream(tally_paint, _cells(size)), strict=True)
    keys, counts = _added(flat)
    edge_keys, edge_counts = _added(edges)
    if not is_clear and counts.max(initial=0) < np.prod(size) / 4:
        raise InputError("the markers have no plain ground: draw them on a transparent layer")
    brushes = _broad_brushes(_unpacked(keys), counts)
    if len(edge_keys):
        brushes = _with_thin_brushes(brushes, _unpacked(edge_keys), edge_counts)
    # Without transparency, the commonest colour is the ground.
    brushes = brushes if is_clear else brushes[1:]
    brushes = brushes[np.argsort(-_packed(brushes))]  # red before green before blue

    def fetch(box: Box) -> Array:
        colours, is_painted = paint_in(box)
        keys, kinds = np.unique(_packed(colours[is_painted]), return_inverse=True)
        distances = np.linalg.norm(_unpacked(keys)[:, None] - brushes, axis=-1)
        numbers = np.where(distances.min(axis=1) <= SAME_COLOUR, 1 + distances.argmin(axis=1), 0)
        classes = np.zeros(is_painted.shape, np.int32)
        classes[is_painted] = numbers[kinds]
        return classes

    return Markers(size, np.arange(1, len(brushes) + 1), fetch, brushes.astype(np.uint8))


def _broad_brushes(colours: Array, counts: Array) -> Array:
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


def _with_thin_brushes(brushes: Array, colours: Array, counts: Array) -> Array:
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
    """From the nearest mixture of the brushes, or from one brush if that is near enough."""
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
