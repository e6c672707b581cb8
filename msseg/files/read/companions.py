"""Open an image that belongs to another: its mask, its markers or its labels.

One rule fits them all. A companion's axes go by their names, and one that has no names takes those
of the image's axes that its shape matches. It holds all along any axis that it lacks.

A mask may also lie on another grid, and lets us read no more of the image than it touches.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from msseg.arrays import Array, Mask
from msseg.errors import InputError, dimensions, load_extra
from msseg.files.magic import decoding, vector_format
from msseg.files.read.images import open_image, probe_image
from msseg.files.reading import Reading
from msseg.image.source import Picture, Source, frames_of
from msseg.tiling.boxes import Blocks, Box, bounded, intersection, size_of, whole, within
from msseg.tiling.workers import Streams, spans

if TYPE_CHECKING:
    from msseg.hierarchy.markers import Markers

CELL = 512  # the side of the squares that are read or passed over, as large as most files' tiles


def open_mask(source: Source, name: str, reading: Reading, on_cluster: bool = False) -> Source:
    """An image on any grid, or polygons in any CRS."""
    try:
        if form := vector_format(name):
            for module in "rasterio", "pyogrio":
                load_extra(module, "geo", "a mask of polygons")
            from msseg.files.read.areas import open_area

            with decoding():
                return open_area(name, form, source)
        with probe_image(name, _beside(source, reading)) as probe:
            if on_cluster:
                probe.header.require_windows()
            # A mask may be far larger than the image, which needs only its own part of it.
            mask = probe.read(by_windows=True).without_dead_bands()
        if _is_on_another_grid(mask, source):
            return _warped(mask, source)
        return _fitted(mask, source, reading)
    except InputError as error:
        raise InputError(f"the mask {name}: {error}") from error


def _is_on_another_grid(mask: Source, source: Source) -> bool:
    if not (mask.metadata.geotags and source.metadata.geotags):
        return False
    from msseg.image.grids import same_grid

    size = source.size[-2:]
    return mask.size[-2:] != size or not same_grid(source.metadata, mask.metadata, size)


def _warped(mask: Source, source: Source) -> Source:
    from msseg.image.grids import Grid

    if mask.metadata.leading:
        raise InputError("it is a stack on another grid than the image: warp it with gdalwarp")

    def window(*box: slice) -> Picture:
        return Picture(mask.chosen(*box)[..., None].view(np.uint8))

    grid = Grid.of(source)  # which says so if rasterio is missing
    from msseg.files.read.warping import warped

    return warped(replace(mask, window=window), grid, "nearest", "the image")


def open_labels(
    name: str, source: Source, reading: Reading, by_windows: bool
) -> list[Callable[[Box], Array]]:
    """For each frame of `source`, a function that gives a box of its labels.

    They are 0 where their file has an invalid pixel.
    """
    labels = _open_on_grid(name, source, reading, by_windows)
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
) -> "Markers":
    """The scribbles of --markers. Like a mask, they may lack the image's first axes."""
    from msseg.hierarchy.markers import Layer, find_markers

    try:
        drawn = _open_on_grid(name, source, replace(reading, may_be_drawing=True), in_tiles)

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


def _open_on_grid(name: str, image: Source, reading: Reading, by_windows: bool) -> Source:
    """Labels or markers, which must lie on the image's own pixels."""
    _require_exact_format(name)
    stored = open_image(name, _beside(image, reading), by_windows)
    companion = _fitted(stored, image, reading)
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


def _beside(image: Source, reading: Reading) -> Reading:
    """How to read a companion as it is stored. The image's `page` and `axes` are for `_fitted`."""
    return replace(
        reading, page=None, axes=None, takes_stacks=True, values_only=True, partner=image
    )


def _fitted(companion: Source, image: Source, reading: Reading) -> Source:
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


def chosen_boxes(mask: Source) -> Iterator[Box]:
    """Boxes that together hold all that a mask lets in."""
    for rows in spans(mask.size[0], CELL):
        strip = rows, whole(mask.size)[1]
        yield from _boxes_around(mask.chosen(*strip), strip)


def skipping_outside(source: Source, mask: Source) -> Source:
    """The same picture inside the mask. Outside, it is zeros wherever that saves reading."""
    first = next(chosen_boxes(mask), whole(source.size))
    sample = source.window(*(slice(span.start, span.start + 1) for span in first)).map(np.copy)
    return replace(source, window=functools.partial(_window, source, mask, sample))


def _window(source: Source, mask: Source, sample: Picture, *box: slice) -> Picture:
    box = bounded(box, source.size)
    parts = _boxes_around(mask.chosen(*box), box)
    if parts == [box]:
        return source.window(*box)
    if not parts:
        return sample.blank(size_of(box))
    return Picture.assembled(box, ((part, source.window(*part)) for part in parts))


def _boxes_around(is_chosen: Mask, box: Box) -> list[Box]:
    """Few boxes that hold the chosen pixels of `box`, and touch no cell that has none."""
    cells = Blocks(tuple(span.stop for span in box), (CELL, CELL))
    runs: list[Box] = []  # of cells side by side
    for _, cell in cells.touching(box):
        rows, columns = intersection(cell, box)
        if is_chosen[within((rows, columns), box)].any():
            if runs and runs[-1][0] == rows and runs[-1][1].stop == columns.start:
                columns = slice(runs.pop()[1].start, columns.stop)
            runs.append((rows, columns))
    stacked: list[Box] = []
    for rows, columns in runs:
        if stacked and stacked[-1][1] == columns and stacked[-1][0].stop == rows.start:
            rows = slice(stacked.pop()[0].start, rows.stop)
        stacked.append((rows, columns))
    return [_tightened(part, is_chosen[within(part, box)]) for part in stacked]


def _tightened(box: Box, is_chosen: Mask) -> Box:
    places = (np.flatnonzero(is_chosen.any(axis=axis)) for axis in (1, 0))
    return tuple(
        slice(span.start + int(found[0]), span.start + int(found[-1]) + 1)
        for span, found in zip(box, places, strict=True)
    )
