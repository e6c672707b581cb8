"""Join specks, the smallest pieces, to their most similar neighbours.

Pairs of neighbouring pixels are taken in rising order of mode colour difference, ties by position,
and joined when either side is still a speck. Whether a pair is joined depends only on the pixels
within SPECK_SIZE steps of it, so a tile can decide it alone.
"""

import numpy as np

from msseg.arrays import Array, as_lines
from msseg.jit.compiling import inlined, kernel
from msseg.regions.links import (
    Labelling,
    Side,
    has_neighbour,
    merge_sets,
    sides_of,
    squared_step,
)
from msseg.tiling.forest import find
from msseg.tiling.workers import Workers, strips

SPECK_SIZE = 20  # pixels; regions under a larger minimum size are absorbed on the region graph
SIDES = 3  # A pair's position is its later pixel's times this, plus the number of its side.


def absorb_specks(
    regions: Labelling, links: Array, colours: Array, min_size: int, workers: Workers
) -> Labelling:
    """Changes the labels in place, and adds the joined pairs to `links`."""
    min_size = min(min_size, SPECK_SIZE)
    if min_size == 1:
        return regions
    labels = as_lines(regions.labels)
    sides = sides_of(regions.labels.shape)
    sizes = np.zeros(regions.count + 1, np.int32)
    _count(labels.reshape(-1), sizes)
    is_small = sizes < min_size
    colours = as_lines(colours, 2)

    def list_pairs(strip: slice) -> Array:
        keys = np.empty(len(sides) * labels[strip].size, np.uint64)
        count = 0
        for number, side in enumerate(sides):
            count += _list_pairs(
                labels=labels,
                is_small=is_small,
                colours=colours,
                side=side,
                number=number,
                start=strip.start,
                stop=strip.stop,
                keys=keys[count:],
            )
        return keys[:count].copy()

    keys = np.concatenate(workers.map(list_pairs, strips(labels.shape)))
    workers.sort(keys)
    parents = np.arange(regions.count + 1, dtype=np.int32)
    strides = np.array([side.lines * labels.shape[1] + side.columns for side in sides])
    _join(keys, labels.reshape(-1), strides, int(min_size), sizes, parents, links.reshape(-1))
    return merge_sets(regions, parents, workers)


@kernel
def _count(labels: Array, sizes: Array) -> None:
    for i in range(labels.size):
        sizes[np.uint32(labels[i])] += 1


@kernel
def _list_pairs(
    labels: Array,
    is_small: Array,
    colours: Array,
    side: Side,
    number: int,
    start: int,
    stop: int,
    keys: Array,
) -> int:
    """A key has the bits of the squared difference, which sort as it does, then the position."""
    count = 0
    for line in range(start, stop):
        if not has_neighbour(side, line):
            continue
        own, others = labels[line], labels[line - side.lines]
        for column in range(side.columns, labels.shape[1]):
            here = np.uint32(own[np.uint64(column)])
            there = np.uint32(others[np.uint64(column - side.columns)])
            if here != there and (is_small[here] or is_small[there]) and here and there:
                bits = np.float32(squared_step(colours, side, line, column)).view(np.int32)
                position = SIDES * (line * labels.shape[1] + column) + number
                keys[count] = np.int64(bits) << 32 | position
                count += 1
    return count


@kernel
def _join(
    keys: Array,
    labels: Array,
    strides: Array,
    min_size: int,
    sizes: Array,
    parents: Array,
    links: Array,
) -> None:
    for i in range(keys.size):
        position = np.int64(keys[i]) & 0xFFFFFFFF
        pixel = position // SIDES
        side = position - SIDES * pixel
        if join_if_small(labels[pixel], labels[pixel - strides[side]], min_size, sizes, parents):
            links[pixel] |= 1 << side  # the side's flag


@inlined
def join_if_small(first: int, second: int, min_size: int, sizes: Array, parents: Array) -> bool:
    first = find(parents, first)
    second = find(parents, second)
    if first == second or min(sizes[first], sizes[second]) >= min_size:
        return False
    root = min(first, second)
    parents[max(first, second)] = root
    sizes[root] = sizes[first] + sizes[second]
    return True
