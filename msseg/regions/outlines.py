"""Trace the outlines of 4-connected regions along the borders of their pixels.

An outline is known from its corners alone: along any line of the grid, a region's first corner
is joined to its second, the third to the fourth, and so on. So each window of an image finds its
corners by itself, and nothing has to be matched across the seams.

Corners are int32 rows of (label, y, x), and lie on the vertices of the grid. Vertex (0, 0) is the
top left of the first pixel. `y` is twice the vertex's row, plus 1 if the outline goes down from
it. `x` is twice its column, plus 1 if the outline goes right. These low bits tell apart the two
corners on a vertex where a region touches itself.

Where two neighbours meet along a region's straight side, the region needs that vertex too, or
the polygons would not be a coverage. It gets two corners there, joined by a side of no length.
"""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel
from msseg.tiling.label_map import LabelMap

LABEL, Y, X = range(3)


class Outlines(NamedTuple):
    """A polygon for each region. Its first ring is the shell, and the others are holes."""

    vertices: Array  # (column, row), ring after ring; each ring ends as it starts
    ring_offsets: Array  # where each ring starts in `vertices`, and where the last one ends
    polygon_offsets: Array  # likewise, each polygon's rings


def find_corners(regions: LabelMap, window: tuple[slice, slice]) -> Array:
    """The corners on some rows and columns of vertices, in order of label."""
    rows, columns = window
    height, width = regions.size
    labels = regions.window(
        slice(max(rows.start - 1, 0), min(rows.stop, height)),
        slice(max(columns.start - 1, 0), min(columns.stop, width)),
    )
    # The pixels around those vertices, with label 0 outside the image.
    around = np.zeros((rows.stop - rows.start + 1, columns.stop - columns.start + 1), np.int32)
    top = int(rows.start == 0)
    left = int(columns.start == 0)
    around[top : top + labels.shape[0], left : left + labels.shape[1]] = labels
    room = np.empty((4 * around.size, 3), np.int32)  # pages that stay untouched cost no memory
    return by_label(room[: _find_corners(around, rows.start, columns.start, room)])


def by_label(corners: Array) -> Array:
    """Keeps the order within each label. Sorting plain numbers is far quicker than `argsort`."""
    keys = corners[:, LABEL].astype(np.int64) << 32
    keys |= np.arange(len(corners))
    keys.sort()
    return corners.take(keys & 0xFFFF_FFFF, axis=0)


def first_corners(corners: Array) -> Array:
    """Where each region starts among corners that are in order of label."""
    return np.flatnonzero(np.diff(corners[:, LABEL], prepend=np.int32(0)))


def perimeters(corners: Array) -> Array:
    """Of each region, from corners in order of label."""
    # A side's length is its far end less its near end, from which it goes down or right.
    places = corners[:, Y:]
    ends = np.where(places & 1, -(places >> 1), places >> 1).sum(axis=1, dtype=np.int64)
    lengths: Array = np.add.reduceat(ends, first_corners(corners))
    return lengths


def join_corners(corners: Array) -> Outlines:
    """From all corners of some regions, their outlines in order of label.

    Each ring starts at its first corner in raster order, and holes follow in that order.
    """
    corners = corners.take(_order_along_rows(corners), axis=0)
    most_rings = len(corners) // 4
    path = np.empty(len(corners) + most_rings, np.int64)
    ring_offsets = np.zeros(most_rings + 1, np.int64)
    is_visited = np.zeros(len(corners), np.bool_)
    ring_count = _walk_rings(_above_or_below(corners), is_visited, path, ring_offsets)
    ring_offsets = ring_offsets[: ring_count + 1]
    corners = corners.take(path[: ring_offsets[-1]], axis=0)
    shells = first_corners(corners[ring_offsets[:-1]])
    vertices = np.column_stack([corners[:, X], corners[:, Y]]) >> 1
    return without_repeats(Outlines(vertices, ring_offsets, np.append(shells, ring_count)))


def without_repeats(outlines: Outlines) -> Outlines:
    """Without the sides of no length."""
    x, y = outlines.vertices.T
    is_repeat = np.append(False, (x[1:] == x[:-1]) & (y[1:] == y[:-1]))
    is_repeat[outlines.ring_offsets[:-1]] = False
    dropped = np.flatnonzero(is_repeat).searchsorted(outlines.ring_offsets)
    vertices = outlines.vertices.compress(~is_repeat, axis=0)
    return Outlines(vertices, outlines.ring_offsets - dropped, outlines.polygon_offsets)


def with_every_vertex(outlines: Outlines, step: int = 1) -> Outlines:
    """The same outlines in steps of at most so many pixels along each axis.

    Unlike shapely's `segmentize`, this gives both users of a side the same vertices to the bit.
    """
    starts = outlines.vertices
    ends = np.roll(starts, -1, axis=0)
    last = outlines.ring_offsets[1:] - 1
    ends[last] = starts[last]  # No side starts at the end of a ring.
    counts = np.ceil(np.abs(ends - starts).max(axis=1) / step).astype(np.int64).clip(1)
    offsets = np.append(0, np.cumsum(counts))
    taken = (np.arange(offsets[-1]) - offsets[:-1].repeat(counts))[:, None]
    total = counts.repeat(counts)[:, None]
    vertices = starts.repeat(counts, axis=0) * (total - taken) + ends.repeat(counts, axis=0) * taken
    return Outlines(vertices / total, offsets[outlines.ring_offsets], outlines.polygon_offsets)


def _above_or_below(corners: Array) -> Array:
    """For each corner in order along the rows, the one at the other end of its upright side."""
    partners = np.empty(len(corners), np.int64)
    left = int(corners[:, X].min()) >> 1
    right = int(corners[:, X].max()) >> 1
    _pair_down_columns(corners, left, np.full(right - left + 1, -1, np.int64), partners)
    return partners


def _order_along_rows(corners: Array) -> Array:
    """Sorts corners that are in order of label by their row of the grid, and then along it."""
    keys = np.cumsum(np.diff(corners[:, LABEL], prepend=corners[:1, LABEL]) != 0, dtype=np.int64)
    for digits in corners[:, Y] >> 1, corners[:, X]:
        keys *= int(digits.max()) + 1
        keys += digits
    return np.argsort(keys, kind="stable")  # which is quick, as they are nearly in order


@kernel
def _pair_down_columns(corners: Array, left: int, waiting: Array, partners: Array) -> None:
    """`waiting` has, for each column of the grid, the corner that lacks a partner, or -1."""
    for place in range(len(corners)):
        # Of a region's two corners on one vertex, the upper one must come first.
        corner = place
        if place + 1 < len(corners) and _are_swapped(corners, place, place + 1):
            corner = place + 1
        elif place > 0 and _are_swapped(corners, place - 1, place):
            corner = place - 1
        column = (corners[corner, X] >> 1) - left
        above = waiting[column]
        waiting[column] = corner if above < 0 else -1
        if above >= 0:
            partners[corner] = above
            partners[above] = corner


@inlined
def _are_swapped(corners: Array, first: int, second: int) -> bool:
    """Whether they are one region's, on one vertex, and the first goes down."""
    return bool(
        corners[first, X] >> 1 == corners[second, X] >> 1
        and corners[first, Y] >> 1 == corners[second, Y] >> 1
        and corners[first, Y] > corners[second, Y]
        and corners[first, LABEL] == corners[second, LABEL]
    )


@kernel
def _find_corners(around: Array, top: int, left: int, corners: Array) -> int:
    """Look at the four pixels around each vertex. Returns the number of corners."""
    count = 0
    for row in range(around.shape[0] - 1):
        for column in range(around.shape[1] - 1):
            upper_left = around[row, column]
            upper_right = around[row, column + 1]
            lower_left = around[row + 1, column]
            lower_right = around[row + 1, column + 1]
            if upper_left == upper_right and lower_left == lower_right:
                continue
            if upper_left == lower_left and upper_right == lower_right:
                continue
            for quadrant in range(4):
                down = quadrant >> 1
                right = quadrant & 1
                own = around[row + down, column + right]
                beside = around[row + down, column + 1 - right]
                over = around[row + 1 - down, column + right]
                opposite = around[row + 1 - down, column + 1 - right]
                y = 2 * (top + row) + down
                x = 2 * (left + column) + right
                if own not in (beside, over):
                    # Two regions may turn around this pixel: its own, and one that wraps around it.
                    # A region that touches itself here only wraps, which keeps each ring simple.
                    if own != opposite:
                        count = _add_corner(own, y, x, corners, count)
                    if beside == over:
                        count = _add_corner(beside, y, x, corners, count)
                elif own != opposite and beside != over and down == right:
                    # The region passes straight by. Just one of its two pixels is on this diagonal.
                    count = _add_corner(own, y, x, corners, count)
                    count = _add_corner(own, y ^ 1, x ^ 1, corners, count)
    return count


@inlined
def _add_corner(label: int, y: int, x: int, corners: Array, count: int) -> int:
    """Label 0 has no outline. Returns the new count."""
    if label == 0:
        return count
    corners[count, LABEL] = label
    corners[count, Y] = y
    corners[count, X] = x
    return count + 1


@kernel
def _walk_rings(above_or_below: Array, is_visited: Array, path: Array, offsets: Array) -> int:
    """List the corners ring by ring, and return the number of rings.

    Corners 0 and 1 are joined by a level side, and so are 2 and 3, and so on.
    """
    length = 0
    rings = 0
    for first in range(above_or_below.size):
        if is_visited[first]:
            continue
        corner = first
        while not is_visited[corner]:
            following = above_or_below[corner]
            is_visited[corner] = True
            is_visited[following] = True
            path[length] = corner
            path[length + 1] = following
            length += 2
            corner = following ^ 1
        path[length] = first
        length += 1
        rings += 1
        offsets[rings] = length
    return rings
