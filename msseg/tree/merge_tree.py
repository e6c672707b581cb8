"""A hierarchy of regions, and its cuts."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from msseg.arrays import ALL, Array
from msseg.errors import InputError
from msseg.jit.compiling import inlined, kernel
from msseg.regions.forest import numbers_after
from msseg.regions.label_map import LabelMap
from msseg.settings import Cut
from msseg.tree.flooding import Adjacency, flood
from msseg.tree.limits import require_picture
from msseg.tree.markers import marked_classes, markers_of_array
from msseg.workers import Workers


class MergeTree:
    """The mean shift regions, and the order in which they merge. Its cuts nest.

    Attributes
    ----------
    levels : each merge's level, rising from above 0 to below 1
    """

    def __init__(
        self, leaves: LabelMap, merges: Array, levels: Array, adjacency: Adjacency
    ) -> None:
        self._leaves = leaves
        self._adjacency = adjacency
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
        """The regions at one height of the tree.

        Parameters
        ----------
        level : float from 0 to 1, optional
            Larger gives fewer regions. A volume's tree has no levels.
        regions : int, optional
            Exactly this many regions. Give this or `level`.

        Returns
        -------
        int32 array
            Labels, as from `segment_image`.

        Examples
        --------
        >>> image = msseg.read_image("sample_images/coffee.png").pixels
        >>> int(msseg.merge_tree(image).cut(regions=12).max())
        12
        """
        return self.label_map(Cut(level, regions)).window()

    def grow(self, markers: ArrayLike) -> Array:
        """Spread scribbles through the tree, until every valid pixel has the class of one.

        Parameters
        ----------
        markers : array of the image's size
            Whole numbers, with 0 where there is no marker. It may instead be an RGBA picture of
            colours on transparency, which are numbered from 1: red before green before blue.

        Returns
        -------
        int32 array
            Each pixel's class, and 0 for invalid pixels.

        Examples
        --------
        >>> image = msseg.read_image("sample_images/coffee.png").pixels
        >>> markers = np.zeros(image.shape[:2], int)
        >>> markers[5, :], markers[100:200, 290] = 1, 2
        >>> is_subject = msseg.merge_tree(image).grow(markers) == 2
        """
        found = markers_of_array(np.asarray(markers), self._leaves.size, Workers())
        seeds = marked_classes(self._leaves, found.fetch, Workers())
        return self._leaves.renumbered(self.spread(seeds)).window()

    def spread(self, seeds: Array) -> Array:
        """A class for each leaf, given those of some leaves, and 0 for the others."""
        pairs = self._adjacency.pairs
        levels = np.empty(len(pairs), np.float32)
        _find_levels(pairs, *self._forest, self.levels, levels)
        return flood(seeds, self._adjacency, levels)

    def label_map(self, cut: Cut) -> LabelMap:
        if cut.regions is not None:
            return with_count(self._leaves, self._merges, cut.regions)
        require_picture(self._leaves.size)
        steps = int(self.levels.searchsorted(np.float32(cut.level), "right"))
        return self._leaves.renumbered(numbers_after(self._merges[:steps], self.max_regions))

    def boundaries(self, rows: slice = ALL) -> Array:
        """How strong each boundary between regions is.

        Parameters
        ----------
        rows : slice, default all
            Only these rows of the picture.

        Returns
        -------
        float32 array
            The level at which each pixel has joined its right and lower neighbours, or 0.

        Examples
        --------
        >>> image = msseg.read_image("sample_images/coffee.png").pixels
        >>> is_strong = msseg.merge_tree(image).boundaries() > 0.4
        """
        require_picture(self._leaves.size)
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


def with_count(leaves: LabelMap, merges: Array, count: int) -> LabelMap:
    """The regions after as many of the merges as leave exactly `count`."""
    if count > leaves.count:
        raise InputError(
            f"cannot make {count:,} regions, as mean shift finds only "
            f"{leaves.count:,}: lower hr or the minimum size"
        )
    if count < leaves.count - len(merges):
        raise InputError(
            f"cannot make as few as {count:,} connected regions, as the valid "
            f"pixels form {leaves.count - len(merges):,} islands"
        )
    return leaves.renumbered(numbers_after(merges[: leaves.count - count], leaves.count))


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
def _find_levels(pairs: Array, parents: Array, steps: Array, levels: Array, found: Array) -> None:
    for border in range(len(pairs)):
        found[border] = _meeting_level(pairs[border, 0], pairs[border, 1], parents, steps, levels)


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
