"""Tidy up where searches ended. All positions are in bandwidths."""

import numpy as np
from scipy.spatial import KDTree

from msseg.arrays import Array
from msseg.settings import Solving
from msseg.solvers.climbing import KernelDensity
from msseg.solvers.step import EPANECHNIKOV
from msseg.tiling.workers import Workers

CLAIM_RADIUS = 1 - 1e-9  # open, like a window: ends exactly one bandwidth apart stay apart
# A mode may be a saddle if it has few members: under a share of all weight or under a few points,
# and in either case far fewer than the largest cluster.
FEW_OF_ALL = 0.005
FEW_POINTS = 3
FEW_OF_LARGEST = 0.05
SADDLE_DISTANCES = 3, 1.5  # from a real cluster: for so few points, and for more


def merge_modes(ends: Array, heights: Array) -> tuple[Array, Array]:
    """Highest first, each end becomes a mode and claims the free ends within one bandwidth.

    Returns the modes, and each end's mode, or -1 where the window was empty.
    """
    tree = KDTree(ends, balanced_tree=False)
    claims = np.full(len(ends), -1)
    modes: list[int] = []
    for end in np.argsort(-heights, kind="stable")[: np.count_nonzero(heights)].tolist():
        if claims[end] < 0:
            near = np.array(tree.query_ball_point(ends[end], CLAIM_RADIUS, return_sorted=False))
            claims[near[claims[near] < 0]] = len(modes)
            modes.append(end)
    return ends[modes], claims


def real_modes(
    modes: Array, labels: Array, points: Array, weights: Array, min_size: float | None
) -> Array:
    """For each mode, itself or, if it has very few members, the nearest real mode."""
    sizes = np.bincount(labels, weights, len(modes))
    few_points = FEW_POINTS * weights.min()
    few_of_all = max(FEW_OF_ALL * sizes.sum(), few_points)
    few = min_size or min(few_of_all, FEW_OF_LARGEST * sizes.max())
    is_real = sizes >= few
    targets = np.arange(len(modes))
    is_real[sizes.argmax()] = True
    strays = np.flatnonzero(~is_real)
    if len(strays) and min_size is None:
        # A small group far from all others is no saddle, but a cluster.
        members = KDTree(points[is_real[labels]], balanced_tree=False, compact_nodes=False)
        reach = np.where(sizes[strays] <= few_points, *SADDLE_DISTANCES)
        distances, _ = members.query(modes[strays])
        strays = strays[distances < reach]
    _, nearest_real = KDTree(modes[is_real]).query(modes[strays])
    targets[strays] = np.flatnonzero(is_real)[nearest_real]
    return targets


def vote(
    labels: Array,
    points: Array,
    windows: list[tuple[Array, Array]],
    modes_of_seeds: Array,
    modes: Array,
    solving: Solving,
    workers: Workers,
) -> None:
    """Give each point that windows passed over the mode that most of them ended in."""
    seeds, centres = (np.concatenate(parts) for parts in zip(*windows, strict=True))
    order = np.argsort(modes_of_seeds[seeds], kind="stable")
    starts = modes_of_seeds[seeds][order].searchsorted(np.arange(len(modes)))
    tree = KDTree(points, balanced_tree=False)
    most = np.zeros(len(points))
    for label, path in enumerate(np.split(centres[order], starts)[1:]):
        farthest = np.linalg.norm(path - modes[label], axis=1).max()
        near = np.array(tree.query_ball_point(modes[label], farthest + solving.reach), np.intp)
        if len(near):
            density = KernelDensity(path, 1, solving, len(near), workers)
            votes = density.weight_around(points[near], EPANECHNIKOV, solving.reach)
            labels[near[votes > most[near]]] = label
            most[near] = np.maximum(most[near], votes)
