"""Take the staircase out of the outlines of a whole image, so that they remain a coverage.

GEOS simplifies a coverage by dropping the vertices that span the least area. By itself that leaves
the long steps of a shallow slope, so the steps are first cut at the middles of their sides.

Simplifying cuts into whatever bulges. Between two regions, one gains what the other loses. But a
disc of 5 pixels' radius that stands alone would lose a tenth of its area, so `with_areas` gives
back what was lost to the pixels of no region.
"""

import math

import numpy as np
import shapely

from msseg.arrays import Array, Mask
from msseg.errors import OutputError
from msseg.files.vectors.rings import complete_regions, joined, labels_of
from msseg.regions.outlines import Outlines, join_corners, without_repeats
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.workers import Streams

# A smoothing of one pixel drops the vertices that span less than this with their two neighbours.
# It is the area of a bump one pixel high and six long.
LEAST_AREA = 3
LONGEST_MOVE = 0.5  # as a share of the smoothing
BYTES_PER_VERTEX = 200  # of the exact outlines; measured while GEOS simplifies them
BYTES_PER_SMOOTHED_RING = 2200


def whole_coverage(
    regions: LabelMap, boxes: Array, workers: Streams, smooth: float | None, budget: Budget
) -> tuple[Array, Outlines]:
    """All labels and their outlines at once, smoothed by so many pixels."""
    labels = []
    parts = []
    need = 0
    for own_labels, outlines in workers.stream(_trace, complete_regions(regions, boxes, workers)):
        labels.append(own_labels)
        parts.append(outlines)
        need += BYTES_PER_VERTEX * len(outlines.vertices)
        if smooth:
            need += BYTES_PER_SMOOTHED_RING * (len(outlines.ring_offsets) - 1)
        if not budget.fits(need):
            raise OutputError(
                "smoothing and SVG hold all outlines at once, and these do not fit: "
                "raise --memory, --min-size or --hr"
            )
    if not parts:
        no_offsets = np.zeros(1, np.int64)
        return np.empty(0, np.intp), Outlines(np.empty((0, 2)), no_offsets, no_offsets)
    outlines = joined(parts)
    del parts
    if smooth:
        outlines = smoothed(outlines, regions.size, smooth)
    return np.concatenate(labels), outlines


def _trace(corners: Array) -> tuple[Array, Outlines]:
    return labels_of(corners), join_corners(corners)


def smoothed(outlines: Outlines, size: tuple[int, ...], pixels: float) -> Outlines:
    """`outlines` are all those of an image of `size`, and are to move by about `pixels`."""
    polygons = as_geometries(_without_steps(outlines, size))
    # Beyond the image's size a tolerance changes nothing, and GEOS would overflow.
    tolerance = math.sqrt(LEAST_AREA) * min(pixels, sum(size))
    simple = shapely.coverage_simplify(np.append(polygons, _corner_pins(size)), tolerance)
    _, vertices, offsets = shapely.to_ragged_array(simple[: len(polygons)])
    return Outlines(vertices, *(each.astype(np.int64) for each in offsets))


def as_geometries(outlines: Outlines) -> Array:
    vertices, *offsets = outlines
    polygons: Array = shapely.from_ragged_array(shapely.GeometryType.POLYGON, vertices, offsets)
    return polygons


def vertex_keys(outlines: Outlines, size: tuple[int, ...]) -> Array:
    """A number for each place. The vertices must lie on whole or half pixels."""
    x, y = (2 * outlines.vertices.T).astype(np.int64)
    keys: Array = y * (2 * size[1] + 1) + x
    return keys


def neighbours_in_rings(outlines: Outlines) -> tuple[Array, Array]:
    """For each vertex, the places of those before and after it. A ring's last is as its first."""
    firsts = outlines.ring_offsets[:-1]
    lasts = outlines.ring_offsets[1:] - 1
    before = np.arange(-1, len(outlines.vertices) - 1)
    after = before + 2
    before[firsts] = lasts - 1
    after[lasts] = firsts + 1
    return before, after


def find_junctions(outlines: Outlines, size: tuple[int, ...]) -> Mask:
    """Whether more than two sides meet at each vertex, or it is a corner of the image."""
    keys = vertex_keys(outlines, size)
    before, after = neighbours_in_rings(outlines)
    # On a plain border, all rings that pass a vertex have the same two neighbours there.
    order = np.argsort(keys)
    lesser = np.minimum(keys[before], keys[after])[order]
    greater = np.maximum(keys[before], keys[after])[order]
    is_new = np.diff(keys[order], prepend=-1) != 0
    differs = (lesser != np.roll(lesser, 1)) | (greater != np.roll(greater, 1))
    groups = np.cumsum(is_new)
    is_junction = np.empty(len(keys), np.bool_)
    is_junction[order] = np.bincount(groups, differs & ~is_new)[groups] > 0
    x, y = outlines.vertices.T
    is_junction |= np.isin(x, (0, size[1])) & np.isin(y, (0, size[0]))
    return is_junction


def _without_steps(outlines: Outlines, size: tuple[int, ...]) -> Outlines:
    """Replace each corner of a step by the middles of its two sides.

    A step is a side of one pixel, unless the outline turns back around it. No outline moves by
    over half a pixel, so none can cross another.
    """
    vertices = outlines.vertices
    is_free = ~find_junctions(outlines, size)
    before, after = neighbours_in_rings(outlines)
    arriving = vertices - vertices[before]
    leaving = vertices[after] - vertices
    turns_back = (np.sign(arriving) == -np.sign(leaving[after])).all(axis=1)
    turns_back &= is_free & is_free[after]
    starts_step = (np.abs(leaving).sum(axis=1) == 1) & ~turns_back
    is_cut = is_free & (starts_step | starts_step[before])

    pairs = vertices.astype(np.float64).repeat(2, axis=0)
    pairs[0::2] -= is_cut[:, None] * arriving / 2
    pairs[1::2] += is_cut[:, None] * leaving / 2
    lasts = 2 * outlines.ring_offsets[1:] - 1
    pairs[lasts] = pairs[lasts - 1]  # where the ring began
    return without_repeats(Outlines(pairs, 2 * outlines.ring_offsets, outlines.polygon_offsets))


def _corner_pins(size: tuple[int, ...]) -> Array:
    """Squares that touch the image's corners from outside, which keeps GEOS from cutting them."""
    height, width = size
    left = np.array([-1, width, -1, width])
    top = np.array([-1, -1, height, height])
    pins: Array = shapely.box(left, top, left + 1, top + 1)
    return pins


def with_areas(outlines: Outlines, areas: Array, size: tuple[int, ...], pixels: float) -> Outlines:
    """`outlines` were smoothed by `pixels`, and had these `areas` before."""
    uses = _uses(outlines, size)
    vertices = outlines.vertices
    is_free = (uses == 1) & ((vertices > 0) & (vertices < size[::-1])).all(axis=1)
    if not is_free.any():
        return outlines
    starts = outlines.ring_offsets[outlines.polygon_offsets]
    owners = np.arange(len(areas)).repeat(np.diff(starts))
    # A polygon that stands alone makes up for its own loss, and all others together for theirs.
    groups = np.where(np.bincount(owners, uses > 1) > 0, len(areas), np.arange(len(areas)))
    polygons = as_geometries(outlines)
    losses = np.bincount(groups, areas - shapely.area(polygons))

    # Moving a vertex across the line between its neighbours sweeps a triangle on that base.
    before, after = neighbours_in_rings(outlines)
    base_x, base_y = (vertices[after] - vertices[before]).T
    bases = np.hypot(base_x, base_y)
    swept = bases / 2 * is_free
    swept[outlines.ring_offsets[1:] - 1] = 0  # A ring's last vertex is its first again.
    moves = losses / np.bincount(groups[owners], swept).clip(1)
    moves = moves.clip(-LONGEST_MOVE * pixels, LONGEST_MOVE * pixels)[groups[owners]] * is_free
    outwards = np.column_stack([base_y, -base_x]) * (_turning(outlines, polygons) / bases)[:, None]
    moved = (vertices + moves[:, None] * outwards).clip(0, size[::-1])

    is_moved = np.bincount(owners, moves != 0) > 0
    candidates = as_geometries(outlines._replace(vertices=moved))
    is_moved[is_moved] = shapely.is_valid(candidates[is_moved])
    while len(clashing := _clashing(np.where(is_moved, candidates, polygons), is_moved)):
        is_moved[clashing] = False
    return outlines._replace(vertices=np.where(is_moved[owners, None], moved, vertices))


def _uses(outlines: Outlines, size: tuple[int, ...]) -> Array:
    """For each vertex, how many rings pass through it."""
    _, places = np.unique(vertex_keys(outlines, size), return_inverse=True)
    uses = np.bincount(places)
    np.subtract.at(uses, places[outlines.ring_offsets[:-1]], 1)
    return uses[places]


def _turning(outlines: Outlines, polygons: Array) -> Array:
    """For each vertex, 1 if its polygon lies to the left of its ring, and otherwise -1."""
    is_left = shapely.is_ccw(shapely.get_rings(polygons))
    is_hole = np.ones(len(is_left), np.bool_)
    is_hole[outlines.polygon_offsets[:-1]] = False
    return np.where(is_left != is_hole, 1, -1).repeat(np.diff(outlines.ring_offsets))


def _clashing(polygons: Array, is_moved: Mask) -> Array:
    """Those that have moved, and now lie where the polygons are no coverage."""
    moved = np.flatnonzero(is_moved)
    if not len(moved):
        return moved
    tree = shapely.STRtree(polygons[moved])
    near = polygons[np.unique(tree.query(polygons)[0])]
    faults = shapely.coverage_invalid_edges(near)
    clashing: Array = moved[tree.query(near[shapely.length(faults) > 0], "intersects")[1]]
    return clashing
