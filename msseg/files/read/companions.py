"""Open an image that belongs to another: its mask, its markers or its labels.

One rule fits them all. A companion's axes go by their names, and one that has no names takes those
of the image's axes that its shape matches. It holds all along any axis that it lacks.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError, dimensions
from msseg.files.magic import vector_format
from msseg.files.read.images import open_image
from msseg.files.reading import Reading
from msseg.hierarchy.markers import Layer, Markers, find_markers
from msseg.image.source import Picture, Source, frames_of
from msseg.tiling.boxes import Box, bounded, size_of
from msseg.tiling.workers import Streams


def beside(image: Source, reading: Reading) -> Reading:
    """How to read a companion as it is stored. The image's `page` and `axes` are for `fitted`."""
    return replace(
        reading, page=None, axes=None, takes_stacks=True, values_only=True, partner=image
    )


def fitted(companion: Source, image: Source, reading: Reading) -> Source:
    """With the image's axes, of which it may lack the first."""
    if companion.size[-2:] != image.size[-2:]:
        sizes = dimensions(companion.size[-2:]), dimensions(image.size[-2:])
        raise InputError(f"it is {sizes[0]} pixels, but the image is {sizes[1]}")
    axes = companion.metadata.leading
    stack = dict(image.metadata.stack) or dict(
        zip(image.metadata.leading, image.size, strict=False)
    )
    # ImageJ calls any pages slices, so the user's word for them holds for the companion too.
    if len(axes) == len(stack) == 1 and (reading.axes or reading.page):
        axes = "".join(stack)
    lengths = {axis: n for axis, n in zip(axes, companion.size, strict=False) if n > 1}
    if not lengths.items() <= stack.items():
        message = f"it has {_in_words(lengths)}, but the image has {_in_words(stack)}"
        if [*lengths.values()] == [*stack.values()]:
            message += ": if those are misnamed, give --axes"
        raise InputError(message)

    # Where the image is one plane of its stack, so is the companion.
    fixed = dict.fromkeys(axes, 0)
    if image.metadata.stack:
        place = np.unravel_index((reading.page or 1) - 1, list(stack.values()))
        fixed |= {axis: int(n) for axis, n in zip(stack, place, strict=True) if axis in lengths}
    leading = image.metadata.leading
    while leading and leading[0] not in lengths:
        leading = leading[1:]
    size = image.size[-2 - len(leading) :]
    if size != companion.size:
        followed = "".join(axis for axis in leading if axis in lengths)
        window = functools.partial(_fitted_window, companion, fixed, followed, leading, size)
        companion = replace(companion, size=size, window=window)
    return replace(companion, metadata=replace(companion.metadata, leading=leading))


def _in_words(lengths: dict[str, int]) -> str:
    nouns = {"t": "frames", "z": "planes"}
    return " of ".join(f"{n} {nouns[axis]}" for axis, n in lengths.items()) or "one plane"


def _fitted_window(
    companion: Source,
    fixed: dict[str, int],
    followed: str,
    leading: str,
    size: tuple[int, ...],
    *box: slice,
) -> Picture:
    """Each of its own leading axes is either `followed`, or is read at a `fixed` index."""
    box = bounded(box, size)
    spans = dict(zip(leading, box, strict=False))
    own = [spans[axis] if axis in followed else slice(n, n + 1) for axis, n in fixed.items()]
    picture = companion.window(*own, *box[-2:])
    shape = [n if axis in followed else 1 for axis, n in zip(leading, size_of(box), strict=False)]

    def spread(array: Array) -> Array:
        plane = array.shape[len(own) :]
        return np.broadcast_to(array.reshape(*shape, *plane), size_of(box)[:-2] + plane)

    return picture.map(spread)


def open_on_grid(name: str, image: Source, reading: Reading, by_windows: bool) -> Source:
    """Labels or markers, which must lie on the image's own pixels."""
    _require_exact_format(name)
    stored = open_image(name, beside(image, reading), by_windows)
    companion = fitted(stored, image, reading)
    tags = companion.metadata.geotags
    if image.metadata.geotags and tags not in ((), image.metadata.geotags):
        from msseg.image.grids import same_grid

        if not same_grid(image.metadata, companion.metadata, image.size):
            raise InputError("it lies on another grid than the image: warp it with gdalwarp")
    return companion


def _require_exact_format(name: str) -> None:
    if vector_format(name):
        raise InputError("it holds polygons, but must be an image on the same grid")
    if PurePath(name).suffix.lower() in (".jpg", ".jpeg"):
        raise InputError("JPEG blurs the values that tell regions apart: save it as PNG")


def open_labels(
    name: str, source: Source, reading: Reading, by_windows: bool
) -> list[Callable[[Box], Array]]:
    """For each frame of `source`, a function that gives a box of its labels.

    They are 0 where their file has an invalid pixel.
    """
    labels = open_on_grid(name, source, reading, by_windows)
    if labels.bands != 1 and not (labels.bands == 3 and labels.dtype == np.uint8):
        raise InputError(
            f"labels are one band of numbers or 8-bit colours, not {labels.bands} bands"
        )
    own = frames_of(labels) if labels.layout.frames else [labels] * (source.layout.frames or 1)
    return [functools.partial(_labels, frame) for frame in own]


def _labels(label_file: Source, box: Box) -> Array:
    """Each colour of a coloured map is a label: a grey is its level, and others are 0x1RRGGBB."""
    labels = label_file.scene(*box[-len(label_file.size) :])
    numbers = labels.pixels[..., 0]
    if labels.pixels.shape[-1] == 3:
        red, green, blue = np.moveaxis(labels.pixels.astype(np.int32), -1, 0)
        is_grey = (red == green) & (green == blue)
        numbers = np.where(is_grey, red, 1 << 24 | red << 16 | green << 8 | blue)
    if labels.valid is not None:
        numbers = np.where(labels.valid, numbers, 0)
    return np.broadcast_to(numbers, size_of(box))


def read_markers(
    name: str, source: Source, reading: Reading, in_tiles: bool, workers: Streams
) -> Markers:
    """Like a mask, they may lack the image's first axes."""
    try:
        drawn = open_on_grid(name, source, replace(reading, may_be_drawing=True), in_tiles)

        def read(box: Box) -> Layer:
            picture = drawn.part(*box)
            pixels = picture.pixels
            valid = drawn.scene_of(picture, *box).valid
            if picture.alpha is None and valid is not None:
                pixels = pixels * valid[..., None]  # Nodata is no marker.
            return Layer(pixels, picture.alpha)

        return find_markers(drawn.size, read, workers)
    except InputError as error:
        raise InputError(f"--markers {name}: {error}") from error
