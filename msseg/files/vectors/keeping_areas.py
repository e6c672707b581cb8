"""Give smooth outlines back the area that they lost to the pixels of no region.

Simplifying cuts into whatever bulges. Between two regions, one gains what the other loses. But a
disc of 5 pixels' radius that stands alone would lose a tenth of its area.
"""

import numpy as np
import shapely

from msseg.arrays import Array, Mask
from msseg.files.vectors.rings import neighbours_in_rings
from msseg.regions.outlines import Outlines
from msseg.regions.simplifying import count_uses

LONGEST_MOVE = 0.5  # as a share of the smoothing


def with_areas(outlines: Outlines, areas: Array, size: tuple[int, ...], pixels: float) -> Outlines:
    """`outlines` were smoothed by `pixels`, and had these `areas` before."""
    uses = count_uses(outlines, size)
    vertices = outlines.vertices
    is_free = (uses == 1) & ((vertices > 0) & (vertices < size[::-1])).all(axis=1)
    if not is_free.any():
        return outlines
    starts = outlines.ring_offsets[outlines.polygon_offsets]
    owners = np.arange(len(areas)).repeat(np.diff(starts))
    # A polygon that stands alone makes up for its own loss, and all others together for theirs.
    groups = np.where(np.bincount(owners, uses > 1) > 0, len(areas), np.arange(len(areas)))
    polygons = _as_geometries(outlines)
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
    candidates = _as_geometries(outlines._replace(vertices=moved))
    is_moved[is_moved] = shapely.is_valid(candidates[is_moved])
    while len(clashing := _clashing(np.where(is_moved, candidates, polygons), is_moved)):
        is_moved[clashing] = False
    return outlines._replace(vertices=np.where(is_moved[owners, None], moved, vertices))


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


def _as_geometries(outlines: Outlines) -> Array:
    vertices, *offsets = outlines
    polygons: Array = shapely.from_ragged_array(shapely.GeometryType.POLYGON, vertices, offsets)
    return polygons
