"""Merge neighbours, cheapest first, by the costs of `costs.py`."""

import math

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel, shared
from msseg.merging.costs import AREA, Criterion, absorb, scale_cost, superpixel_cost
from msseg.merging.partition import Partition
from msseg.tree.contraction import GROWTH, History, Upkeep, connect, contract, keeper_and_joiner
from msseg.tree.graph import Graph
from msseg.tree.heap import GONE, Heap, set_cost


def merge_by_scale(partition: Partition, shape: float, scale: float = math.inf) -> History:
    """Merge while the cost is under the square of `scale`."""
    features = partition.features
    criterion = Criterion(shape=float(shape), dimensions=float(len(partition.regions.size)))
    return merge_cheapest(
        partition, features.means, features.deviations, criterion, limit=cost_limit(scale)
    )


def cost_limit(scale: float) -> np.float32:
    return np.float32(min(float(scale) * float(scale), float(np.finfo(np.float32).max)))


def merge_cheapest(
    partition: Partition,
    means: Array,
    deviations: Array,
    criterion: Criterion,
    *,
    limit: np.float32 = GONE,
    fewest: int = 1,
) -> History:
    """Stop at a cost of `limit`, or at `fewest` regions. The features are (labels, features)."""
    areas = partition.features.area.astype(np.float64)
    faces = 1 / partition.steps  # the size of a pixel's side that faces along each axis
    outlines = (partition.features.open_sides * faces).sum(axis=1)
    spreads = areas * deviations.sum(axis=1)
    regions = np.column_stack([areas, outlines, spreads, means, areas[:, None] * deviations**2])
    pairs, sides = partition.borders
    history = History.empty(max(partition.regions.count - fewest, 0))
    done = _merge(
        graph=Graph.of(len(regions), pairs),
        heap=Heap.of(len(pairs)),
        upkeep=Upkeep.of(areas, pairs),
        regions=np.ascontiguousarray(regions),
        borders=(sides * faces).sum(axis=1, keepdims=True).astype(np.float32),
        criterion=criterion,
        limit=limit,
        history=history,
    )
    return history.first(done)


@kernel
def _merge(
    graph: Graph,
    heap: Heap,
    upkeep: Upkeep,
    regions: Array,
    borders: Array,
    criterion: Criterion,
    limit: np.float32,
    history: History,
) -> int:
    """Returns the number of merges."""
    for edge in range(heap.edges.size):
        connect(graph, edge)
        set_cost(heap, edge, _cost(graph, regions, borders, criterion, edge))

    step = 0
    while step < history.costs.size and heap.costs.size and heap.costs[0] < limit:
        edge = int(np.intp(heap.edges[0]))
        # The costs around a region with many neighbours lag behind it.
        cost = _cost(graph, regions, borders, criterion, edge)
        if cost - heap.costs[0] > (GROWTH - 1) * abs(cost):
            set_cost(heap, edge, cost)
            continue
        keeper, joiner = keeper_and_joiner(graph, upkeep, edge)
        history.pairs[step, 0] = keeper
        history.pairs[step, 1] = joiner
        history.costs[step] = heap.costs[0]
        step += 1

        absorb(regions[keeper], regions[joiner], borders[edge, 0])
        area = regions[keeper, AREA]
        for i in range(contract(graph, heap, upkeep, edge, area, borders, borders.shape[1])):
            stale = int(np.intp(upkeep.stale[i]))
            set_cost(heap, stale, _cost(graph, regions, borders, criterion, stale))
    return step


@shared
def _cost(
    graph: Graph, regions: Array, borders: Array, criterion: Criterion, edge: int
) -> np.float32:
    first = regions[graph.region_at[2 * edge]]
    second = regions[graph.region_at[2 * edge + 1]]
    if criterion.superpixel_area:
        return np.float32(superpixel_cost(first, second, borders[edge, 0], criterion))
    return np.float32(scale_cost(first, second, borders[edge, 0], criterion))
