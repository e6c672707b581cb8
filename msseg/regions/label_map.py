"""Labels that are fetched by rows, so that they may lie in memory or in tiles on disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from msseg.arrays import Array
from msseg.regions.labelling import Regions
from msseg.workers import FETCHED_ROWS, spans


@dataclass(frozen=True)
class LabelMap:
    size: tuple[int, int]  # rows and columns
    count: int
    rows: Callable[[slice], Array]

    @classmethod
    def of(cls, regions: Regions) -> Self:
        labels = regions.labels
        return cls((labels.shape[0], labels.shape[1]), regions.count, labels.__getitem__)

    def window(self, rows: slice, columns: slice) -> Array:
        return self.rows(rows)[:, columns]

    def renumbered(self, numbers: Array) -> "LabelMap":
        return LabelMap(self.size, int(numbers.max()), lambda rows: numbers.take(self.rows(rows)))

    def strips(self) -> Iterator[tuple[slice, Array]]:
        """Rows, and their labels with one more row above. That row is 0 at the image's top."""
        for rows in spans(self.size[0], FETCHED_ROWS):
            labels = self.rows(slice(max(rows.start - 1, 0), rows.stop))
            yield (
                rows,
                np.ascontiguousarray(labels) if rows.start else np.pad(labels, ((1, 0), (0, 0))),
            )

    def rows_and_next(self, rows: slice) -> Array:
        """With one more row below, where the image has one."""
        top, bottom, _ = rows.indices(self.size[0])
        return self.rows(slice(top, min(bottom + 1, self.size[0])))
