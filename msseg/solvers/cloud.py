"""Weighted points, kept in the order of the cells that they lie in.

The first axis is cut into strips half a window's radius high, and the second into narrow columns.
The neighbours of a few consecutive points then lie in five contiguous runs, one for each strip.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from msseg.arrays import Array, padded_length
from msseg.jit.compiling import inlined, kernel
from msseg.workers import Workers, spans

PIECE_POINTS = 32_768


class Grid(NamedTuple):
    """Points beyond its edges count as lying in the outermost cells."""

    strips_per_unit: float
    columns_per_unit: float
    first_strip: float
    first_column: float
    strips: int
    columns: int
    index_bits: int  # a sort key is the cell's number, followed by this many bits

    @classmethod
    def around(cls, positions: Array, radius: float, most_points: int, finest: float = 0) -> Self:
        index_bits = int(most_points).bit_length()
        scale = 1 / np.maximum([radius / 2, radius / 4], finest)
        plane = positions[:2]
        low, high = np.floor(plane.min(axis=1) * scale), np.floor(plane.max(axis=1) * scale)
        if np.prod(high - low + 1) > 2.0 ** (60 - index_bits):
            # A few remote points must not make the cells coarse for all others.
            middle, half = np.floor(np.median(plane, axis=1) * scale), 2 ** ((59 - index_bits) // 2)
            low, high = np.maximum(low, middle - half), np.minimum(high, middle + half)
        strips, columns = (high - low + 1).astype(int).tolist()
        return cls(
            float(scale[0]),
            float(scale[1]),
            float(low[0]),
            float(low[1]),
            strips,
            columns,
            index_bits,
        )


@inlined
def strip_of(grid: Grid, position: float) -> int:
    return int(
        min(max(np.floor(position * grid.strips_per_unit) - grid.first_strip, 0), grid.strips - 1)
    )


@inlined
def column_of(grid: Grid, position: float) -> int:
    place = np.floor(position * grid.columns_per_unit) - grid.first_column
    return int(min(max(place, 0), grid.columns - 1))


@dataclass(frozen=True)
class Cloud:
    table: Array  # a row for each dimension, then the weights; longer than `size`
    cells: Array  # int64, rising
    size: int

    @classmethod
    def empty(cls, dimensions: int, size: int, dtype: type) -> Self:
        return cls(
            np.zeros((dimensions + 1, padded_length(size)), dtype), np.empty(size, np.int64), size
        )

    @classmethod
    def of(cls, points: Array, weights: Array | float) -> Self:
        """(points, dimensions) as a cloud that is yet to be sorted."""
        cloud = cls.empty(points.shape[1], len(points), np.float64)
        cloud.positions[:], cloud.weights[:] = points.T, weights
        return cloud

    def spare(self) -> "Cloud":
        """Room for as many points."""
        return Cloud(np.zeros_like(self.table), np.empty_like(self.cells), self.size)

    @property
    def positions(self) -> Array:
        return self.table[:-1, : self.size]

    @property
    def weights(self) -> Array:
        return self.table[-1, : self.size]

    def pieces(self) -> list[slice]:
        """Even pieces for a quick pass, which do not depend on the number of threads."""
        count = 1 if self.size < PIECE_POINTS // 2 else 2 * -(-self.size // (4 * PIECE_POINTS))
        return spans(self.size, -(-self.size // count))


def sort_into(target: Cloud, cloud: Cloud, grid: Grid, workers: Workers) -> tuple[Cloud, Array]:
    """The stably sorted cloud, in the memory of `target`, and each point's new index."""
    keys, places = target.cells[: cloud.size], np.empty(cloud.size, np.int32)
    workers.map(lambda p: _make_keys(grid, cloud.table, p.start, p.stop, keys), cloud.pieces())
    workers.sort(keys)
    workers.map(
        lambda p: _gather(
            grid.index_bits, cloud.table, p.start, p.stop, keys, target.table, places
        ),
        cloud.pieces(),
    )
    return replace(target, size=cloud.size), places


@kernel
def _make_keys(grid: Grid, table: Array, start: int, stop: int, keys: Array) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        cell = strip_of(grid, table[0, i]) * grid.columns + column_of(grid, table[1, i])
        keys[i] = cell << grid.index_bits | np.int64(i)


@kernel
def _gather(
    index_bits: int, table: Array, start: int, stop: int, keys: Array, target: Array, places: Array
) -> None:
    """Also strips the keys down to cells."""
    mask = (1 << index_bits) - 1
    for row in range(table.shape[0]):
        for i in range(np.uint64(start), np.uint64(stop)):
            target[row, i] = table[row, np.uint64(keys[i] & mask)]
    for i in range(np.uint64(start), np.uint64(stop)):
        places[np.uint64(keys[i] & mask)] = i
        keys[i] >>= index_bits
