"""Merge the basins that are parts of one object."""

from collections.abc import Callable

import numpy as np

from msseg.arrays import Array
from msseg.objects.graph import Graph

MOST_ROUNDS = 16  # Each round may halve the regions, and typical objects need four.


def merge_basins(graph: Graph, judge: Callable[[Graph, Array], Array]) -> tuple[Graph, Array]:
    """The graph of the objects, and each basin's object.

    `judge` is given a graph and each basin's region in it, and returns each border's log odds of
    lying within an object. In a round, two regions merge if each is the other's best partner.
    That needs no order of merges across the scene, so blocks agree.
    """
    owners = np.arange(len(graph.peaks))
    for _ in range(MOST_ROUNDS):
        if not graph.pairs.size:
            break
        odds = judge(graph, owners)
        order = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds > 0)]
        if not order.size:
            break
        lower, higher = graph.pairs[:, order]
        ranks = np.arange(len(order))
        best = np.full(len(graph.peaks), len(order))
        np.minimum.at(best, lower, ranks)
        np.minimum.at(best, higher, ranks)
        is_mutual = (best[lower] == ranks) & (best[higher] == ranks)
        stays = np.ones(len(best), bool)
        stays[higher[is_mutual]] = False
        numbers = np.cumsum(stays) - 1
        numbers[higher[is_mutual]] = numbers[lower[is_mutual]]
        graph = graph.merged(numbers)
        owners = numbers[owners]
    return graph, owners
