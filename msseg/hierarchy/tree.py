"""The merge tree: one frame's regions, the orders in which they merge, and the cuts of those."""

import functools
import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from msseg.arrays import ALL, Array
from msseg.errors import naming_keywords
from msseg.hierarchy.agglomeration import History, with_count
from msseg.hierarchy.heterogeneity import cost_limit, merge_by_scale
from msseg.hierarchy.markers import marked_classes, markers_of_array
from msseg.hierarchy.random_walk import random_walk
from msseg.hierarchy.superpixels import find_superpixels
from msseg.image.axes import require_picture
from msseg.image.forms import Form
from msseg.jit.compiling import inlined, kernel
from msseg.regions.graph import RegionGraph
from msseg.regions.partition import Partition
from msseg.settings import DEFAULT_SHAPE, Cut, make_cuts
from msseg.tiling.forest import numbers_after
from msseg.tiling.label_map import LabelMap
from msseg.tiling.workers import Workers

WARD_LEVEL = 0.01  # Merges by mean colour lie up to this level, and all others above it.


class MergeTree:
    """Regions, and the order in which they merge. It comes from `merge_tree`, and can be pickled.

    Cuts by level or by number nest, and so do those by scale. Each merging is done once, when a
    cut first needs it, so later cuts are quick.

    Attributes
    ----------
    levels : each merge's level, rising from above 0 to below 1
    min_regions, max_regions : the fewest and the most regions that a cut can have
    """

    def __init__(self, leaves: Partition, form: Form) -> None:
        self._leaves = leaves
        self._form = form
        self._by_shape: dict[float, tuple[float, History]] = {}  # up to which scale, and how

    @property
    def levels(self) -> Array:
        return self.find_levels()

    @property
    def max_regions(self) -> int:
        return self._leaves.labels.count

    @property
    def min_regions(self) -> int:
        """1, unless invalid pixels split the image into islands."""
        return self.max_regions - len(self._merges)

    @naming_keywords()
    def cut(
        self,
        level: float | None = None,
        *,
        regions: int | None = None,
        scale: float | None = None,
        shape: float | None = None,
    ) -> Array:
        """The regions at one height of the tree. Give one of `level`, `regions` and `scale`.

        Parameters
        ----------
        level : float from 0 to 1, optional
            Larger gives fewer regions. A volume's tree has no levels.
        regions : int, optional
            Exactly this many regions.
        scale, shape : float, optional
            As for `segment_image`.

        Returns
        -------
        int32 array
            Labels, as from `segment_image`.

        Examples
        --------
        >>> tree = msseg.merge_tree(msseg.read_image("sample_images/coffee.png"))
        >>> int(tree.cut(regions=12).max())
        12
        """
        make_cuts(merge=level, regions=regions, scale=scale, shape=shape)
        cut = Cut(level, regions, scale, shape=shape)
        return self._form.labels(self.labels_at(cut).window())

    @naming_keywords()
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
        >>> image = msseg.read_image("sample_images/coffee.png")
        >>> markers = np.zeros(image.mask.shape, int)
        >>> markers[5, :], markers[100:200, 290] = 1, 2
        >>> is_subject = msseg.merge_tree(image).grow(markers) == 2
        """
        labels = self._leaves.labels
        found = markers_of_array(np.ma.filled(markers, 0), labels.size, Workers())
        classes = self.spread(marked_classes(labels, found.fetch, Workers()))
        return self._form.labels(labels.renumbered(classes).window())

    @naming_keywords()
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
        >>> image = msseg.read_image("sample_images/coffee.png")
        >>> is_strong = msseg.merge_tree(image).boundaries() > 0.4
        """
        leaves = self._leaves.labels
        require_picture(leaves.size)
        labels = np.ascontiguousarray(leaves.rows_and_next(rows))
        height = len(range(leaves.size[0])[rows])
        strengths = np.zeros((height, labels.shape[1]), np.float32)
        parents, steps = self._forest
        _mark_boundaries(labels, parents, steps, self.levels, strengths)
        return self._form.labels(strengths) if rows == ALL else strengths

    # The other stages use the methods below, whose labels need not be in memory.

    def labels_at(self, cut: Cut, largest_scale: float = math.inf) -> LabelMap:
        """A caller that knows the `largest_scale` that it will ask for saves the merges beyond."""
        leaves = self._leaves.labels
        if not leaves.count:  # A series may have a blank frame.
            return leaves
        if cut.superpixels:
            return find_superpixels(self._leaves, cut.superpixels)
        if cut.scale:
            self._by_scale(cut.shape, largest_scale)
            return leaves.renumbered(self._numbers_at(cut))
        if cut.regions:
            return with_count(leaves, self._merges, cut.regions)
        require_picture(leaves.size)
        steps = int(self.levels.searchsorted(np.float32(cut.level), "right"))
        return leaves.renumbered(numbers_after(self._merges[:steps], leaves.count))

    def parents(self, cut: Cut, larger: Cut | None) -> Array:
        """For each label at one scale, its label at a larger one, or else 0."""
        numbers = self._numbers_at(cut)
        parents = np.zeros(numbers.max() + 1, np.int32)
        if larger:
            parents[numbers] = self._numbers_at(larger)
        return parents

    def spread(self, seeds: Array) -> Array:
        """A class for each leaf, given those of some leaves, and 0 for the others."""
        graph = self._grown[2]
        parents, steps = self._forest
        levels = np.empty(len(graph.pairs), np.float32)
        _find_levels(graph.pairs, parents, steps, self.levels, levels)
        return random_walk(seeds, graph, levels)

    def find_levels(self) -> Array:
        """They are found only once: here, or else by the first cut that needs them."""
        return self._grown[1]

    def _by_scale(self, shape: float | None, scale: float = math.inf) -> History:
        """The merges up to `scale` at least."""
        shape = DEFAULT_SHAPE if shape is None else shape
        if shape not in self._by_shape or self._by_shape[shape][0] < scale:
            self._by_shape[shape] = scale, merge_by_scale(self._leaves, shape, scale)
        return self._by_shape[shape][1]

    def _numbers_at(self, cut: Cut) -> Array:
        """The merges end at the first that is too dear, as they would for this scale alone."""
        assert cut.scale
        merges, costs = self._by_scale(cut.shape, cut.scale)
        steps = np.maximum.accumulate(costs).searchsorted(cost_limit(cut.scale))
        return numbers_after(merges[:steps], self.max_regions)

    @property
    def _merges(self) -> Array:
        return self._grown[0]

    @functools.cached_property
    def _grown(self) -> tuple[Array, Array, RegionGraph]:
        """The merges, their levels, and the leaves' graph with their areas and colours.

        A picture's tree has the learnt cost, and a volume's has the cost of a scale.
        """
        leaves = self._leaves
        if len(leaves.labels.size) == 2:
            from msseg.hierarchy.learnt.growing import grow_tree

            merges, log_odds, graph = leaves.executor.call(functools.partial(grow_tree, leaves))
        else:
            merges, costs = self._by_scale(None)
            features = leaves.features
            # The logarithm stands in for the learnt cost, so that the levels rise alike.
            log_odds = np.log1p(np.maximum(costs, 0)) - np.log(features.area.mean() + 1)
            sums = {"area": features.area, "colour": features.sums}
            graph = replace(leaves.graph, regions=sums)
        return merges, merge_levels(len(merges) - len(log_odds), log_odds), graph

    @functools.cached_property
    def _forest(self) -> tuple[Array, Array]:
        """Each region's parent, and the step that joined it. Smaller sets join larger ones."""
        parents = np.arange(self.max_regions + 1, dtype=np.int32)
        steps = np.full_like(parents, len(self._merges))
        _link_merges(self._merges, sizes=np.ones_like(parents), parents=parents, steps=steps)
        return parents, steps


def merge_levels(ward_merges: int, log_odds: Array) -> Array:
    """For the merges by mean colour, and then for those with `log_odds`. They never fall."""
    ward_levels = np.linspace(0, WARD_LEVEL, ward_merges + 1)[1:]
    # A merge can make the next one cheaper, but cuts nest only if no level falls.
    highest_so_far = np.maximum.accumulate(log_odds)
    chances = 0.5 + 0.5 * np.tanh(highest_so_far / 2)  # the logistic function, without overflow
    learnt_levels = WARD_LEVEL + (1 - 2 * WARD_LEVEL) * chances
    return np.concatenate([ward_levels, learnt_levels]).astype(np.float32)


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
