"""How a scene is cut into tiles, and how results are kept for each."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from msseg.arrays import Array
from msseg.npy import save_npy
from msseg.workers import spans

Area = tuple[slice, slice]


@dataclass(frozen=True)
class Tiling:
    size: tuple[int, int]  # the scene's rows and columns
    tile: tuple[int, int]
    folder: Path  # which all workers can reach

    def areas(self) -> list[Area]:
        """In raster order."""
        rows, columns = map(spans, self.size, self.tile)
        return [(some_rows, some_columns) for some_rows in rows for some_columns in columns]

    @property
    def across(self) -> int:
        return -(-self.size[1] // self.tile[1])

    def grown(self, area: Area, margin: int) -> Area:
        rows, columns = (
            slice(max(span.start - margin, 0), min(span.stop + margin, length))
            for span, length in zip(area, self.size, strict=True)
        )
        return rows, columns

    def save(self, area: Area, values: Array) -> None:
        # A cluster may run a task twice, or lose it midway.
        draft = self.folder / f"{uuid.uuid4().hex}.npy"
        save_npy(draft, values)
        draft.replace(self._path(area[0].start, area[1].start))

    def rows(
        self,
        rows: slice,
        blank: Callable[[Area], Array],
        fill: Callable[[int, Array], Array],
        saved: Array,
    ) -> Array:
        """Some rows of the scene: `blank`, with `fill` of each saved tile's number and values."""
        top, bottom, _ = rows.indices(self.size[0])
        result, height = blank((slice(top, bottom), slice(0, self.size[1]))), self.tile[0]
        for row in range(top // height * height, bottom, height):
            first, last = max(top, row), min(bottom, row + height)
            for number, columns in enumerate(
                spans(self.size[1], self.tile[1]), row // height * self.across
            ):
                if saved[number]:
                    values = np.load(self._path(row, columns.start), "r")[first - row : last - row]
                    result[first - top : last - top, columns] = fill(number, np.asarray(values))
        return result

    def _path(self, row: int, column: int) -> Path:
        return self.folder / f"tile-{row}-{column}.npy"


def within(inner: Area, outer: Area) -> Area:
    rows, columns = (
        slice(span.start - around.start, span.stop - around.start)
        for span, around in zip(inner, outer, strict=True)
    )
    return rows, columns
