"""All of an image's outlines at once, as smoothing and drawing need them."""

import numpy as np

from msseg.arrays import Array
from msseg.errors import OutputError
from msseg.files.vectors.batches import complete_regions, labels_of
from msseg.files.vectors.rings import joined
from msseg.files.vectors.smoothing import smoothed
from msseg.regions.outlines import Outlines, join_corners
from msseg.tiling.label_map import LabelMap
from msseg.tiling.workers import Streams

BYTES_PER_VERTEX = 200  # of the exact outlines; measured while GEOS simplifies them
BYTES_PER_SMOOTHED_RING = 2200


def whole_coverage(
    regions: LabelMap, boxes: Array, workers: Streams, smooth: float | None, memory: int | None
) -> tuple[Array, Outlines]:
    """The labels and their outlines, smoothed by so many pixels and within so many bytes."""
    labels = []
    parts = []
    need = 0
    for own_labels, outlines in workers.stream(_trace, complete_regions(regions, boxes, workers)):
        labels.append(own_labels)
        parts.append(outlines)
        need += BYTES_PER_VERTEX * len(outlines.vertices)
        if smooth:
            need += BYTES_PER_SMOOTHED_RING * (len(outlines.ring_offsets) - 1)
        if memory and need > memory:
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
