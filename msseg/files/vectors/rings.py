"""Polygons as flat arrays, and the corners that they are made of, gathered window by window.

As geometry objects, polygons would take hundreds of bytes a ring. A region is handed on as soon as
all its corners are found, so that few are held at a time.
"""

import collections
import functools
import itertools
import math
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from msseg.arrays import Array
from msseg.regions.outlines import (
    LABEL,
    Outlines,
    by_label,
    find_corners,
    first_corners,
    perimeters,
)
from msseg.tiling.label_map import LabelMap
from msseg.tiling.workers import Streams, spans

WKB_START = struct.Struct("<BII")  # byte order, type of geometry, number of rings
LITTLE_ENDIAN = 1
POLYGON = 3
WORDS_PER_VERTEX = 4  # two doubles, in words of 32 bits
# The windows set the order of the polygons, so they must not depend on tiles, threads or memory.
WINDOW_VERTICES = 2**18  # at most 13 MB of corners, if each pixel is a region
BATCH_VALUES = 2**17  # vertices and cells of the table: some 10 MB while they are encoded


def oriented(polygons: Outlines) -> Outlines:
    """Shells run anticlockwise and holes clockwise. Each ring keeps its first vertex."""
    offsets = polygons.ring_offsets
    lengths = np.diff(offsets)
    is_shell = np.zeros(len(lengths), np.bool_)
    is_shell[polygons.polygon_offsets[:-1]] = True
    is_reversed = _is_anticlockwise(polygons) != is_shell
    order = np.arange(offsets[-1])
    mirrors = (offsets[:-1] + offsets[1:] - 1).repeat(lengths)
    np.subtract(mirrors, order, out=order, where=is_reversed.repeat(lengths))
    return polygons._replace(vertices=polygons.vertices.take(order, axis=0))


def joined(parts: Sequence[Outlines]) -> Outlines:
    def offsets(each: list[Array]) -> Array:
        return np.append(0, np.concatenate([np.diff(part) for part in each]).cumsum())

    return Outlines(
        np.concatenate([part.vertices for part in parts]),
        offsets([part.ring_offsets for part in parts]),
        offsets([part.polygon_offsets for part in parts]),
    )


def part_of(polygons: Outlines, span: slice) -> Outlines:
    rings = polygons.polygon_offsets[span.start : span.stop + 1]
    offsets = polygons.ring_offsets[rings[0] : rings[-1] + 1]
    vertices = polygons.vertices[offsets[0] : offsets[-1]]
    return Outlines(vertices, offsets - offsets[0], rings - rings[0])


def neighbours_in_rings(outlines: Outlines) -> tuple[Array, Array]:
    """For each vertex, the places of those before and after it. A ring's last is as its first."""
    firsts = outlines.ring_offsets[:-1]
    lasts = outlines.ring_offsets[1:] - 1
    before = np.arange(-1, len(outlines.vertices) - 1)
    after = before + 2
    before[firsts] = lasts - 1
    after[lasts] = firsts + 1
    return before, after


def to_wkb(polygons: Outlines) -> list[bytes]:
    """Well-known binary, in which each ring is its number of vertices and then the vertices."""
    vertices, ring_offsets, polygon_offsets = polygons
    words = np.ascontiguousarray(vertices, "<f8").view("<u4").reshape(-1)
    words = np.insert(words, WORDS_PER_VERTEX * ring_offsets[:-1], np.diff(ring_offsets))
    word_offsets = WORDS_PER_VERTEX * ring_offsets[polygon_offsets] + polygon_offsets
    ring_counts = np.diff(polygon_offsets).tolist()
    extents = itertools.pairwise(word_offsets.tolist())
    return [
        WKB_START.pack(LITTLE_ENDIAN, POLYGON, ring_count) + words.data[start:stop]
        for ring_count, (start, stop) in zip(ring_counts, extents, strict=True)
    ]


def _is_anticlockwise(polygons: Outlines) -> Array:
    """By the sign of each ring's area."""
    starts = polygons.ring_offsets[:-1]
    lengths = np.diff(polygons.ring_offsets)
    # Measured from its own start, a small ring loses no digits, and adds nothing to the next.
    x, y = (axis - axis[starts].repeat(lengths) for axis in polygons.vertices.T)
    products = x[:-1] * y[1:]
    products -= x[1:] * y[:-1]
    return np.add.reduceat(products, starts) > 0


def complete_regions(regions: LabelMap, boxes: Array, workers: Streams) -> Iterator[Array]:
    """For each window, all corners of the regions whose boxes end in it, in order of label."""
    height, width = _window_size(regions.size)
    row_spans = spans(regions.size[0] + 1, height)
    column_spans = spans(regions.size[1] + 1, width)
    windows = itertools.product(row_spans, column_spans)
    found = workers.stream(functools.partial(find_corners, regions), windows)
    waiting: dict[int, list[Array]] = collections.defaultdict(list)  # by the last window
    for window, corners in enumerate(found):
        starts = first_corners(corners)
        bottom, right = boxes[corners[starts, LABEL], 1].astype(np.int64).T
        last_windows = bottom // height * len(column_spans) + right // width
        keys = last_windows.repeat(np.diff(starts, append=len(corners)))
        for last_window, group in _groups(corners, keys):
            waiting[last_window].append(group)
        if window in waiting:
            yield by_label(np.concatenate(waiting.pop(window)))


def split_into_batches(corners: Array, table_columns: int, bends: bool) -> list[Array]:
    """Whole regions, as many at a time as are worth one job."""
    starts = first_corners(corners)
    vertices = perimeters(corners) if bends else np.diff(starts, append=len(corners))
    return np.split(corners, starts[_batch_starts(vertices, table_columns)[1:]])


def batch_spans(polygons: Outlines, table_columns: int) -> list[slice]:
    """Polygons, as many at a time as are worth one job."""
    vertices = np.diff(polygons.ring_offsets[polygons.polygon_offsets])
    starts = _batch_starts(vertices, table_columns)
    return list(itertools.starmap(slice, itertools.pairwise([*starts, len(vertices)])))


def _batch_starts(vertices: Array, table_columns: int) -> Array:
    """The first region of each batch, from each region's number of vertices."""
    batch_numbers = np.cumsum(vertices + table_columns) // BATCH_VALUES
    return np.flatnonzero(np.diff(batch_numbers, prepend=-1))


def labels_of(corners: Array) -> Array:
    labels: Array = corners[first_corners(corners), LABEL].astype(np.intp)
    return labels


def _groups(corners: Array, keys: Array) -> Iterator[tuple[int, Array]]:
    """Each key and its corners. They are copies, so that a small group keeps nothing else alive."""
    order = np.argsort(keys, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(places):
            yield int(keys[places[0]]), corners.take(places, axis=0)


def _window_size(size: tuple[int, ...]) -> tuple[int, int]:
    """Four times as wide as high, since rows are quick to read, unless the image is too thin."""
    usual_height = math.isqrt(WINDOW_VERTICES // 4)
    width = min(WINDOW_VERTICES // min(usual_height, size[0] + 1), size[1] + 1)
    return WINDOW_VERTICES // width, width
