"""Labels that are fetched by windows, so that they may lie in memory or in blocks on disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from msseg.arrays import ALL, Array
from msseg.grid.boxes import Box, Size, bounded, whole
from msseg.lookup import looked_up
from msseg.regions.labelling import Regions
from msseg.workers import FETCHED_ROWS, spans


@dataclass(frozen=True)
class LabelMap:
    size: Size
    count: int
    fetch: Callable[[Box], Array]  # int32

    @classmethod
    def of(cls, regions: Regions) -> Self:
        return cls(regions.labels.shape, regions.count, regions.labels.__getitem__)

    def window(self, *box: slice) -> Array:
        """The labels in a box or, given none, all of them."""
        return self.fetch(bounded(box, self.size) if box else whole(self.size))

    def renumbered(self, numbers: Array) -> "LabelMap":
        return LabelMap(
            self.size, int(numbers.max()), lambda box: looked_up(numbers, self.fetch(box))
        )

    # The merge tree works in two dimensions, and reads whole rows.

    def rows(self, rows: slice) -> Array:
        return self.window(rows, ALL)

    def strips(self) -> Iterator[tuple[slice, Array]]:
        """Rows, and their labels with one more row above. That row is 0 at the image's top."""
        for rows in spans(self.size[0], FETCHED_ROWS):
            labels = self.rows(slice(max(rows.start - 1, 0), rows.stop))
            if rows.start == 0:
                labels = np.pad(labels, ((1, 0), (0, 0)))
            yield rows, np.ascontiguousarray(labels)

    def rows_and_next(self, rows: slice) -> Array:
        """With one more row below, where the image has one."""
        top, bottom, _ = rows.indices(self.size[0])
        return self.rows(slice(top, bottom + 1))
