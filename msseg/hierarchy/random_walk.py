"""Spread the classes of marked regions over the others, by a random walk.

A walker leaves a region, and crosses weak borders more readily than strong ones. The region takes
the class whose markers the walker is most likely to reach first. See Grady, "Random walks for image
segmentation", IEEE TPAMI 28(11), 2006.
"""

from typing import Any

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel
from msseg.regions.graph import RegionGraph
from msseg.tiling.forest import find
from msseg.tiling.workers import spans

# These were chosen on the training photographs of BSDS500.
LEVEL_DECAY = 8  # A border at the top of the tree is crossed e to this power times less readily.
HALVING_CONTRAST = 5  # So is one of this contrast half as readily, whatever its level.
AREA_POWER = 0.5  # A class that is marked on large regions is likely to be large itself.
MOST_WALKED = 10_000  # regions. More are first joined across their weakest borders.
LEAK = 1e-12  # The walker sometimes gives up, so that islands without a marker have a solution.
CHANCES_AT_ONCE = 2**22


def random_walk(seeds: Array, graph: RegionGraph, levels: Array) -> Array:
    """`seeds` has a class for some labels, and 0 for the others. `levels` are the borders'."""
    pairs = graph.pairs
    areas = graph.regions["area"]
    colours = graph.mean_colours.astype(np.float32)
    ease = np.exp(-LEVEL_DECAY * levels.astype(np.float64))
    for piece in spans(len(pairs), 2**18):
        contrast = np.linalg.norm(colours[pairs[piece, 0]] - colours[pairs[piece, 1]], axis=1)
        ease[piece] /= 1 + contrast / HALVING_CONTRAST
    sets = np.arange(len(seeds), dtype=np.int32)
    if (excess := np.count_nonzero(seeds[1:] == 0) - MOST_WALKED) > 0:
        _join_unmarked(pairs[(-ease).argsort(kind="stable")], seeds > 0, int(excess), sets)
    numbers, kinds = np.unique(seeds, return_inverse=True)
    priors = np.bincount(kinds, areas) ** AREA_POWER
    is_open = (sets == np.arange(len(seeds))) & (seeds == 0)
    is_open[0] = False
    if is_open.any():
        kinds[is_open] = _likeliest(sets[pairs], ease, kinds, is_open, priors)
    classes: Array = numbers[kinds[sets]].astype(np.int32)

    # No border leads to an island among invalid pixels, so its regions go by their colour.
    stranded = np.flatnonzero(classes == 0)[1:]
    if len(stranded):
        from scipy.spatial import KDTree

        marked = np.flatnonzero(seeds)
        classes[stranded] = seeds[marked[KDTree(colours[marked]).query(colours[stranded])[1]]]
    return classes


def _likeliest(pairs: Array, ease: Array, kinds: Array, is_open: Array, priors: Array) -> Array:
    """The kind that each open region takes, or 0 if its walker reaches none."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    ease = ease * (pairs[:, 0] != pairs[:, 1])
    borders: Any = sparse.coo_array((ease, pairs.T), (len(kinds),) * 2).tocsr()
    borders = (borders + borders.T)[is_open]
    laplacian = sparse.diags_array(borders.sum(axis=1) + LEAK) - borders[:, is_open]
    solver = splu(laplacian.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
    rewards = sparse.csr_array((priors[kinds] * (kinds > 0), (np.arange(len(kinds)), kinds)))
    exits = (borders @ rewards).tocsc()

    best = np.zeros(borders.shape[0])
    chosen = np.zeros(borders.shape[0], int)
    reached = np.flatnonzero(exits.sum(axis=0))
    for piece in spans(len(reached), CHANCES_AT_ONCE / len(best)):
        chances = solver.solve(exits[:, reached[piece]].toarray())
        is_better = chances.max(axis=1) > best
        chosen[is_better] = reached[piece][chances.argmax(axis=1)[is_better]]
        best = np.maximum(best, chances.max(axis=1))
    return chosen


@kernel
def _join_unmarked(pairs: Array, is_marked: Array, joins: int, parents: Array) -> None:
    """Kruskal's algorithm, which never joins two marked sets. Each label then names its root."""
    for border in range(len(pairs)):
        first = find(parents, pairs[border, 0])
        second = find(parents, pairs[border, 1])
        if joins == 0 or first == second or (is_marked[first] and is_marked[second]):
            continue
        if is_marked[second]:
            first, second = second, first
        parents[second] = first
        joins -= 1
    for label in range(parents.size):
        parents[label] = find(parents, label)
