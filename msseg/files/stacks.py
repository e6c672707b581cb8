"""Take a stack apart into frames or planes, and put one together."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from msseg.arrays import ALL
from msseg.files.source import Metadata, Picture, Source
from msseg.render import PAPER

MONTAGE_PIXELS = 64_000_000  # beyond which a montage shows only some of the planes
MONTAGE_GAP = 2


def frames_of(source: Source) -> list[Source]:
    """An image without a time axis is its own only frame."""
    if "t" not in source.metadata.leading:
        return [source]
    return [_first_axis_at(source, index) for index in range(source.size[0])]


def plane_of(source: Source, number: int) -> Source:
    """The planes of all frames are counted through, from 0."""
    for index in np.unravel_index(number, source.size[:-2] or [1])[: len(source.size) - 2]:
        source = _first_axis_at(source, int(index))
    return source


def _first_axis_at(source: Source, index: int) -> Source:
    mask = source.user_mask
    if mask and len(mask.size) == len(source.size):
        mask = _first_axis_at(mask, index)
    metadata = replace(source.metadata, leading=source.metadata.leading[1:])
    if source.metadata.leading == "z":
        plane, row, column = metadata.origin
        metadata = replace(metadata, origin=(plane + index, row, column))
    window = functools.partial(_window_at, source, index)
    return Source(source.size[1:], window, metadata, mask)


def _window_at(source: Source, index: int, *box: slice) -> Picture:
    return source.window(slice(index, index + 1), *box).map(lambda array: array[0])


def series_of(frames: Sequence[Source]) -> Source:
    """Frames of one size and kind, as a time series."""

    def window(times: slice, *box: slice) -> Picture:
        return Picture.stacked([frame.window(*box) for frame in frames[times]])

    metadata = replace(frames[0].metadata, leading="t" + frames[0].metadata.leading)
    return Source((len(frames), *frames[0].size), window, metadata)


def montage(stack: Source) -> Source:
    """The planes of an 8-bit preview side by side, in reading order."""
    *leading, rows, columns = stack.size
    planes = math.prod(leading)
    count = min(planes, max(MONTAGE_PIXELS // (rows * columns), 1))
    across = min(math.ceil(math.sqrt(count * rows / columns)), count)
    height, width = rows + MONTAGE_GAP, columns + MONTAGE_GAP
    shape = math.ceil(count / across) * height - MONTAGE_GAP, across * width - MONTAGE_GAP
    sheet = np.full((*shape, stack.bands), PAPER, np.uint8)
    for place in range(count):
        plane = plane_of(stack, (2 * place + 1) * planes // (2 * count))
        corner = sheet[place // across * height :, place % across * width :]
        corner[:rows, :columns] = plane.pixels(ALL, ALL)
    return Source.of(Picture(sheet), Metadata(profile=stack.metadata.profile))
