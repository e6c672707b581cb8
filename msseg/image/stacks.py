"""Take a stack apart into frames or planes, and put one together."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from msseg.image.source import Picture, Source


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
