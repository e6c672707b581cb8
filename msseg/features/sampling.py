"""Samples of an image that need not be in memory, from which its range and its noise are measured.

An image is given by its size and by a function that reads a span of its rows. `as_picture` gives a
stack that form, and `sample_patches` cuts small squares from all over it.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from msseg.arrays import ALL, Array, middles
from msseg.image.scene import Scene
from msseg.tiling.boxes import Size
from msseg.tiling.workers import Streams, spans

SIDE = 10  # of a patch
MARKERS = (-9999, -99999, -32767, -32768)  # usual fillers of gaps, which files may not declare
VAST = 1e30  # Values beyond it are fillers too.
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
FEWEST_PLANES = 16  # that are sampled, or more while they hold no more than this many pixels:
SAMPLED_PIXELS = 2**24


def as_picture(shape: Size, read: Callable[..., Scene]) -> tuple[Size, Callable[[slice], Scene]]:
    """The size of evenly spaced planes below each other, and a function that gives their rows."""
    *leading, rows, columns = shape
    if not leading:
        return shape, lambda span: read(span, ALL)
    planes = int(np.prod(leading))
    count = min(planes, max(FEWEST_PLANES, SAMPLED_PIXELS // (rows * columns)))
    chosen = np.unravel_index(middles(planes, count), leading)
    places = np.column_stack(chosen).tolist()
    return (count * rows, columns), functools.partial(_rows, read, places, rows)


def sample_patches(
    size: tuple[int, ...],
    rows_of: Callable[[slice], Scene],
    bands: Sequence[int],
    count: int,
    workers: Streams,
) -> Array:
    """About `count` patches, as (bands, patches, SIDE, SIDE), with NaN for invalid pixels."""
    most_strips, most_across = (math.ceil(length / SIDE) for length in size[:2])
    places = count
    while True:
        share = math.sqrt(places / (most_strips * most_across))
        strips = min(math.ceil(share * most_strips), most_strips, places)
        across = min(math.ceil(places / strips), most_across)
        tops = _starts(size[0], strips, np.array(0.5))
        # Each strip is staggered, so that the patches cannot all miss a regular pattern.
        lefts = _starts(size[1], across, np.arange(strips)[:, None] * GOLDEN_RATIO % 1)
        columns = lefts[..., None] + np.arange(min(size[1], SIDE))
        wanted = zip(tops.tolist(), columns, strict=True)
        cuts = workers.stream(lambda strip: _cut(rows_of, bands, *strip), wanted)
        pixels, valid = (np.concatenate(parts) for parts in zip(*cuts, strict=True))
        if len(pixels) >= count / 4 or (strips, across) == (most_strips, most_across):
            step = 1 + len(pixels) // (2 * count)
            return _with_gaps(pixels[::step], valid[::step])
        places *= 4  # Most of the image is invalid.


def thinned(
    size: tuple[int, ...], rows_of: Callable[[slice], Scene], pitch: int
) -> tuple[tuple[int, ...], Callable[[slice], Scene]]:
    """The size and the rows of the image that has one pixel in every `pitch` along each axis."""
    if pitch == 1:
        return size[:2], rows_of
    rows, columns = (range(0, length, pitch) for length in size[:2])

    def thin_rows_of(span: slice) -> Scene:
        wanted = rows[span]
        every = slice(None, None, pitch)
        return rows_of(slice(wanted[0], wanted[-1] + 1)).part(every, every)

    return (len(rows), len(columns)), thin_rows_of


def constant_bands(
    size: tuple[int, ...], rows_of: Callable[[slice], Scene], count: int
) -> list[int]:
    """The last `count` bands that have one value in all valid pixels, or none if fewer have.

    The rows are read only until too many bands have changed.
    """
    if not count:
        return []
    is_constant = np.ones(rows_of(slice(0, 1)).pixels.shape[-1], bool)
    first = None
    for span in spans(size[0], SIDE):
        pixels = rows_of(span).valid_pixels()
        if not len(pixels):
            continue
        if first is None:
            first = pixels[0]
        for band in np.flatnonzero(is_constant):
            is_constant[band] = (pixels[:, band] == first[band]).all()
        if is_constant.sum() < count:
            return []
    if is_constant.all():
        return []  # In a blank image, no band is more spare than another.
    return [int(band) for band in np.flatnonzero(is_constant)[-count:]]


def _rows(read: Callable[..., Scene], places: list[list[int]], rows: int, span: slice) -> Scene:
    start, stop, _ = span.indices(len(places) * rows)
    parts = []
    for number in range(start // rows, (stop - 1) // rows + 1):
        plane = (slice(index, index + 1) for index in places[number])
        own = slice(max(start - number * rows, 0), min(stop - number * rows, rows))
        parts.append(read(*plane, own, ALL).part(*[0] * len(places[number])))
    pixels = np.concatenate([part.pixels for part in parts])
    if all(part.valid is None for part in parts):
        return replace(parts[0], pixels=pixels)
    masks = [np.ones(part.size, bool) if part.valid is None else part.valid for part in parts]
    return replace(parts[0], pixels=pixels, valid=np.concatenate(masks))


def _starts(length: int, count: int, phase: Array) -> Array:
    """Where evenly spaced patches begin. If there are enough, they cover the whole length."""
    spacing = length / count
    starts: Array = np.ceil(np.arange(count) * spacing + phase * max(spacing - SIDE, 0))
    return starts.astype(int).clip(0, max(length - SIDE, 0))


def _cut(
    rows_of: Callable[[slice], Scene], bands: Sequence[int], top: int, columns: Array
) -> tuple[Array, Array]:
    """The pixels and the validity of those patches that have a valid pixel."""
    strip = rows_of(slice(top, top + SIDE))
    pixels = strip.pixels.take(columns, axis=1).swapaxes(0, 1)
    if len(bands) < pixels.shape[-1]:
        pixels = pixels[..., bands]
    if strip.valid is None:
        return pixels, np.ones(pixels.shape[:3], bool)
    valid = strip.valid.take(columns, axis=1).swapaxes(0, 1)
    has_data = valid.any(axis=(1, 2))
    return pixels[has_data], valid[has_data]


def _with_gaps(pixels: Array, valid: Array) -> Array:
    count, height, width, bands = pixels.shape
    patches = np.full((bands, count, SIDE, SIDE), np.nan)
    values = patches[..., :height, :width]
    with np.errstate(invalid="ignore"):  # signalling NaNs under the mask
        values[:] = np.moveaxis(pixels, 3, 0)
    if pixels.dtype.kind in "if":
        valid = valid & ~(np.isin(values, MARKERS) | (abs(values) > VAST)).any(axis=0)
    if valid.all():
        return patches
    values[:, ~valid] = np.nan
    return patches[:, valid.any(axis=(1, 2))]
