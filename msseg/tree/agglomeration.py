"""Join the cheapest adjacent regions again and again. All that a cost depends on is a sum."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel, shared
from msseg.tree.cost import AREA, SIGNED, Model, Sums, merge_cost
from msseg.tree.graph import NONE, Graph, attach, end_towards, forget_edge, index_edge
from msseg.tree.heap import Heap, set_cost

# A region with many neighbours has their costs revised only once it has grown by a share.
# Otherwise a sea that swallows thousands of islands would take quadratic time.
FEW_NEIGHBOURS, GROWTH = 24, 1.02
GONE = np.float32(np.inf)


class History(NamedTuple):
    pairs: Array  # (merges, 2): the region that lives on, and the one that joins it
    costs: Array


def agglomerate(sums: Sums, pairs: Array, model: Model, merges: int) -> History:
    """At most `merges` merges among the regions that `pairs` connect. `sums` is spoilt."""
    regions = len(sums.regions)
    history = History(np.empty((merges, 2), np.int32), np.empty(merges, np.float32))
    tallies = np.zeros((2, regions), np.int32), sums.regions[:, AREA].copy()
    done = _agglomerate(
        Graph.of(regions, pairs), Heap.of(len(pairs)), sums, model, *tallies, history
    )
    return History(history.pairs[:done], history.costs[:done])


@shared
def _revise(graph: Graph, heap: Heap, sums: Sums, model: Model, edge: int, step: int) -> None:
    first, second = graph.region_at[2 * edge], graph.region_at[2 * edge + 1]
    set_cost(heap, edge, merge_cost(sums, model, first, second, edge, step))


@shared
def _remove(graph: Graph, heap: Heap, degrees: Array, edge: int) -> None:
    for end in 2 * edge, 2 * edge + 1:
        degrees[graph.region_at[end]] -= 1
        graph.region_at[end] = NONE
    set_cost(heap, edge, GONE)


@kernel
def _agglomerate(
    graph: Graph,
    heap: Heap,
    sums: Sums,
    model: Model,
    tallies: Array,
    revised_areas: Array,
    history: History,
) -> int:
    degrees, ends_held = tallies[0], tallies[1]
    step = int(np.intp(0))  # not a literal, for which numba would compile `_revise` again
    for edge in range(heap.edges.size):
        for end in 2 * edge, 2 * edge + 1:
            region = graph.region_at[end]
            attach(graph, end, region)
            ends_held[region] = degrees[region] = degrees[region] + 1
        index_edge(graph, edge)
        _revise(graph, heap, sums, model, edge, step)

    while step < history.costs.size and heap.costs.size and heap.costs[0] < GONE:
        edge = int(np.intp(heap.edges[0]))
        keeper, joiner = graph.region_at[2 * edge], graph.region_at[2 * edge + 1]
        if ends_held[keeper] < ends_held[joiner]:
            keeper, joiner = joiner, keeper
        history.pairs[step, 0], history.pairs[step, 1] = keeper, joiner
        history.costs[step] = heap.costs[0]
        step += 1

        ends_held[keeper] += ends_held[joiner]
        for i in range(sums.regions.shape[1]):
            sums.regions[keeper, i] += sums.regions[joiner, i]
        for i in range(sums.rims.shape[1]):
            sums.rims[keeper, i] += sums.rims[joiner, i] - 2 * sums.edges[edge, i]
        forget_edge(graph, edge)
        _remove(graph, heap, degrees, edge)
        area = sums.regions[keeper, AREA]
        revise_all = degrees[keeper] <= FEW_NEIGHBOURS or area > GROWTH * revised_areas[keeper]

        following = graph.first_end[joiner]
        while following != NONE:
            end, edge, following = following, following >> 1, graph.next_end[following]
            if graph.region_at[end] == NONE:
                continue
            forget_edge(graph, edge)
            twin = end_towards(graph, keeper, graph.region_at[end ^ 1])
            if twin == NONE:
                attach(graph, end, keeper)
                index_edge(graph, edge)
                degrees[keeper] += 1
            else:
                for i in range(sums.edges.shape[1]):
                    is_reversed = i >= SIGNED and (twin ^ end) & 1
                    sums.edges[twin >> 1, i] += (
                        -sums.edges[edge, i] if is_reversed else sums.edges[edge, i]
                    )
                _remove(graph, heap, degrees, edge)
                edge = twin >> 1
            if not revise_all:
                _revise(graph, heap, sums, model, edge, step)

        if revise_all:
            revised_areas[keeper] = area
            following, graph.first_end[keeper] = graph.first_end[keeper], NONE
            while following != NONE:
                end, following = following, graph.next_end[following]
                if graph.region_at[end] != NONE:
                    attach(graph, end, keeper)
                    _revise(graph, heap, sums, model, end >> 1, step)
    return step
