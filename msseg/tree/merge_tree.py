"""A hierarchy of regions, and its cuts."""

import functools

import numpy as np

from msseg.arrays import ALL, Array
from msseg.errors import InputError
from msseg.jit.compiling import inlined, kernel
from msseg.regions.forest import numbers_after
from msseg.regions.label_map import LabelMap
from msseg.settings import Cut


class MergeTree:
    """The mean shift regions, and the order in which they merge. Its cuts nest.

    Attributes
    ----------
    levels : each merge's level, rising from above 0 to below 1
    """

    def __init__(self, leaves: LabelMap, merges: Array, levels: Array) -> None:
        self._leaves = leaves
        self._merges = merges
        self.levels = levels

    @property
    def max_regions(self) -> int:
        return self._leaves.count

    @property
    def min_regions(self) -> int:
        """1, unless invalid pixels split the image into islands."""
        return self._leaves.count - len(self._merges)

    def cut(self, level: float | None = None, *, regions: int | None = None) -> Array:
        """Labels as from `segment_image`, at a level from 0 to 1 or with exactly N regions."""
        return self.label_map(Cut(level, regions)).rows(ALL)

    def label_map(self, cut: Cut) -> LabelMap:
        if cut.regions is None:
            steps = int(self.levels.searchsorted(np.float32(cut.level), "right"))
        elif cut.regions > self.max_regions:
            raise InputError(
                f"cannot make {cut.regions:,} regions, as mean shift finds only "
                f"{self.max_regions:,}: lower hr or the minimum size"
            )
        elif cut.regions < self.min_regions:
            raise InputError(
                f"cannot make as few as {cut.regions:,} connected regions, as the valid "
                f"pixels form {self.min_regions:,} islands"
            )
        else:
            steps = self.max_regions - cut.regions
        return self._leaves.renumbered(numbers_after(self._merges[:steps], self.max_regions))

    def boundaries(self, rows: slice = ALL) -> Array:
        """The level at which each pixel has joined its right and lower neighbours, or 0."""
        labels = np.ascontiguousarray(self._leaves.rows_and_next(rows))
        height = len(range(self._leaves.size[0])[rows])
        strengths = np.zeros((height, labels.shape[1]), np.float32)
        parents, steps = self._forest
        _mark_boundaries(labels, parents, steps, self.levels, strengths)
        return strengths

    @functools.cached_property
    def _forest(self) -> tuple[Array, Array]:
        """Each region's parent, and the step that joined it. Smaller sets join larger ones."""
        parents = np.arange(self.max_regions + 1, dtype=np.int32)
        steps = np.full_like(parents, len(self._merges))
        _link_merges(self._merges, sizes=np.ones_like(parents), parents=parents, steps=steps)
        return parents, steps


@kernel
def _link_merges(merges: Array, sizes: Array, parents: Array, steps: Array) -> None:
    """Union by size. Paths are not compressed, since they record when regions met."""
    for step in range(len(merges)):
        first = merges[step, 0]
        second = merges[step, 1]
        while parents[first] != first or parents[second] != second:
            first = parents[first]
            second = parents[second]
        if sizes[first] < sizes[second]:
            first, second = second, first
        parents[second] = first
        steps[second] = step
        sizes[first] += sizes[second]


@inlined
def _meeting_level(first: int, second: int, parents: Array, steps: Array, levels: Array) -> float:
    """Climb from whichever region joined its parent earlier, until the two meet."""
    level = 0.0
    while first and second and first != second:
        if steps[second] < steps[first]:
            first, second = second, first
        level = levels[steps[first]]
        first = parents[first]
    return level


@kernel
def _mark_boundaries(
    labels: Array, parents: Array, steps: Array, levels: Array, strengths: Array
) -> None:
    height, width = labels.shape
    for row in range(len(strengths)):
        for column in range(width):
            label = labels[row, column]
            right = labels[row, min(column + 1, width - 1)]
            below = labels[min(row + 1, height - 1), column]
            for other in right, below:
                level = _meeting_level(label, other, parents, steps, levels)
                strengths[row, column] = max(strengths[row, column], level)
