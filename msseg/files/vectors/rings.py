"""Polygons as flat arrays. As geometry objects, they would take hundreds of bytes a ring."""

import itertools
import struct
from collections.abc import Sequence

import numpy as np

from msseg.arrays import Array
from msseg.regions.outlines import Outlines

WKB_START = struct.Struct("<BII")  # byte order, type of geometry, number of rings
LITTLE_ENDIAN = 1
POLYGON = 3
WORDS_PER_VERTEX = 4  # two doubles, in words of 32 bits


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
