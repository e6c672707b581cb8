"""Gather the regions' corners window by window, and hand on the regions that are complete."""

import collections
import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from msseg.arrays import Array
from msseg.regions.outlines import LABEL, by_label, find_corners, first_corners, perimeters
from msseg.tiling.label_map import LabelMap
from msseg.tiling.workers import Streams, spans

# The windows set the order of the polygons, so they must not depend on tiles, threads or memory.
WINDOW_VERTICES = 2**18  # at most 13 MB of corners, if each pixel is a region
BATCH_VALUES = 2**17  # vertices and cells of the table: some 10 MB while they are encoded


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
    return np.split(corners, starts[batch_starts(vertices, table_columns)[1:]])


def batch_starts(vertices: Array, table_columns: int) -> Array:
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
