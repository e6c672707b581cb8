"""Grow the merge tree: by mean colour while regions are many, then by the learnt cost."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.features.space import Space
from msseg.regions.forest import numbers_after
from msseg.regions.label_map import LabelMap
from msseg.tree.agglomeration import agglomerate
from msseg.tree.contraction import History
from msseg.tree.cost import WEIGHTS, Model
from msseg.tree.cues import find_cues
from msseg.tree.flooding import Adjacency
from msseg.tree.levels import merge_levels
from msseg.tree.merge_tree import MergeTree
from msseg.tree.scanning import Scan, distinct_pairs, scan_image
from msseg.tree.summing import Sums, sum_cues
from msseg.workers import Workers

FEW_REGIONS = 1500  # more than most photographs of the thumbnail's size have


@dataclass(frozen=True)
class CoarseRegions:
    """The regions that Ward's criterion leaves for the learnt cost, numbered from 1."""

    ward_merges: Array  # (merges, 2): the merges that led to them
    members: Array  # for each, one of the original labels
    regions: LabelMap
    pairs: Array  # (borders, 2): those that touch
    sums: Sums


def grow_tree(
    regions: LabelMap, pixels_of: Callable[[slice], Array], space: Space, workers: Workers
) -> MergeTree:
    """`pixels_of` gives rows of the image, which need not be in memory."""
    scan = scan_image(regions, pixels_of, space)
    means = scan.region_sums[:, 1:] / np.maximum(scan.region_sums[:, :1], 1)
    adjacency = Adjacency(scan.pairs, means.astype(np.float32), scan.region_sums[:, 0].copy())
    coarse = _coarsen_scanned(regions, scan, space, workers)
    if coarse is None:
        return MergeTree(regions, *History.empty(0), adjacency)
    learnt = merge_by_model(coarse, Model.of(np.load(WEIGHTS)))
    return MergeTree(
        regions,
        merges=np.concatenate([coarse.ward_merges, coarse.members[learnt.pairs]]),
        levels=merge_levels(len(coarse.ward_merges), learnt.costs),
        adjacency=adjacency,
    )


def coarsen(
    regions: LabelMap, pixels_of: Callable[[slice], Array], space: Space, workers: Workers
) -> CoarseRegions | None:
    """Merge down to few regions, and sum their cues. None if no two regions touch."""
    return _coarsen_scanned(regions, scan_image(regions, pixels_of, space), space, workers)


def _coarsen_scanned(
    regions: LabelMap, scan: Scan, space: Space, workers: Workers
) -> CoarseRegions | None:
    if not len(scan.pairs):
        return None
    ward_merges = _merge_by_ward(scan)
    numbers = _without_islands(numbers_after(ward_merges, regions.count), scan.pairs)
    members = np.zeros(numbers.max() + 1, np.int32)
    members[numbers] = np.arange(len(numbers))

    few = regions.renumbered(numbers)
    pairs = distinct_pairs(numbers[scan.pairs])
    cues = find_cues(scan.thumbnail, workers, is_luv=space.name == "luv")
    return CoarseRegions(
        ward_merges=ward_merges,
        members=members,
        regions=few,
        pairs=pairs,
        sums=sum_cues(few, pairs, scan.thumbnail, cues),
    )


def merge_by_model(coarse: CoarseRegions, model: Model) -> History:
    """Merge until no two regions touch. `coarse` stays as it is."""
    sums = Sums(*(part.copy() for part in coarse.sums))
    return agglomerate(sums, coarse.pairs, model, max_merges=coarse.regions.count)


def _merge_by_ward(scan: Scan) -> Array:
    """The merges that leave FEW_REGIONS, apart from the islands, which never merge."""
    has_neighbour = np.zeros(len(scan.region_sums), bool)
    has_neighbour[scan.pairs] = True
    excess = int(has_neighbour.sum()) - FEW_REGIONS
    if excess <= 0:
        return np.empty((0, 2), np.int32)
    sums = Sums.for_ward(scan.region_sums)
    return agglomerate(sums, scan.pairs, Model.ward(), max_merges=excess).pairs


def _without_islands(numbers: Array, pairs: Array) -> Array:
    """Turn each label's new number to 0 if that region touches no other, and close the gaps."""
    merged = numbers[pairs]
    touching = merged[merged[:, 0] != merged[:, 1]]
    kept = np.unique(np.append(touching, 0))
    compact = np.zeros(numbers.max() + 1, np.int32)
    compact[kept] = np.arange(len(kept))
    return compact[numbers]
