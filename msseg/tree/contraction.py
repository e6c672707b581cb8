"""Merge the two regions at the ends of an edge, whatever cost chose that edge."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, shared
from msseg.tree.graph import NONE, Graph, attach, end_towards, forget_edge, index_edge
from msseg.tree.heap import GONE, Heap, set_cost

# A region with many neighbours has their costs revised only once it has grown by a share.
# Otherwise a sea that swallows thousands of islands would take quadratic time.
FEW_NEIGHBOURS = 24
GROWTH = 1.02


class History(NamedTuple):
    pairs: Array  # (merges, 2): the region that lives on, and the one that joins it
    costs: Array

    @classmethod
    def empty(cls, merges: int) -> "History":
        return cls(pairs=np.empty((merges, 2), np.int32), costs=np.empty(merges, np.float32))

    def first(self, merges: int) -> "History":
        return History(pairs=self.pairs[:merges], costs=self.costs[:merges])


class Upkeep(NamedTuple):
    """What decides which costs are revised, and which of two regions lives on."""

    degrees: Array  # each region's neighbours
    ends_held: Array  # the ends that each region and its parts began with
    revised_areas: Array  # each region's area when all its costs were last revised
    stale: Array  # begins with the edges whose costs the last merge left to be revised

    @classmethod
    def of(cls, areas: Array, pairs: Array) -> "Upkeep":
        degrees = np.bincount(pairs.ravel(), minlength=len(areas)).astype(np.int32)
        return cls(
            degrees=degrees,
            ends_held=degrees.copy(),
            revised_areas=areas.astype(np.float64),
            stale=np.empty(len(pairs), np.int32),
        )


@inlined
def connect(graph: Graph, edge: int) -> None:
    """Enter one of the edges that the graph begins with."""
    for end in 2 * edge, 2 * edge + 1:
        attach(graph, end, graph.region_at[end])
    index_edge(graph, edge)


@inlined
def keeper_and_joiner(graph: Graph, upkeep: Upkeep, edge: int) -> tuple[int, int]:
    """The joiner has the shorter list, which is the one to walk."""
    first = graph.region_at[2 * edge]
    second = graph.region_at[2 * edge + 1]
    if upkeep.ends_held[first] < upkeep.ends_held[second]:
        return second, first
    return first, second


@shared
def contract(
    graph: Graph,
    heap: Heap,
    upkeep: Upkeep,
    edge: int,
    area: float,  # of the two regions together
    borders: Array,  # a row of sums for each edge
    first_signed: int,  # From this column on, sums run from an edge's first end to its second.
) -> int:
    """Hand the joiner's edges to the keeper. Returns how many edges are stale."""
    keeper, joiner = keeper_and_joiner(graph, upkeep, edge)
    upkeep.ends_held[keeper] += upkeep.ends_held[joiner]
    _remove(graph, heap, upkeep.degrees, edge)
    has_grown = area > GROWTH * upkeep.revised_areas[keeper]
    revise_all = upkeep.degrees[keeper] <= FEW_NEIGHBOURS or has_grown

    count = 0
    following = graph.first_end[joiner]
    while following != NONE:
        end = following
        following = graph.next_end[end]
        if graph.region_at[end] == NONE:
            continue
        twin = end_towards(graph, keeper, graph.region_at[end ^ 1])
        if twin == NONE:
            upkeep.stale[count] = end >> 1
            forget_edge(graph, end >> 1)
            attach(graph, end, keeper)
            index_edge(graph, end >> 1)
            upkeep.degrees[keeper] += 1
        else:  # Both touch this neighbour, and their two borders become one.
            upkeep.stale[count] = twin >> 1
            _add_border(borders, twin, end, first_signed)
            _remove(graph, heap, upkeep.degrees, end >> 1)
        count += 1
    if not revise_all:
        return count
    upkeep.revised_areas[keeper] = area
    return _list_edges(graph, keeper, upkeep.stale)


@inlined
def _list_edges(graph: Graph, region: int, edges: Array) -> int:
    """The region's list is built anew on the way, without the ends of the edges that are gone."""
    count = 0
    following = graph.first_end[region]
    graph.first_end[region] = NONE
    while following != NONE:
        end = following
        following = graph.next_end[end]
        if graph.region_at[end] != NONE:
            attach(graph, end, region)
            edges[count] = end >> 1
            count += 1
    return count


@shared
def _remove(graph: Graph, heap: Heap, degrees: Array, edge: int) -> None:
    forget_edge(graph, edge)
    for end in 2 * edge, 2 * edge + 1:
        degrees[graph.region_at[end]] -= 1
        graph.region_at[end] = NONE
    set_cost(heap, edge, GONE)


@inlined
def _add_border(borders: Array, kept_end: int, added_end: int, first_signed: int) -> None:
    """Both ends are at the merged region. Unless both come first or second, signs are opposed."""
    is_opposed = (kept_end ^ added_end) & 1
    for i in range(borders.shape[1]):
        value = borders[added_end >> 1, i]
        borders[kept_end >> 1, i] += -value if is_opposed and i >= first_signed else value
