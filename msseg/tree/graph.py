"""The region adjacency graph, as it shrinks.

An edge stands for the border between two regions. Edge e has the two ends 2e and 2e + 1, so an
end's edge is `end >> 1` and its other end is `end ^ 1`. Each region has a linked list of its ends.
A hash table finds the edge between two regions, so a merge costs as much as the smaller list is
long.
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
        buckets = 1 << len(pairs).bit_length()  # a power of two, so that a mask picks one
        return cls(
            region_at=pairs.astype(np.int32).ravel(),
            next_end=np.full(pairs.size, NONE, np.int32),
            first_end=np.full(regions, NONE, np.int32),
            bucket=np.full(buckets, NONE, np.int32),
            next_in_bucket=np.full(len(pairs), NONE, np.int32),
        )


@inlined
def _hash(graph: Graph, first: int, second: int) -> int:
    """Regions that lie near each other have like labels, so a merge stays in few cache lines."""
    place: int = (3 * max(first, second) + min(first, second)) & (graph.bucket.size - 1)
    return place


@inlined
def attach(graph: Graph, end: int, region: int) -> None:
    """Put an end at the head of a region's list."""
    graph.region_at[end] = region
    graph.next_end[end] = graph.first_end[region]
    graph.first_end[region] = end


@inlined
def index_edge(graph: Graph, edge: int) -> None:
    """Enter an edge in the hash table, under the regions now at its ends."""
    place = _hash(graph, graph.region_at[2 * edge], graph.region_at[2 * edge + 1])
    graph.next_in_bucket[edge] = graph.bucket[place]
    graph.bucket[place] = edge


@shared
def forget_edge(graph: Graph, edge: int) -> None:
    """Take an edge out of the hash table. Call this before either end changes its region."""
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
