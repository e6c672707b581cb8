"""Take the staircase out of the outlines of a whole image, so that they remain a coverage.

GEOS simplifies a coverage by dropping the vertices that span the least area. By itself that leaves
the long steps of a shallow slope, so the steps are first cut at the middles of their sides.
"""

import math

import numpy as np
import shapely

from msseg.arrays import Array, Mask
from msseg.regions.outlines import Outlines, without_repeats

# A smoothing of one pixel drops the vertices that span less than this with their two neighbours.
# It is the area of a bump one pixel high and six long.
LEAST_AREA = 3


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
