"""Spread the classes of marked regions over the others, across the weakest borders first."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel
from msseg.regions.forest import find
from msseg.workers import spans

# What a border's own contrast adds to its level in the tree, for each factor of e. The tree gives
# one level to the whole outline of an object, and the contrast tells where that is weakest.
CONTRAST_WEIGHT = 0.1


class Adjacency(NamedTuple):
    pairs: Array  # int32 (borders, 2): the leaves that touch
    colours: Array  # float32 (labels, bands): each leaf's mean features


def flood(seeds: Array, adjacency: Adjacency, levels: Array) -> Array:
    """`seeds` has a class for some labels, and 0 for the others. `levels` are the borders'."""
    pairs, colours = adjacency
    heights = levels.astype(np.float64)
    for piece in spans(len(pairs), 2**18):
        contrast = np.linalg.norm(colours[pairs[piece, 0]] - colours[pairs[piece, 1]], axis=1)
        heights[piece] += CONTRAST_WEIGHT * np.log1p(contrast)
    classes = seeds.astype(np.int32)
    _flood(pairs[heights.argsort(kind="stable")], np.arange(len(seeds), dtype=np.int32), classes)

    # No border leads to an island among invalid pixels, so its regions go by their colour.
    stranded = np.flatnonzero(classes == 0)[1:]
    if len(stranded):
        from scipy.spatial import KDTree

        marked = np.flatnonzero(seeds)
        classes[stranded] = seeds[marked[KDTree(colours[marked]).query(colours[stranded])[1]]]
    return classes


@kernel
def _flood(pairs: Array, parents: Array, classes: Array) -> None:
    """Kruskal's algorithm, which never joins two sets that both have a class."""
    for border in range(len(pairs)):
        first = find(parents, pairs[border, 0])
        second = find(parents, pairs[border, 1])
        if not classes[second]:
            parents[second] = first
        elif not classes[first]:
            parents[first] = second
    for label in range(classes.size):
        classes[label] = classes[find(parents, label)]
