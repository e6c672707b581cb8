"""Grow the merge tree: by mean colour while regions are many, then by the learnt cost."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from msseg.arrays import Array
from msseg.hierarchy.agglomeration import History, agglomerate
from msseg.hierarchy.learnt.cost import WEIGHTS, LearntCost, Model
from msseg.hierarchy.learnt.cues import find_cues
from msseg.hierarchy.learnt.summing import Sums, sum_cues
from msseg.hierarchy.learnt.tables import REGION_SUM
from msseg.hierarchy.learnt.thumbnail import Thumbnail, scan_image
from msseg.records import Record
from msseg.regions.graph import RegionGraph, graph_of_labels
from msseg.regions.partition import Partition
from msseg.tiling.forest import numbers_after
from msseg.tiling.label_map import LabelMap
from msseg.tiling.workers import Workers

FEW_REGIONS = 1500  # more than most photographs of the thumbnail's size have


class CoarseRegions(Record):
    """The regions that Ward's criterion leaves for the learnt cost, numbered from 1."""

    ward_merges: Array  # (merges, 2): the merges that led to them
    members: Array  # for each, one of the original labels
    regions: LabelMap
    pairs: Array  # (borders, 2): those that touch
    sums: Sums


def grow_tree(leaves: Partition, workers: Workers) -> tuple[Array, Array, RegionGraph]:
    """A picture's merges, the log odds of the last ones, and the leaves' graph."""
    graph, thumbnail = survey(leaves, workers)
    coarse = coarsen(leaves, graph, thumbnail, workers)
    if coarse is None:
        no_merges, no_costs = History.empty(0)
        return no_merges, no_costs, graph
    learnt = merge_by_model(coarse, Model.of(np.load(WEIGHTS)))
    merges = np.concatenate([coarse.ward_merges, coarse.members[learnt.pairs]])
    return merges, learnt.costs, graph


def survey(leaves: Partition, workers: Workers) -> tuple[RegionGraph, Thumbnail]:
    """The graph has each region's `area` and `colour`."""
    jobs: list[Callable[[], Any]] = [
        lambda: scan_image(leaves),
        lambda: graph_of_labels(leaves.labels, Workers(), leaves.budget, with_sides=False),
    ]
    (thumbnail, sums), graph = workers.map(lambda job: job(), jobs)
    return replace(graph, regions=sums), thumbnail


def coarsen(
    leaves: Partition, graph: RegionGraph, thumbnail: Thumbnail, workers: Workers
) -> CoarseRegions | None:
    """Merge down to few regions, and sum their cues. None if no two regions touch."""
    if not len(graph.pairs):
        return None
    ward_merges = _merge_by_ward(graph)
    numbers = _without_islands(numbers_after(ward_merges, leaves.labels.count), graph.pairs)
    members = np.zeros(numbers.max() + 1, np.int32)
    members[numbers] = np.arange(len(numbers))

    few = leaves.labels.renumbered(numbers)
    pairs = RegionGraph.of_listed(numbers[graph.pairs], {}, {}).pairs
    cues = find_cues(thumbnail, workers, is_luv=leaves.space.name == "luv")
    return CoarseRegions(
        ward_merges=ward_merges,
        members=members,
        regions=few,
        pairs=pairs,
        sums=sum_cues(few, pairs, thumbnail, cues),
    )


def merge_by_model(coarse: CoarseRegions, model: Model) -> History:
    """Merge until no two regions touch. `coarse` stays as it is."""
    sums = Sums(*(part.copy() for part in coarse.sums))
    return _merge(coarse.pairs, sums, model, coarse.regions.count)


def _merge_by_ward(graph: RegionGraph) -> Array:
    """The merges that leave FEW_REGIONS, apart from the islands, which never merge."""
    has_neighbour = np.zeros(len(graph.regions["area"]), bool)
    has_neighbour[graph.pairs] = True
    excess = int(has_neighbour.sum()) - FEW_REGIONS
    if excess <= 0:
        return np.empty((0, 2), np.int32)
    sums = Sums.for_ward(np.column_stack([graph.regions["area"], graph.regions["colour"]]))
    return _merge(graph.pairs, sums, Model.ward(), excess).pairs


def _merge(pairs: Array, sums: Sums, model: Model, most: int) -> History:
    return agglomerate(
        pairs, sums.regions[:, REGION_SUM.area], LearntCost(sums, model, sums.borders), most
    )


def _without_islands(numbers: Array, pairs: Array) -> Array:
    """Turn each label's new number to 0 if that region touches no other, and close the gaps."""
    merged = numbers[pairs]
    touching = merged[merged[:, 0] != merged[:, 1]]
    kept = np.unique(np.append(touching, 0))
    compact = np.zeros(numbers.max() + 1, np.int32)
    compact[kept] = np.arange(len(kept))
    return compact[numbers]
