"""Join the cheapest adjacent regions again and again. All that a cost depends on is a sum."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel, shared
from msseg.tree.cost import Model, merge_cost
from msseg.tree.graph import NONE, Graph, attach, end_towards, forget_edge, index_edge
from msseg.tree.heap import GONE, Heap, set_cost
from msseg.tree.summing import Sums
from msseg.tree.tables.border_sum import FIRST_SIGNED
from msseg.tree.tables.region_sum import AREA

# A region with many neighbours has their costs revised only once it has grown by a share.
# Otherwise a sea that swallows thousands of islands would take quadratic time.
FEW_NEIGHBOURS = 24
GROWTH = 1.02


class History(NamedTuple):
    pairs: Array  # (merges, 2): the region that lives on, and the one that joins it
    costs: Array


def agglomerate(sums: Sums, pairs: Array, model: Model, *, max_merges: int) -> History:
    """Merge the regions that `pairs` connect. This changes `sums`."""
    regions = len(sums.regions)
    history = History(
        pairs=np.empty((max_merges, 2), np.int32), costs=np.empty(max_merges, np.float32)
    )
    done = _agglomerate(
        graph=Graph.of(regions, pairs),
        heap=Heap.of(len(pairs)),
        sums=sums,
        model=model,
        degrees=np.zeros(regions, np.int32),
        ends_held=np.zeros(regions, np.int32),
        revised_areas=sums.regions[:, AREA].copy(),
        history=history,
    )
    return History(pairs=history.pairs[:done], costs=history.costs[:done])


@kernel
def _agglomerate(
    graph: Graph,
    heap: Heap,
    sums: Sums,
    model: Model,
    degrees: Array,  # each region's neighbours
    ends_held: Array,  # the ends that each region and its parts began with
    revised_areas: Array,  # each region's area when all its costs were last revised
    history: History,
) -> int:
    """Returns the number of merges."""
    step = int(np.intp(0))  # not a literal, for which numba would compile `_revise` again
    for edge in range(heap.edges.size):
        for end in 2 * edge, 2 * edge + 1:
            region = graph.region_at[end]
            attach(graph, end, region)
            degrees[region] += 1
            ends_held[region] += 1
        index_edge(graph, edge)
        _revise(graph, heap, sums, model, edge, step)

    while step < history.costs.size and heap.costs.size and heap.costs[0] < GONE:
        edge = int(np.intp(heap.edges[0]))
        keeper = graph.region_at[2 * edge]
        joiner = graph.region_at[2 * edge + 1]
        if ends_held[keeper] < ends_held[joiner]:  # The shorter list is the one to walk.
            keeper, joiner = joiner, keeper
        history.pairs[step, 0] = keeper
        history.pairs[step, 1] = joiner
        history.costs[step] = heap.costs[0]
        step += 1

        ends_held[keeper] += ends_held[joiner]
        _add_region(sums, keeper, joiner, edge)
        _remove(graph, heap, degrees, edge)
        area = sums.regions[keeper, AREA]
        revise_all = degrees[keeper] <= FEW_NEIGHBOURS or area > GROWTH * revised_areas[keeper]

        # Hand the joiner's edges to the keeper.
        following = graph.first_end[joiner]
        while following != NONE:
            end = following
            following = graph.next_end[end]
            if graph.region_at[end] == NONE:
                continue
            twin = end_towards(graph, keeper, graph.region_at[end ^ 1])
            if twin == NONE:
                edge = end >> 1
                forget_edge(graph, edge)
                attach(graph, end, keeper)
                index_edge(graph, edge)
                degrees[keeper] += 1
            else:  # Both touch this neighbour, and their two borders become one.
                edge = twin >> 1
                _add_border(sums.borders, twin, end)
                _remove(graph, heap, degrees, end >> 1)
            if not revise_all:
                _revise(graph, heap, sums, model, edge, step)

        if revise_all:
            revised_areas[keeper] = area
            # The list is built anew on the way, without the ends of the edges that are gone.
            following = graph.first_end[keeper]
            graph.first_end[keeper] = NONE
            while following != NONE:
                end = following
                following = graph.next_end[end]
                if graph.region_at[end] != NONE:
                    attach(graph, end, keeper)
                    _revise(graph, heap, sums, model, end >> 1, step)
    return step


@shared
def _revise(graph: Graph, heap: Heap, sums: Sums, model: Model, edge: int, step: int) -> None:
    first = graph.region_at[2 * edge]
    second = graph.region_at[2 * edge + 1]
    set_cost(heap, edge, merge_cost(sums, model, first, second, edge, step))


@shared
def _remove(graph: Graph, heap: Heap, degrees: Array, edge: int) -> None:
    forget_edge(graph, edge)
    for end in 2 * edge, 2 * edge + 1:
        degrees[graph.region_at[end]] -= 1
        graph.region_at[end] = NONE
    set_cost(heap, edge, GONE)


@inlined
def _add_region(sums: Sums, keeper: int, joiner: int, edge: int) -> None:
    for i in range(sums.regions.shape[1]):
        sums.regions[keeper, i] += sums.regions[joiner, i]
    # The border between the two was part of both rims, and now lies inside.
    for i in range(sums.rims.shape[1]):
        sums.rims[keeper, i] += sums.rims[joiner, i] - 2 * sums.borders[edge, i]


@inlined
def _add_border(borders: Array, kept_end: int, added_end: int) -> None:
    """Both ends are at the merged region. Unless both come first or second, signs are opposed."""
    is_opposed = (kept_end ^ added_end) & 1
    for i in range(borders.shape[1]):
        value = borders[added_end >> 1, i]
        borders[kept_end >> 1, i] += -value if is_opposed and i >= FIRST_SIGNED else value
