"""The regions of one frame at any cut. Cuts of one kind share the merging that they need."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.engine.store import Store
from msseg.merging.agglomeration import cost_limit, merge_by_scale
from msseg.merging.partition import Partition
from msseg.merging.superpixels import find_superpixels
from msseg.regions.forest import numbers_after
from msseg.regions.label_map import LabelMap
from msseg.settings import DEFAULT_SHAPE, Cut
from msseg.tree.contraction import History
from msseg.tree.flooding import Adjacency
from msseg.tree.levels import merge_levels
from msseg.tree.merge_tree import MergeTree


@dataclass(frozen=True)
class Hierarchy:
    leaves: Partition
    store: Store  # where the leaves are kept
    cuts: Sequence[Cut] = ()  # all that will be asked for

    def regions(self, cut: Cut | None) -> LabelMap:
        if cut is None or not self.leaves.regions.count:  # A series may have a blank frame.
            return self.leaves.regions
        if cut.superpixels:
            return find_superpixels(self.leaves, cut.superpixels, self.store)
        if cut.scale:
            return self.leaves.regions.renumbered(self._numbers_at(cut.scale))
        return self.tree.label_map(cut)

    def parents(self, cut: Cut | None) -> Array | None:
        """For each label at one of several scales, its label at the next. The last has 0."""
        if cut is None or not cut.scale or len(self._scales) == 1:
            return None
        numbers = self._numbers_at(cut.scale)
        parents = np.zeros(numbers.max() + 1, np.int32)
        if larger := [scale for scale in self._scales if scale > cut.scale]:
            parents[numbers] = self._numbers_at(min(larger))
        return parents

    @functools.cached_property
    def tree(self) -> MergeTree:
        return tree_of(self.leaves, self._shape)

    @property
    def _scales(self) -> list[float]:
        return [cut.scale for cut in self.cuts if cut.scale]

    @property
    def _shape(self) -> float:
        return next((cut.shape for cut in self.cuts if cut.shape is not None), DEFAULT_SHAPE)

    @functools.cached_property
    def _scale_history(self) -> History:
        return merge_by_scale(self.leaves, self._shape, max(self._scales))

    def _numbers_at(self, scale: float) -> Array:
        """The merges end at the first that is too dear, as they would for this scale alone."""
        merges, costs = self._scale_history
        steps = np.maximum.accumulate(costs).searchsorted(cost_limit(scale))
        return numbers_after(merges[:steps], self.leaves.regions.count)


def tree_of(leaves: Partition, shape: float = DEFAULT_SHAPE) -> MergeTree:
    """A picture's tree has the learnt cost, and a volume's has the cost of a scale."""
    if len(leaves.regions.size) == 2:
        from msseg.tree.growing import grow_tree

        pixels_of, columns = leaves.pixels_of, slice(0, leaves.regions.size[1])
        grow = functools.partial(
            grow_tree, leaves.regions, lambda rows: pixels_of((rows, columns)), leaves.space
        )
        return leaves.executor.call(grow)
    merges, costs = merge_by_scale(leaves, shape)
    features = leaves.features
    adjacency = Adjacency(leaves.borders.pairs, features.means.astype(np.float32), features.area)
    # The logarithm stands in for the log odds of the learnt cost, so that the levels rise alike.
    levels = merge_levels(
        0, np.log1p(np.maximum(costs, 0)) - np.log(leaves.features.area.mean() + 1)
    )
    return MergeTree(leaves.regions, merges, levels, adjacency)
