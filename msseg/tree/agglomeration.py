"""Join the cheapest adjacent regions again and again. All that a cost depends on is a sum."""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel, shared
from msseg.tree.contraction import History, Upkeep, connect, contract, keeper_and_joiner
from msseg.tree.cost import Model, merge_cost
from msseg.tree.graph import Graph
from msseg.tree.heap import GONE, Heap, set_cost
from msseg.tree.summing import Sums
from msseg.tree.tables.border_sum import FIRST_SIGNED
from msseg.tree.tables.region_sum import AREA


def agglomerate(sums: Sums, pairs: Array, model: Model, *, max_merges: int) -> History:
    """Merge the regions that `pairs` connect. This changes `sums`."""
    history = History.empty(max_merges)
    done = _agglomerate(
        graph=Graph.of(len(sums.regions), pairs),
        heap=Heap.of(len(pairs)),
        upkeep=Upkeep.of(sums.regions[:, AREA], pairs),
        sums=sums,
        model=model,
        history=history,
    )
    return history.first(done)


@kernel
def _agglomerate(
    graph: Graph, heap: Heap, upkeep: Upkeep, sums: Sums, model: Model, history: History
) -> int:
    """Returns the number of merges."""
    step = int(np.intp(0))  # not a literal, for which numba would compile `_revise` again
    for edge in range(heap.edges.size):
        connect(graph, edge)
        _revise(graph, heap, sums, model, edge, step)

    while step < history.costs.size and heap.costs.size and heap.costs[0] < GONE:
        edge = int(np.intp(heap.edges[0]))
        keeper, joiner = keeper_and_joiner(graph, upkeep, edge)
        history.pairs[step, 0] = keeper
        history.pairs[step, 1] = joiner
        history.costs[step] = heap.costs[0]
        step += 1

        _add_region(sums, keeper, joiner, edge)
        area = np.float64(sums.regions[keeper, AREA])
        for i in range(contract(graph, heap, upkeep, edge, area, sums.borders, FIRST_SIGNED)):
            _revise(graph, heap, sums, model, int(np.intp(upkeep.stale[i])), step)
    return step


@shared
def _revise(graph: Graph, heap: Heap, sums: Sums, model: Model, edge: int, step: int) -> None:
    first = graph.region_at[2 * edge]
    second = graph.region_at[2 * edge + 1]
    set_cost(heap, edge, merge_cost(sums, model, first, second, edge, step))


@inlined
def _add_region(sums: Sums, keeper: int, joiner: int, edge: int) -> None:
    for i in range(sums.regions.shape[1]):
        sums.regions[keeper, i] += sums.regions[joiner, i]
    # The border between the two was part of both rims, and now lies inside.
    for i in range(sums.rims.shape[1]):
        sums.rims[keeper, i] += sums.rims[joiner, i] - 2 * sums.borders[edge, i]
