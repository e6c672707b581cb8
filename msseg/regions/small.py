"""Join regions under the minimum size to their most similar neighbours.

Pairs of neighbouring pixels are taken in rising order of mode colour difference, ties by position,
and joined when either side is still small. Whether a pair is joined depends only on the pixels
within `min_size` steps of it.
"""

import numpy as np

from msseg.arrays import Array
from msseg.compiling import inlined, kernel
from msseg.regions.forest import find
from msseg.regions.labelling import Regions, merge_sets
from msseg.regions.links import LEFT, UP
from msseg.workers import Workers, strips


def absorb_small(
    regions: Regions, links: Array, colours: Array, min_size: int, workers: Workers
) -> Regions:
    """Changes the labels in place, and adds the joined pairs to `links`."""
    if min_size == 1:
        return regions
    labels, width = regions.labels, regions.labels.shape[1]
    sizes = np.zeros(regions.count + 1, np.int32)
    _count(labels.reshape(-1), sizes)
    small = sizes < min_size

    def list_pairs(strip: slice) -> Array:
        keys = np.empty(2 * labels[strip].size, np.uint64)
        return keys[: _list_pairs(labels, small, colours, strip.start, strip.stop, keys)].copy()

    keys = np.concatenate(workers.map(list_pairs, strips(labels.shape)))
    workers.sort(keys)
    parents = np.arange(regions.count + 1, dtype=np.int32)
    _join(keys, labels.reshape(-1), width, int(min_size), sizes, parents, links.reshape(-1))
    return merge_sets(regions, parents, workers)


@kernel
def _count(labels: Array, sizes: Array) -> None:
    for i in range(labels.size):
        sizes[np.uint32(labels[i])] += 1


@inlined
def _key(colours: Array, row: int, column: int, up: int) -> np.uint64:
    """The bits of the squared difference, which sort as it does, and then the pair's position."""
    square = np.float32(0)
    for band in range(colours.shape[1]):
        change = colours[row, band, column] - colours[row - up, band, column - 1 + up]
        square += change * change
    position = 2 * (row * colours.shape[2] + column) + up
    return np.uint64(np.int64(np.float32(square).view(np.int32)) << 32 | position)


@kernel
def _list_pairs(
    labels: Array, small: Array, colours: Array, top: int, bottom: int, keys: Array
) -> int:
    count = 0
    for up in range(2):
        for row in range(max(top, up), bottom):
            for column in range(1 - up, labels.shape[1]):
                here, there = labels[row, column], labels[row - up, column - 1 + up]
                if here != there and (small[here] or small[there]) and here and there:
                    keys[count] = _key(colours, row, column, up)
                    count += 1
    return count


@kernel
def _join(
    keys: Array,
    labels: Array,
    width: int,
    min_size: int,
    sizes: Array,
    parents: Array,
    links: Array,
) -> None:
    for i in range(keys.size):
        position = np.int64(keys[i]) & 0xFFFFFFFF
        pixel, up = position >> 1, position & 1
        here = find(parents, labels[pixel])
        there = find(parents, labels[pixel - (width if up else 1)])
        if here != there and min(sizes[here], sizes[there]) < min_size:
            root = parents[max(here, there)] = min(here, there)
            sizes[root] = sizes[here] + sizes[there]
            links[pixel] |= UP if up else LEFT
