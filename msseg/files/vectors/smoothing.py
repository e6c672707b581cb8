"""Gather the outlines of a whole image, within the memory allowed, and smooth them."""

import numpy as np

from msseg.arrays import Array
from msseg.errors import OutputError
from msseg.files.vectors.rings import complete_regions, joined, labels_of
from msseg.regions.outlines import Outlines, join_corners
from msseg.regions.simplifying import smoothed
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.workers import Streams

BYTES_PER_VERTEX = 200  # of the exact outlines
BYTES_PER_SMOOTHED_RING = 2200  # for the geometry objects that keeping the areas may need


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
