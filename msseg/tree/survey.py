"""The first pass over an image and its labels: which regions touch, and the image in miniature.

The learnt cost looks at a miniature of fixed size, so a level means the same at any resolution.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.features.space import Space
from msseg.jit.compiling import kernel
from msseg.regions.label_map import LabelMap
from msseg.workers import strips

MINIATURE_PIXELS = 160_000
FARTHEST = 1e4  # in hundredths of the range; keeps a wild pixel from overflowing the sums


@dataclass(frozen=True)
class Survey:
    pairs: Array  # (edges, 2): adjacent labels, lower first, sorted
    region_sums: Array  # (labels, 1 + bands): the area, then the features
    miniature: Array  # (1 + bands, rows, columns): the same sums for each cell
    cell_rows: Array  # each row's and each column's place in the miniature
    cell_columns: Array


def survey(regions: LabelMap, pixels_of: Callable[[slice], Array], space: Space) -> Survey:
    shrink = max((regions.size[0] * regions.size[1] / MINIATURE_PIXELS) ** 0.5, 1)
    height, width = (max(round(side / shrink), 1) for side in regions.size)
    cell_rows, cell_columns = (
        ((np.arange(side) + 0.5) * (cells / side)).astype(np.int32)
        for side, cells in zip(regions.size, (height, width), strict=True)
    )
    miniature = np.zeros((1 + len(space.low), height, width), np.float32)
    sums, keys = np.zeros((regions.count + 1, len(miniature))), []
    for rows, labels in regions.strips():
        pixels = pixels_of(rows)
        found, count = np.empty(2 * labels.size, np.int64), 0
        for strip in strips(pixels.shape):
            features = space.to_percent(pixels[strip]).clip(-FARTHEST, FARTHEST)
            cells = cell_rows[rows][strip], cell_columns
            count += _add(labels[strip.start :], features, *cells, miniature, sums, found[count:])
        keys.append(sorted_set(found[:count]))
    return Survey(to_pairs(np.concatenate(keys)), sums, miniature, cell_rows, cell_columns)


def sorted_set(keys: Array) -> Array:
    """`np.unique` hashes integers, which is much slower. Spoils `keys`."""
    keys.sort()
    return keys.compress(np.append(True, keys[1:] != keys[:-1])[: len(keys)])


def to_pairs(keys: Array) -> Array:
    keys = sorted_set(keys)
    pairs = np.empty((len(keys), 2), np.int32)
    pairs[:, 0], pairs[:, 1] = keys >> 32, keys & 0xFFFFFFFF
    return pairs


@kernel
def _add(
    labels: Array,
    features: Array,
    cell_rows: Array,
    cell_columns: Array,
    miniature: Array,
    sums: Array,
    keys: Array,
) -> int:
    count = 0
    for row in range(features.shape[1]):
        left = last_above = 0
        for column in range(features.shape[2]):
            label, above = labels[row + 1, column], labels[row, column]
            if label:
                if left and left != label:
                    keys[count] = np.int64(min(label, left)) << 32 | max(label, left)
                    count += 1
                if above and above != label and (above != last_above or label != left):
                    keys[count] = np.int64(min(label, above)) << 32 | max(label, above)
                    count += 1
                y, x, region = (
                    np.uint32(cell_rows[row]),
                    np.uint32(cell_columns[column]),
                    np.uint32(label),
                )
                miniature[0, y, x] += 1
                sums[region, 0] += 1
                for band in range(features.shape[0]):
                    miniature[1 + band, y, x] += features[band, row, column]
                    sums[region, 1 + band] += features[band, row, column]
            left, last_above = label, above
    return count
