"""Grow the merge tree: by mean colour while regions are many, then by the learnt cost."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.features.space import Space
from msseg.regions.forest import numbers_after
from msseg.regions.label_map import LabelMap
from msseg.tree.agglomeration import History, agglomerate
from msseg.tree.cost import WEIGHTS, Model, Sums
from msseg.tree.cues import find_cues
from msseg.tree.merge_tree import MergeTree
from msseg.tree.summing import sum_cues
from msseg.tree.survey import survey, to_pairs
from msseg.workers import Workers

FEW_REGIONS = 1500  # more than most photographs of the miniature's size have
WARD_LEVEL = 0.01  # merges by mean colour lie below this level, and all others above


@dataclass(frozen=True)
class Sapling:
    """The regions that are left for the learnt cost, numbered from 1."""

    early: Array  # (merges, 2): the merges that led to them
    members: Array  # for each, one of the original labels
    regions: LabelMap
    pairs: Array
    sums: Sums


def prepare(
    regions: LabelMap, pixels_of: Callable[[slice], Array], space: Space, workers: Workers
) -> Sapling | None:
    """None if no two regions touch."""
    found = survey(regions, pixels_of, space)
    if not len(pairs := found.pairs):
        return None
    # Islands have no edges, and so need no further thought.
    touches = np.zeros(regions.count + 1, bool)
    touches[pairs] = True
    early = np.empty((0, 2), np.int32)
    if (excess := int(touches.sum()) - FEW_REGIONS) > 0:
        ward = Model.of(np.empty((0, 0)))
        early = agglomerate(Sums.for_ward(found.region_sums), pairs, ward, excess).pairs
    numbers = numbers_after(early, regions.count)
    pairs = numbers[pairs]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    kept = np.unique(np.append(pairs, 0))
    compact = np.zeros(numbers.max() + 1, np.int32)
    compact[kept] = np.arange(len(kept))
    numbers, pairs = compact[numbers], np.sort(compact[pairs], axis=1).astype(np.int64)
    pairs = to_pairs(pairs[:, 0] << 32 | pairs[:, 1])

    members = np.zeros(len(kept), np.int32)
    members[numbers] = np.arange(len(numbers))
    few = regions.renumbered(numbers)
    cues = find_cues(found.miniature, space.name == "luv", workers)
    return Sapling(early, members, few, pairs, sum_cues(few, pairs, found, cues))


def finish(sapling: Sapling, model: Model) -> History:
    sums = Sums(*(part.copy() for part in sapling.sums))
    return agglomerate(sums, sapling.pairs, model, sapling.regions.count)


def grow_tree(
    regions: LabelMap, pixels_of: Callable[[slice], Array], space: Space, workers: Workers
) -> MergeTree:
    sapling = prepare(regions, pixels_of, space, workers)
    if sapling is None:
        return MergeTree(regions, np.empty((0, 2), np.int32), np.empty(0, np.float32))
    late = finish(sapling, Model.of(np.load(WEIGHTS)))
    merges = np.concatenate([sapling.early, sapling.members[late.pairs]])
    early_levels = np.linspace(0, WARD_LEVEL, len(sapling.early) + 1)[1:]
    chances = 0.5 + 0.5 * np.tanh(np.maximum.accumulate(late.costs) / 2)
    levels = np.concatenate([early_levels, WARD_LEVEL + (1 - 2 * WARD_LEVEL) * chances])
    return MergeTree(regions, merges, levels.astype(np.float32))
