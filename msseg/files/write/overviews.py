"""Smaller copies of a map, which let a GIS show all of it at once.

They are made from the windows that are being written anyway. Their tiles wait in a scratch file,
so only one row of tiles of each is in memory.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from msseg.arrays import Array, Mask, rounded
from msseg.image.scene import equals_nodata
from msseg.image.source import Metadata, Picture
from msseg.tiling.boxes import CELL_ROWS, Blocks, Box, Size, intersection, size_of, within

LONGEST_WITHOUT = 2048  # pixels a side, which about fill a screen
# An overview of half the size would add a quarter to the file and to the time of writing it.
FIRST_FACTOR = 4
TILE = CELL_ROWS

Extent = tuple[int, int]  # where a tile's bytes start in the scratch file, and how many they are


def needs_overviews(size: Size) -> bool:
    return max(size) > LONGEST_WITHOUT


def reduced(picture: Picture, factor: int, metadata: Metadata) -> Picture:
    """The mean of each square of pixels. For labels, and next to gaps, it is one of the pixels."""
    margins = [(0, -length % factor) for length in picture.pixels.shape[:2]]
    if any(after for _, after in margins):
        picture = picture.map(lambda a: np.pad(a, [*margins, (0, 0)][: a.ndim], mode="edge"))
    nearest = picture.map(lambda array: array[factor // 2 :: factor, factor // 2 :: factor].copy())
    if metadata.holds_labels:
        return nearest
    with np.errstate(invalid="ignore", over="ignore"):
        sums = _summed(picture.pixels, factor, np.result_type(picture.pixels, np.float32))
        means = rounded(sums / factor**2, picture.pixels.dtype)
    is_mean = np.isfinite(sums)
    for cover in picture.alpha, picture.mask:
        if cover is not None:
            is_mean &= _nowhere(cover == 0, factor)[..., None]
    if metadata.nodata is not None:
        is_mean &= _nowhere(equals_nodata(picture.pixels, metadata.nodata), factor)
        is_mean &= ~equals_nodata(means, metadata.nodata)
    np.copyto(nearest.pixels, means, where=is_mean)
    return nearest


def _nowhere(flags: Mask, factor: int) -> Mask:
    return ~_summed(flags, factor, np.dtype(bool))


def _summed(values: Array, factor: int, dtype: np.dtype) -> Array:
    """Over squares. Adding whole rows and columns is much quicker than reducing short axes."""
    add = functools.partial(np.add, dtype=dtype)
    rows: Array = functools.reduce(add, (values[start::factor] for start in range(factor)))
    return functools.reduce(add, (rows[:, start::factor] for start in range(factor)))


class Overviews:
    """One overview, which hands its finished tiles on to the next, of half its size."""

    def __init__(
        self,
        larger: Size,
        metadata: Metadata,
        compress: Callable[[Array], bytes],
        spool: IO[bytes],
        factor: int = FIRST_FACTOR,
    ) -> None:
        size = tuple(math.ceil(length / factor) for length in larger)
        self._tiles = Blocks(size, (TILE, TILE))
        self._factor = factor
        self._metadata = metadata
        self._compress = compress
        self._spool = spool
        self._unfinished: dict[int, Picture] = {}
        self._pixel_extents: list[Extent] = []
        self._mask_extents: list[Extent] = []
        self._next = Overviews(size, metadata, compress, spool, 2) if max(size) > TILE else None

    def add(self, larger: Box, picture: Picture) -> None:
        """`picture` is a box of the larger image, reduced. Boxes must come in raster order."""
        box = tuple(slice(s.start // self._factor, -(-s.stop // self._factor)) for s in larger)
        for number, tile in self._tiles.touching(box):
            if number not in self._unfinished:
                self._unfinished[number] = picture.blank(size_of(tile))
            part = intersection(box, tile)
            self._unfinished[number].paste(within(part, tile), picture.part(within(part, box)))
            if all(own.stop == whole.stop for own, whole in zip(part, tile, strict=True)):
                self._finish(tile, self._unfinished.pop(number))

    def levels(self) -> Iterator[tuple[Size, Iterator[bytes], Iterator[bytes]]]:
        """Each overview's size, its compressed tiles, and those of its mask."""
        yield self._tiles.size, self._read(self._pixel_extents), self._read(self._mask_extents)
        if self._next:
            yield from self._next.levels()

    def _finish(self, tile: Box, picture: Picture) -> None:
        self._pixel_extents.append(self._store(picture.samples))
        if picture.mask is not None:
            self._mask_extents.append(self._store(picture.mask[..., None]))
        if self._next:
            self._next.add(tile, reduced(picture, 2, self._metadata))

    def _store(self, samples: Array) -> Extent:
        start = self._spool.tell()
        return start, self._spool.write(self._compress(samples))

    def _read(self, extents: list[Extent]) -> Iterator[bytes]:
        for start, length in extents:
            self._spool.seek(start)
            yield self._spool.read(length)
