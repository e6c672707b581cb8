"""Join specks, the smallest pieces, to their most similar neighbours.

Pairs of neighbouring pixels are taken in rising order of mode colour difference, ties by position,
and joined when either side is still a speck. Whether a pair is joined depends only on the pixels
within SPECK_SIZE steps of it, so a tile can decide it alone.
"""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, kernel
from msseg.regions.forest import find
from msseg.regions.labelling import Regions, merge_sets
from msseg.regions.links import LEFT, UP, squared_step
from msseg.workers import Workers, strips

SPECK_SIZE = 20  # pixels; regions under a larger minimum size are absorbed on the region graph


def absorb_specks(
    regions: Regions, links: Array, colours: Array, min_size: int, workers: Workers
) -> Regions:
    """Changes the labels in place, and adds the joined pairs to `links`."""
    min_size = min(min_size, SPECK_SIZE)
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
    square = squared_step(colours, row, column, up)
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
        there = labels[pixel - (width if up else 1)]
        if join_if_small(labels[pixel], there, min_size, sizes, parents):
            links[pixel] |= UP if up else LEFT


@inlined
def join_if_small(first: int, second: int, min_size: int, sizes: Array, parents: Array) -> bool:
    first, second = find(parents, first), find(parents, second)
    if first == second or min(sizes[first], sizes[second]) >= min_size:
        return False
    root = min(first, second)
    parents[max(first, second)] = root
    sizes[root] = sizes[first] + sizes[second]
    return True
