"""Open an image that lies on the grid of another: its markers or its labels."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.files.magic import vector_format
from msseg.files.read.images import open_beside
from msseg.files.reading import Reading
from msseg.files.source import Source
from msseg.files.stacks import frames_of
from msseg.grid.boxes import Box
from msseg.scene import require_size
from msseg.settings import MAX_PIXELS, MAX_TILED_PIXELS
from msseg.wording import dimensions


def open_companion(
    name: str, source: Source, by_windows: bool, values_only: bool, page: int | None
) -> Source:
    _require_exact_format(name)

    def admit(shape: tuple[int, ...], _: np.dtype, has_windows: bool, frames: int = 1) -> bool:
        in_parts = has_windows and (by_windows or frames > 1)
        require_size(shape, MAX_TILED_PIXELS if in_parts else MAX_PIXELS)
        return in_parts

    companion = open_beside(source, name, Reading(page=page, values_only=values_only, admit=admit))
    if companion.size != source.size[-len(companion.size) :]:
        sizes = dimensions(companion.size), dimensions(source.size)
        raise InputError(f"it is {sizes[0]} pixels, but the image is {sizes[1]}")
    tags = companion.metadata.geotags
    if source.metadata.geotags and tags not in ((), source.metadata.geotags):
        from msseg.files.grids import same_grid

        if not same_grid(source.metadata, companion.metadata, source.size):
            raise InputError("it lies on another grid than the image: warp it with gdalwarp")
    return companion


def _require_exact_format(name: str) -> None:
    if vector_format(name):
        raise InputError("it holds polygons, but must be an image on the same grid")
    if PurePath(name).suffix.lower() in (".jpg", ".jpeg"):
        raise InputError("JPEG blurs the values that tell regions apart: save it as PNG")


def open_labels(
    name: str, source: Source, by_windows: bool, page: int | None
) -> list[Callable[[Box], Array]]:
    """For each frame of `source`, a function that gives a box of its labels.

    They are 0 where either file has an invalid pixel.
    """
    labels = open_companion(name, source, by_windows, values_only=True, page=page)
    if labels.bands != 1 and not (labels.bands == 3 and labels.dtype == np.uint8):
        raise InputError(
            f"labels are one band of numbers or 8-bit colours, not {labels.bands} bands"
        )
    frames = frames_of(source)
    leading = source.metadata.leading
    own = [labels] * len(frames)
    if source.layout.frames and len(labels.size) == len(source.size):
        own = frames_of(replace(labels, metadata=replace(labels.metadata, leading=leading)))
    return [functools.partial(_labels, *pair) for pair in zip(own, frames, strict=True)]


def _labels(label_file: Source, image_file: Source, box: Box) -> Array:
    """Each colour of a coloured map is a label: a grey is its level, and others are 0x1RRGGBB."""
    labels = label_file.scene(*box[-len(label_file.size) :])
    image = image_file.scene(*box)
    numbers = labels.pixels[..., 0]
    if labels.pixels.shape[-1] == 3:
        red, green, blue = np.moveaxis(labels.pixels.astype(np.int32), -1, 0)
        is_grey = (red == green) & (green == blue)
        numbers = np.where(is_grey, red, 1 << 24 | red << 16 | green << 8 | blue)
    for valid in labels.valid, image.valid:
        numbers = numbers if valid is None else np.where(valid, numbers, 0)
    return np.broadcast_to(numbers, image.size)
