"""Merge the cheapest neighbours again and again. What a merge costs is a parameter.

This is greedy agglomerative clustering on the region graph, as in Beaulieu and Goldberg, "Hierarchy
in picture segmentation: a stepwise optimization approach", IEEE TPAMI 11(2), 1989.

An edge stands for the border between two regions. Edge e has the two ends 2e and 2e + 1, so an
end's edge is `end >> 1` and its other end is `end ^ 1`. Each region has a linked list of its ends.
A hash table finds the edge between two regions, so a merge costs as much as the smaller list is
long. A heap keeps the edges in order of cost.
"""

from typing import NamedTuple, Protocol

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.jit.compiling import inlined, kernel, shared
from msseg.tiling.forest import numbers_after
from msseg.tiling.label_map import LabelMap

# A region with many neighbours has their costs revised only once it has grown by a share.
# Otherwise a sea that swallows thousands of islands would take quadratic time.
FEW_NEIGHBOURS = 24
GROWTH = 1.02
NONE = -1
CHILDREN = 8  # of each slot. They lie side by side, so a large heap misses the cache less often.
GONE = np.float32(np.inf)  # the cost of an edge that is removed, or not yet entered


class Criterion(Protocol):
    """What merges cost. It is a NamedTuple of arrays of sums, with compiled methods."""

    @property
    def borders(self) -> Array:
        """float32, with a row of sums for each edge. They add up when two borders become one."""

    @property
    def first_signed(self) -> int:
        """From this column on, those sums run from an edge's first end to its second."""

    @property
    def is_rechecked(self) -> bool:
        """Whether the cheapest cost, which may lag behind its regions, is found again first."""

    def cost(self, first: int, second: int, edge: int, step: int) -> np.float32:
        """Of merging two regions across their edge, after `step` merges."""

    def absorb(self, keeper: int, joiner: int, edge: int) -> float:
        """Make the sums of `keeper` those of both regions, and return their area."""


class History(NamedTuple):
    pairs: Array  # (merges, 2): the region that lives on, and the one that joins it
    costs: Array

    @classmethod
    def empty(cls, merges: int) -> "History":
        return cls(pairs=np.empty((merges, 2), np.int32), costs=np.empty(merges, np.float32))

    def first(self, merges: int) -> "History":
        return History(pairs=self.pairs[:merges], costs=self.costs[:merges])


def agglomerate(
    pairs: Array, areas: Array, criterion: Criterion, most: int, limit: np.float32 = GONE
) -> History:
    """Make at `most` so many merges, while they cost under `limit`. The criterion is used up."""
    history = History.empty(max(most, 0))
    done = _agglomerate(
        edges=Edges.of(len(areas), pairs),
        heap=Heap.of(len(pairs)),
        staleness=Staleness.of(areas, pairs),
        criterion=criterion,
        limit=limit,
        history=history,
    )
    return history.first(done)


def with_count(leaves: LabelMap, merges: Array, count: int) -> LabelMap:
    """The regions after as many of the merges as leave exactly `count`."""
    if count > leaves.count:
        raise InputError(
            f"cannot make {count:,} regions, as mean shift finds only "
            f"{leaves.count:,}: lower --hr or --min-size"
        )
    if count < leaves.count - len(merges):
        raise InputError(
            f"cannot make as few as {count:,} connected regions, as the valid "
            f"pixels form {leaves.count - len(merges):,} islands"
        )
    return leaves.renumbered(numbers_after(merges[: leaves.count - count], leaves.count))


class Edges(NamedTuple):
    """Those that are left, as the regions merge."""

    region_at: Array  # for each end; NONE once its edge is gone
    next_end: Array
    first_end: Array  # for each region
    bucket: Array  # the first edge with each hash
    next_in_bucket: Array

    @classmethod
    def of(cls, regions: int, pairs: Array) -> "Edges":
        """The ends are yet to be attached."""
        buckets = 1 << len(pairs).bit_length()  # a power of two, so that a mask picks one
        return cls(
            region_at=pairs.astype(np.int32).ravel(),
            next_end=np.full(pairs.size, NONE, np.int32),
            first_end=np.full(regions, NONE, np.int32),
            bucket=np.full(buckets, NONE, np.int32),
            next_in_bucket=np.full(len(pairs), NONE, np.int32),
        )


class Heap(NamedTuple):
    edges: Array  # in heap order
    costs: Array  # in heap order
    slots: Array  # each edge's place in that order

    @classmethod
    def of(cls, count: int) -> "Heap":
        """All edges, at infinite cost."""
        edges = np.arange(count, dtype=np.int32)
        return cls(edges=edges, costs=np.full(count, GONE, np.float32), slots=edges.copy())


class Staleness(NamedTuple):
    """What decides which costs are revised, and which of two regions lives on."""

    degrees: Array  # each region's neighbours
    ends_held: Array  # the ends that each region and its parts began with
    revised_areas: Array  # each region's area when all its costs were last revised
    stale: Array  # begins with the edges whose costs the last merge left to be revised

    @classmethod
    def of(cls, areas: Array, pairs: Array) -> "Staleness":
        degrees = np.bincount(pairs.ravel(), minlength=len(areas)).astype(np.int32)
        return cls(
            degrees=degrees,
            ends_held=degrees.copy(),
            revised_areas=areas.astype(np.float64),
            stale=np.empty(len(pairs), np.int32),
        )


@kernel
def _agglomerate(
    edges: Edges,
    heap: Heap,
    staleness: Staleness,
    criterion: Criterion,
    limit: np.float32,
    history: History,
) -> int:
    """Returns the number of merges."""
    step = int(np.intp(0))  # not a literal, for which numba would compile `_cost` again
    for edge in range(heap.edges.size):
        _connect(edges, edge)
        _set_cost(heap, edge, _cost(edges, criterion, edge, step))

    while step < history.costs.size and heap.costs.size and heap.costs[0] < limit:
        edge = int(np.intp(heap.edges[0]))
        if criterion.is_rechecked:
            cost = _cost(edges, criterion, edge, step)
            if cost - heap.costs[0] > (GROWTH - 1) * abs(cost):
                _set_cost(heap, edge, cost)
                continue
        keeper, joiner = _keeper_and_joiner(edges, staleness, edge)
        history.pairs[step, 0] = keeper
        history.pairs[step, 1] = joiner
        history.costs[step] = heap.costs[0]
        step += 1

        area = criterion.absorb(keeper, joiner, edge)
        count = _contract(
            edges, heap, staleness, edge, area, criterion.borders, criterion.first_signed
        )
        for i in range(count):
            stale = int(np.intp(staleness.stale[i]))
            _set_cost(heap, stale, _cost(edges, criterion, stale, step))
    return step


@shared
def _cost(edges: Edges, criterion: Criterion, edge: int, step: int) -> np.float32:
    return criterion.cost(edges.region_at[2 * edge], edges.region_at[2 * edge + 1], edge, step)


@inlined
def _connect(edges: Edges, edge: int) -> None:
    """Enter one of the edges that are there at the start."""
    for end in 2 * edge, 2 * edge + 1:
        _attach(edges, end, edges.region_at[end])
    _index_edge(edges, edge)


@inlined
def _keeper_and_joiner(edges: Edges, staleness: Staleness, edge: int) -> tuple[int, int]:
    """The joiner has the shorter list, which is the one to walk."""
    first = edges.region_at[2 * edge]
    second = edges.region_at[2 * edge + 1]
    if staleness.ends_held[first] < staleness.ends_held[second]:
        return second, first
    return first, second


@shared
def _contract(
    edges: Edges,
    heap: Heap,
    staleness: Staleness,
    edge: int,
    area: float,  # of the two regions together
    borders: Array,  # a row of sums for each edge
    first_signed: int,  # From this column on, sums run from an edge's first end to its second.
) -> int:
    """Hand the joiner's edges to the keeper. Returns how many edges are stale."""
    keeper, joiner = _keeper_and_joiner(edges, staleness, edge)
    staleness.ends_held[keeper] += staleness.ends_held[joiner]
    _remove(edges, heap, staleness.degrees, edge)
    has_grown = area > GROWTH * staleness.revised_areas[keeper]
    revise_all = staleness.degrees[keeper] <= FEW_NEIGHBOURS or has_grown

    count = 0
    following = edges.first_end[joiner]
    while following != NONE:
        end = following
        following = edges.next_end[end]
        if edges.region_at[end] == NONE:
            continue
        twin = _end_towards(edges, keeper, edges.region_at[end ^ 1])
        if twin == NONE:
            staleness.stale[count] = end >> 1
            _forget_edge(edges, end >> 1)
            _attach(edges, end, keeper)
            _index_edge(edges, end >> 1)
            staleness.degrees[keeper] += 1
        else:  # Both touch this neighbour, and their two borders become one.
            staleness.stale[count] = twin >> 1
            _add_border(borders, twin, end, first_signed)
            _remove(edges, heap, staleness.degrees, end >> 1)
        count += 1
    if not revise_all:
        return count
    staleness.revised_areas[keeper] = area
    return _list_edges(edges, keeper, staleness.stale)


@inlined
def _list_edges(edges: Edges, region: int, listed: Array) -> int:
    """The region's list is built anew on the way, without the ends of the edges that are gone."""
    count = 0
    following = edges.first_end[region]
    edges.first_end[region] = NONE
    while following != NONE:
        end = following
        following = edges.next_end[end]
        if edges.region_at[end] != NONE:
            _attach(edges, end, region)
            listed[count] = end >> 1
            count += 1
    return count


@shared
def _remove(edges: Edges, heap: Heap, degrees: Array, edge: int) -> None:
    _forget_edge(edges, edge)
    for end in 2 * edge, 2 * edge + 1:
        degrees[edges.region_at[end]] -= 1
        edges.region_at[end] = NONE
    _set_cost(heap, edge, GONE)


@inlined
def _add_border(borders: Array, kept_end: int, added_end: int, first_signed: int) -> None:
    """Both ends are at the merged region. Unless both come first or second, signs are opposed."""
    is_opposed = (kept_end ^ added_end) & 1
    for i in range(borders.shape[1]):
        value = borders[added_end >> 1, i]
        borders[kept_end >> 1, i] += -value if is_opposed and i >= first_signed else value


@inlined
def _hash(edges: Edges, first: int, second: int) -> int:
    """Regions that lie near each other have like labels, so a merge stays in few cache lines."""
    place: int = (3 * max(first, second) + min(first, second)) & (edges.bucket.size - 1)
    return place


@inlined
def _attach(edges: Edges, end: int, region: int) -> None:
    """Put an end at the head of a region's list."""
    edges.region_at[end] = region
    edges.next_end[end] = edges.first_end[region]
    edges.first_end[region] = end


@inlined
def _index_edge(edges: Edges, edge: int) -> None:
    """Enter an edge in the hash table, under the regions now at its ends."""
    place = _hash(edges, edges.region_at[2 * edge], edges.region_at[2 * edge + 1])
    edges.next_in_bucket[edge] = edges.bucket[place]
    edges.bucket[place] = edge


@shared
def _forget_edge(edges: Edges, edge: int) -> None:
    """Take an edge out of the hash table. Call this before either end changes its region."""
    place = _hash(edges, edges.region_at[2 * edge], edges.region_at[2 * edge + 1])
    before = edges.bucket[place]
    if before == edge:
        edges.bucket[place] = edges.next_in_bucket[edge]
        return
    while edges.next_in_bucket[before] != edge:
        before = edges.next_in_bucket[before]
    edges.next_in_bucket[before] = edges.next_in_bucket[edge]


@inlined
def _end_towards(edges: Edges, region: int, neighbour: int) -> int:
    """The end at `region` of the edge between the two, or NONE."""
    edge: int = edges.bucket[_hash(edges, region, neighbour)]
    while edge != NONE:
        for end in 2 * edge, 2 * edge + 1:
            if edges.region_at[end] == region and edges.region_at[end ^ 1] == neighbour:
                return end
        edge = edges.next_in_bucket[edge]
    return NONE


@inlined
def _place(heap: Heap, slot: int, edge: int, cost: np.float32) -> None:
    heap.edges[slot] = edge
    heap.costs[slot] = cost
    heap.slots[edge] = slot


@shared
def _set_cost(heap: Heap, edge: int, cost: np.float32) -> None:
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
