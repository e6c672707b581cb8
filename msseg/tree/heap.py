"""A heap of edges by cost, in which any edge's cost can change."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, shared

CHILDREN = 8  # of each slot. They lie side by side, so a large heap misses the cache less often.
GONE = np.float32(np.inf)  # the cost of an edge that is removed, or not yet entered


class Heap(NamedTuple):
    edges: Array  # in heap order
    costs: Array  # in heap order
    slots: Array  # each edge's place in that order

    @classmethod
    def of(cls, count: int) -> "Heap":
        """All edges, at infinite cost."""
        edges = np.arange(count, dtype=np.int32)
        return cls(edges=edges, costs=np.full(count, GONE, np.float32), slots=edges.copy())


@inlined
def _place(heap: Heap, slot: int, edge: int, cost: np.float32) -> None:
    heap.edges[slot] = edge
    heap.costs[slot] = cost
    heap.slots[edge] = slot


@shared
def set_cost(heap: Heap, edge: int, cost: np.float32) -> None:
    """Move the edge up past dearer parents, or down past cheaper children."""
    slot = int(np.intp(heap.slots[edge]))
    while slot and cost < heap.costs[(slot - 1) // CHILDREN]:
        parent = (slot - 1) // CHILDREN
        _place(heap, slot, heap.edges[parent], heap.costs[parent])
        slot = parent
    while CHILDREN * slot + 1 < heap.costs.size:
        first = cheapest = CHILDREN * slot + 1
        least = heap.costs[first]
        for child in range(first + 1, min(first + CHILDREN, heap.costs.size)):
            if heap.costs[np.uint64(child)] < least:
                cheapest = child
                least = heap.costs[np.uint64(child)]
        if cost <= least:
            break
        _place(heap, slot, heap.edges[cheapest], least)
        slot = cheapest
    _place(heap, slot, edge, cost)
