"""Labels that are fetched by rows, so that they may lie in memory or in tiles on disk."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from msseg.arrays import Array
from msseg.regions.labelling import Regions


@dataclass(frozen=True)
class LabelMap:
    size: tuple[int, int]  # rows and columns
    count: int
    rows: Callable[[slice], Array]

    @classmethod
    def of(cls, regions: Regions) -> Self:
        labels = regions.labels
        return cls((labels.shape[0], labels.shape[1]), regions.count, labels.__getitem__)

    def renumbered(self, numbers: Array) -> "LabelMap":
        return LabelMap(self.size, int(numbers.max()), lambda rows: numbers.take(self.rows(rows)))
