"""A stack as one tall picture, from which its range and its noise are measured."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from msseg.arrays import ALL
from msseg.image.scene import Scene
from msseg.tiling.boxes import Size

FEWEST_PLANES = 16  # that are sampled, or more while they hold no more than this many pixels:
SAMPLED_PIXELS = 2**24


def as_picture(shape: Size, read: Callable[..., Scene]) -> tuple[Size, Callable[[slice], Scene]]:
    """The size of evenly spaced planes below each other, and a function that gives their rows."""
    *leading, rows, columns = shape
    if not leading:
        return shape, lambda span: read(span, ALL)
    planes = int(np.prod(leading))
    count = min(planes, max(FEWEST_PLANES, SAMPLED_PIXELS // (rows * columns)))
    chosen = np.unravel_index((2 * np.arange(count) + 1) * planes // (2 * count), leading)
    places = np.column_stack(chosen).tolist()
    return (count * rows, columns), functools.partial(_rows, read, places, rows)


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
