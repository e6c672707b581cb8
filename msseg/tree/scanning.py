"""The first pass over an image and its labels: which regions touch, their sums, and a thumbnail."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.features.space import Space
from msseg.jit.compiling import kernel
from msseg.regions.label_map import LabelMap
from msseg.tree.thumbnail import Thumbnail
from msseg.workers import strips

FARTHEST = 1e4  # in hundredths of the range; keeps a wild pixel from overflowing the sums
LABEL_BITS = 32  # A pair's key is one int64, with the lower label in its upper half.


@dataclass(frozen=True)
class Scan:
    pairs: Array  # (borders, 2): adjacent labels, lower first, sorted
    region_sums: Array  # (labels, 1 + bands): the area, then the sum in each band
    thumbnail: Thumbnail


def scan_image(regions: LabelMap, pixels_of: Callable[[slice], Array], space: Space) -> Scan:
    bands = len(space.low)
    thumbnail = Thumbnail.empty(rows=regions.size[0], columns=regions.size[1], bands=bands)
    region_sums = np.zeros((regions.count + 1, 1 + bands))
    all_keys = []
    for rows, labels in regions.strips():
        pixels = pixels_of(rows)
        keys = np.empty(2 * labels.size, np.int64)
        key_count = 0
        for strip in strips(pixels.shape):
            key_count += _scan_strip(
                labels=labels[strip.start :],
                values=space.to_percent(pixels[strip]).clip(-FARTHEST, FARTHEST),
                cell_rows=thumbnail.cell_rows[rows][strip],
                cell_columns=thumbnail.cell_columns,
                cell_sums=thumbnail.sums,
                region_sums=region_sums,
                keys=keys[key_count:],
            )
        all_keys.append(_distinct(keys[:key_count]))
    pairs = _to_pairs(_distinct(np.concatenate(all_keys)))
    return Scan(pairs=pairs, region_sums=region_sums, thumbnail=thumbnail)


def distinct_pairs(pairs: Array) -> Array:
    """Each pair of two different labels once, lower first, sorted."""
    differing = pairs[pairs[:, 0] != pairs[:, 1]]
    lower, higher = np.sort(differing, axis=1).astype(np.int64).T
    return _to_pairs(_distinct(lower << LABEL_BITS | higher))


def _distinct(keys: Array) -> Array:
    """`np.unique` hashes integers, which is much slower. Sorts `keys` in place."""
    keys.sort()
    is_new = np.ones(len(keys), bool)
    is_new[1:] = keys[1:] != keys[:-1]
    return keys.compress(is_new)


def _to_pairs(keys: Array) -> Array:
    pairs = np.empty((len(keys), 2), np.int32)
    pairs[:, 0] = keys >> LABEL_BITS
    pairs[:, 1] = keys & (2**LABEL_BITS - 1)
    return pairs


@kernel
def _scan_strip(
    labels: Array,
    values: Array,
    cell_rows: Array,
    cell_columns: Array,
    cell_sums: Array,
    region_sums: Array,
    keys: Array,
) -> int:
    """`labels` starts one row above `values`. Returns how many keys of pairs it wrote."""
    count = 0
    bands, height, width = values.shape
    for row in range(height):
        left = above_left = 0
        for column in range(width):
            label = labels[row + 1, column]
            above = labels[row, column]
            if label:
                if left and left != label:
                    keys[count] = np.int64(min(label, left)) << LABEL_BITS | max(label, left)
                    count += 1
                is_repeat = above == above_left and label == left
                if above and above != label and not is_repeat:
                    keys[count] = np.int64(min(label, above)) << LABEL_BITS | max(label, above)
                    count += 1
                # Unsigned, so that numba need not test for negative indices.
                y = np.uint32(cell_rows[row])
                x = np.uint32(cell_columns[column])
                region = np.uint32(label)
                cell_sums[0, y, x] += 1
                region_sums[region, 0] += 1
                for band in range(bands):
                    cell_sums[1 + band, y, x] += values[band, row, column]
                    region_sums[region, 1 + band] += values[band, row, column]
            left = label
            above_left = above
    return count
