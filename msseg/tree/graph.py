"""The region adjacency graph, as it shrinks.

Each edge has two ends, 2e and 2e + 1, and each region has a linked list of its ends. A hash table
finds the edge between two regions, so a merge costs as much as the smaller list is long.
"""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, shared

NONE = -1


class Graph(NamedTuple):
    region_at: Array  # for each end; NONE once its edge is gone
    next_end: Array
    first_end: Array  # for each region
    bucket: Array  # the first edge with each hash
    next_in_bucket: Array

    @classmethod
    def of(cls, regions: int, pairs: Array) -> "Graph":
        """The ends are yet to be attached."""
        sizes = pairs.size, regions, 1 << len(pairs).bit_length(), len(pairs)
        return cls(pairs.astype(np.int32).ravel(), *(np.full(n, NONE, np.int32) for n in sizes))


@inlined
def _hash(graph: Graph, first: int, second: int) -> int:
    mixed: int = (min(first, second) * 0x9E3779B1 + max(first, second)) * 0x2545F491
    return (mixed >> 20) & (graph.bucket.size - 1)


@inlined
def attach(graph: Graph, end: int, region: int) -> None:
    graph.region_at[end], graph.next_end[end] = region, graph.first_end[region]
    graph.first_end[region] = end


@inlined
def index_edge(graph: Graph, edge: int) -> None:
    place = _hash(graph, graph.region_at[2 * edge], graph.region_at[2 * edge + 1])
    graph.next_in_bucket[edge], graph.bucket[place] = graph.bucket[place], edge


@shared
def forget_edge(graph: Graph, edge: int) -> None:
    place = _hash(graph, graph.region_at[2 * edge], graph.region_at[2 * edge + 1])
    before = graph.bucket[place]
    if before == edge:
        graph.bucket[place] = graph.next_in_bucket[edge]
        return
    while graph.next_in_bucket[before] != edge:
        before = graph.next_in_bucket[before]
    graph.next_in_bucket[before] = graph.next_in_bucket[edge]


@inlined
def end_towards(graph: Graph, region: int, neighbour: int) -> int:
    """The end at `region` of the edge between the two, or NONE."""
    edge: int = graph.bucket[_hash(graph, region, neighbour)]
    while edge != NONE:
        for end in 2 * edge, 2 * edge + 1:
            if graph.region_at[end] == region and graph.region_at[end ^ 1] == neighbour:
                return end
        edge = graph.next_in_bucket[edge]
    return NONE
