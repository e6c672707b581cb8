"""Take the staircase out of the outlines of a whole image, so that they remain a coverage.

The outlines form a network, with one node for each place at which any of them has a vertex. A node
that is dropped leaves all its rings at once, so neighbours keep a common border.

The nodes that span the least area with their two neighbours go first (Visvalingam and Whyatt,
"Line generalisation by repeated elimination of points", 1993). A node stays if another lies in that
triangle, so no border ever crosses or touches another. By itself this leaves the long steps of a
shallow slope, so the steps are first cut at the middles of their sides.

Places are whole numbers of half pixels here, which makes every test exact.
"""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array, Mask
from msseg.jit.compiling import inlined, kernel
from msseg.regions.outlines import Outlines

# A smoothing of one pixel drops the vertices that span less than this with their two neighbours.
# It is the area of a bump one pixel high and six long.
LEAST_AREA = 3
SPAN_OF_A_PIXEL = 8  # A span is twice a triangle's area, in square half pixels.
GROWTH = 1.5  # of the greatest span that is dropped, from one round to the next
BAND_HEIGHT = 16  # half pixels
MOST_LINKS = 4  # as many sides of pixels meet at a vertex
NO_NODE = -1


class BorderNetwork(NamedTuple):
    """Nodes are in order of their band of rows, and then from left to right."""

    places: Array  # (x, y)
    links: Array  # each node's neighbours, followed by NO_NODE
    band_offsets: Array  # where each band's nodes start, and where the last one's end


def smoothed(outlines: Outlines, size: tuple[int, ...], pixels: float) -> Outlines:
    """`outlines` are all those of an image of `size`, and are to move by about `pixels`."""
    outlines = _without_steps(outlines, size)
    network, nodes = _network_of(outlines, size)
    # No triangle is larger than the image.
    least_span = SPAN_OF_A_PIXEL * LEAST_AREA * min(pixels, sum(size)) ** 2
    candidates = np.flatnonzero(~_is_junction(network, size))
    # Rounds of a growing limit do nearly what a priority queue would, in a fraction of its time.
    limit = 1.0
    while True:
        remaining = _drop_nodes(network, candidates, min(limit, least_span))
        if limit >= least_span and remaining == len(candidates):
            break
        candidates = candidates[:remaining]
        limit = GROWTH * limit + 1
    is_linked = network.links[:, 0] != NO_NODE
    simple = _with_only(outlines, is_linked[nodes])
    return simple._replace(vertices=simple.vertices / 2)


def find_junctions(outlines: Outlines, size: tuple[int, ...]) -> Mask:
    """Whether more than two sides meet at each vertex, or it is a corner of the image.

    The vertices must lie on whole or half pixels.
    """
    network, nodes = _network_of(_in_half_pixels(outlines), size)
    return _is_junction(network, size)[nodes]


def count_uses(outlines: Outlines, size: tuple[int, ...]) -> Array:
    """For each vertex, how many rings pass through it. It must lie on whole or half pixels."""
    _, nodes = _network_of(_in_half_pixels(outlines), size)
    uses = np.bincount(nodes)
    np.subtract.at(uses, nodes[outlines.ring_offsets[:-1]], 1)
    return uses[nodes]


def _in_half_pixels(outlines: Outlines) -> Outlines:
    return outlines._replace(vertices=(2 * outlines.vertices).astype(np.int32, copy=False))


def _network_of(outlines: Outlines, size: tuple[int, ...]) -> tuple[BorderNetwork, Array]:
    """Also returns each vertex's node."""
    x, y = outlines.vertices.T
    keys_per_band = (2 * size[1] + 1) * BAND_HEIGHT
    keys = (y // BAND_HEIGHT).astype(np.int64) * keys_per_band
    keys += x.astype(np.int64) * BAND_HEIGHT
    keys += y % BAND_HEIGHT
    keys, nodes = np.unique(keys, return_inverse=True)
    network = BorderNetwork(
        places=np.empty((len(keys), 2), np.int32),
        links=np.full((len(keys), MOST_LINKS), NO_NODE, np.int32),
        band_offsets=keys.searchsorted(np.arange(2 * size[0] // BAND_HEIGHT + 2) * keys_per_band),
    )
    _link_nodes(outlines.vertices, outlines.ring_offsets, nodes, network)
    return network, nodes


def _is_junction(network: BorderNetwork, size: tuple[int, ...]) -> Mask:
    x, y = network.places.T
    is_corner = ((x == 0) | (x == 2 * size[1])) & ((y == 0) | (y == 2 * size[0]))
    is_junction: Mask = is_corner | (network.links[:, 2] != NO_NODE)
    return is_junction


def _without_steps(outlines: Outlines, size: tuple[int, ...]) -> Outlines:
    """From pixels to half pixels."""
    is_junction = find_junctions(outlines, size)
    room = np.empty((2 * len(outlines.vertices), 2), np.int32)
    offsets = np.zeros_like(outlines.ring_offsets)
    _cut_steps(outlines.vertices, outlines.ring_offsets, is_junction, room, offsets)
    return Outlines(room[: offsets[-1]], offsets, outlines.polygon_offsets)


def _with_only(outlines: Outlines, is_kept: Mask) -> Outlines:
    """Each ring is closed anew, as it may lose the vertex at which it began."""
    lasts = outlines.ring_offsets[1:] - 1
    is_kept[lasts] = True
    kept = np.flatnonzero(is_kept)
    offsets = kept.searchsorted(outlines.ring_offsets)
    kept[offsets[1:] - 1] = kept[offsets[:-1]]
    return Outlines(outlines.vertices.take(kept, axis=0), offsets, outlines.polygon_offsets)


@kernel
def _link_nodes(vertices: Array, ring_offsets: Array, nodes: Array, network: BorderNetwork) -> None:
    for ring in range(len(ring_offsets) - 1):
        for vertex in range(ring_offsets[ring], ring_offsets[ring + 1] - 1):
            node = nodes[vertex]
            following = nodes[vertex + 1]
            network.places[node, 0] = vertices[vertex, 0]
            network.places[node, 1] = vertices[vertex, 1]
            if not _are_linked(network.links, node, following):
                _relink(network.links, node, NO_NODE, following)
                _relink(network.links, following, NO_NODE, node)


@inlined
def _are_linked(links: Array, node: int, other: int) -> bool:
    is_found = False
    for slot in range(MOST_LINKS):
        is_found |= links[node, slot] == other
    return is_found


@inlined
def _relink(links: Array, node: int, old: int, new: int) -> None:
    slot = 0
    while links[node, slot] != old:
        slot += 1
    links[node, slot] = new


@kernel
def _cut_steps(
    vertices: Array, ring_offsets: Array, is_junction: Mask, cut: Array, cut_offsets: Array
) -> None:
    """Replace each corner of a step by the middles of its two sides.

    No outline moves by over half a pixel, so none can cross another.
    """
    count = 0
    for ring in range(len(ring_offsets) - 1):
        first = ring_offsets[ring]
        last = ring_offsets[ring + 1] - 1  # which is the first again
        before = last - 1
        ends_step = _is_step(vertices, is_junction, last - 2, before, first, first + 1)
        for vertex in range(first, last):
            after = vertex + 1
            beyond = after + 1 if after < last else first + 1
            starts_step = _is_step(vertices, is_junction, before, vertex, after, beyond)
            is_cut = (starts_step or ends_step) and not is_junction[vertex]
            for end in (before, after) if is_cut else (vertex, vertex):
                x = vertices[vertex, 0] + vertices[end, 0]
                y = vertices[vertex, 1] + vertices[end, 1]
                if count == cut_offsets[ring] or x != cut[count - 1, 0] or y != cut[count - 1, 1]:
                    cut[count, 0] = x
                    cut[count, 1] = y
                    count += 1
            before = vertex
            ends_step = starts_step
        x = cut[cut_offsets[ring], 0]
        y = cut[cut_offsets[ring], 1]
        if x != cut[count - 1, 0] or y != cut[count - 1, 1]:
            cut[count, 0] = x
            cut[count, 1] = y
            count += 1
        cut_offsets[ring + 1] = count


@inlined
def _is_step(
    vertices: Array, is_junction: Mask, before: int, start: int, end: int, beyond: int
) -> bool:
    """A step is a side of one pixel, unless the outline turns back around it."""
    length = 0
    onward = 0  # the dot product of the sides before and after it
    for axis in range(2):
        length += abs(vertices[end, axis] - vertices[start, axis])
        arriving = vertices[start, axis] - vertices[before, axis]
        onward += arriving * (vertices[beyond, axis] - vertices[end, axis])
    return bool(length == 1 and (onward >= 0 or is_junction[start] or is_junction[end]))


@kernel
def _drop_nodes(network: BorderNetwork, candidates: Array, limit: float) -> int:
    """Drop those that span less than `limit`. The others move to the front, and are counted."""
    links = network.links
    remaining = 0
    for place in range(len(candidates)):
        node = candidates[place]
        one = links[node, 0]
        other = links[node, 1]
        span = _span(network.places, one, node, other)
        if (
            abs(span) < limit
            and not _are_linked(links, one, other)  # A ring keeps three nodes.
            and (span == 0 or _is_empty(network, one, node, other))
        ):
            _relink(links, one, node, other)
            _relink(links, other, node, one)
            links[node, 0] = NO_NODE
        else:
            candidates[remaining] = node
            remaining += 1
    return remaining


@inlined
def _span(places: Array, first: int, second: int, third: int) -> int:
    """Its sign tells to which side the way through these nodes turns."""
    x = np.int64(places[first, 0])
    y = np.int64(places[first, 1])
    return int(
        (places[second, 0] - x) * (places[third, 1] - y)
        - (places[second, 1] - y) * (places[third, 0] - x)
    )


@inlined
def _is_empty(network: BorderNetwork, first: int, second: int, third: int) -> bool:
    """Whether no further node lies in the triangle of these, or on its sides."""
    places = network.places
    left = min(places[first, 0], places[second, 0], places[third, 0])
    right = max(places[first, 0], places[second, 0], places[third, 0])
    top = min(places[first, 1], places[second, 1], places[third, 1])
    bottom = max(places[first, 1], places[second, 1], places[third, 1])
    for band in range(top // BAND_HEIGHT, bottom // BAND_HEIGHT + 1):
        stop = network.band_offsets[band + 1]
        for node in range(_first_from(places, left, network.band_offsets[band], stop), stop):
            if places[node, 0] > right:
                break
            one = _span(places, first, second, node)
            two = _span(places, second, third, node)
            three = _span(places, third, first, node)
            is_inside = min(one, two, three) >= 0 or max(one, two, three) <= 0
            is_further = node != first and node != second and node != third
            if is_inside and is_further and network.links[node, 0] != NO_NODE:
                return False
    return True


@inlined
def _first_from(places: Array, left: int, start: int, stop: int) -> int:
    """By bisection, the first of some nodes of one band whose x is at least `left`."""
    while start < stop:
        middle = (start + stop) >> 1
        is_before = places[middle, 0] < left
        start = middle + 1 if is_before else start
        stop = stop if is_before else middle
    return start
