"""Weighted points, kept in the order of the cells that they lie in.

The rows are cut into strips half a window's radius high, and the strips into narrow columns. The
neighbours of a few consecutive points then lie in five contiguous runs, one for each strip. A
volume is first cut into layers, as thick as a strip is high.
"""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from msseg.arrays import Array, padded_length
from msseg.jit.compiling import inlined, kernel
from msseg.records import Record
from msseg.tiling.boxes import in_three
from msseg.tiling.workers import Workers, spans

PIECE_POINTS = 32_768  # with fewer, a quick pass ends before a second thread repays its start
LAYERS, STRIPS, COLUMNS = range(3)
KEY_BITS = 60  # for a cell's number and a point's index together: an int64, with room to spare


class CellGrid(NamedTuple):
    """The cells that points are sorted into. Points beyond them count as in the outermost ones.

    The tuples are for layers, strips and columns.
    """

    axes: tuple[int, ...]  # of the points. Without layers, theirs is the strips'.
    cells_per_unit: tuple[float, ...]
    firsts: tuple[float, ...]
    counts: tuple[int, ...]
    index_bits: int  # a sort key is the cell's number, followed by this many bits

    @classmethod
    def around(cls, positions: Array, radius: float, most_points: int, finest: float = 0) -> Self:
        """`positions` has the two or three axes to be cut."""
        index_bits = int(most_points).bit_length()
        cell_bits = KEY_BITS - index_bits
        scale = 1 / np.maximum([radius / 2, radius / 2, radius / 4][-len(positions) :], finest)
        low = np.floor(positions.min(axis=1) * scale)
        high = np.floor(positions.max(axis=1) * scale)
        if np.prod(high - low + 1) > 2.0**cell_bits:
            # A few remote points must not make the cells coarse for all others.
            middle = np.floor(np.median(positions, axis=1) * scale)
            half = 2 ** ((cell_bits - 1) // len(positions))
            low = np.maximum(low, middle - half)
            high = np.minimum(high, middle + half)
        return cls(
            axes=in_three(range(len(positions)), 0),
            cells_per_unit=in_three(scale.tolist(), 0.0),
            firsts=in_three(low.astype(float).tolist(), 0.0),
            counts=in_three((high - low + 1).astype(int).tolist(), 1),
            index_bits=index_bits,
        )


@inlined
def cell_along(grid: CellGrid, cut: int, position: float) -> int:
    """`cut` is LAYERS, STRIPS or COLUMNS."""
    place = np.floor(position * grid.cells_per_unit[cut]) - grid.firsts[cut]
    return int(min(max(place, 0), grid.counts[cut] - 1))


class Cloud(Record):
    table: Array  # a row for each dimension, then the weights; longer than `size`
    cells: Array  # int64, rising
    size: int

    @classmethod
    def empty(cls, dimensions: int, size: int, dtype: type) -> Self:
        table: Array = np.zeros((dimensions + 1, padded_length(size)), dtype)
        return cls(table=table, cells=np.empty(size, np.int64), size=size)

    @classmethod
    def of(cls, points: Array, weights: Array | float) -> Self:
        """(points, dimensions) as a cloud that is yet to be sorted."""
        cloud = cls.empty(points.shape[1], len(points), np.float64)
        cloud.positions[:] = points.T
        cloud.weights[:] = weights
        return cloud

    def spare(self) -> "Cloud":
        """Room for as many points."""
        return replace(self, table=np.zeros_like(self.table), cells=np.empty_like(self.cells))

    def trimmed(self) -> "Cloud":
        """A copy without the room of the points that have merged."""
        table = self.table[:, : padded_length(self.size)].copy()
        return replace(self, table=table, cells=self.cells[: self.size].copy())

    @property
    def positions(self) -> Array:
        return self.table[:-1, : self.size]

    @property
    def weights(self) -> Array:
        return self.table[-1, : self.size]

    def pieces(self) -> list[slice]:
        """Even pieces for a quick pass, which do not depend on the number of threads."""
        if self.size < PIECE_POINTS // 2:
            return spans(self.size, self.size)
        pairs = math.ceil(self.size / (4 * PIECE_POINTS))
        return spans(self.size, math.ceil(self.size / (2 * pairs)))


def sort_into(target: Cloud, cloud: Cloud, grid: CellGrid, workers: Workers) -> tuple[Cloud, Array]:
    """The stably sorted cloud, in the memory of `target`, and each point's new index."""
    keys = target.cells[: cloud.size]
    places = np.empty(cloud.size, np.int32)

    def make_keys(piece: slice) -> None:
        _make_keys(grid, cloud.table, piece.start, piece.stop, keys)

    def gather(piece: slice) -> None:
        _gather(grid.index_bits, cloud.table, piece.start, piece.stop, keys, target.table, places)

    workers.map(make_keys, cloud.pieces())
    workers.sort(keys)
    workers.map(gather, cloud.pieces())
    return replace(target, size=cloud.size), places


@kernel
def _make_keys(grid: CellGrid, table: Array, start: int, stop: int, keys: Array) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        cell = 0
        for cut in LAYERS, STRIPS, COLUMNS:
            if cut != LAYERS or grid.counts[LAYERS] > 1:
                cell = cell * grid.counts[cut] + cell_along(grid, cut, table[grid.axes[cut], i])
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
