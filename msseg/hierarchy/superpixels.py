"""Exactly N compact regions: fine mean shift regions are cut by a grid, and then merged."""

import functools
import math
from dataclasses import replace

import numpy as np

from msseg.arrays import ALL
from msseg.errors import InputError
from msseg.hierarchy.agglomeration import agglomerate, with_count
from msseg.hierarchy.heterogeneity import Heterogeneity
from msseg.image.axes import Layout
from msseg.regions.links import VALID, label_links, sides_of
from msseg.regions.partition import Partition
from msseg.settings import DEFAULT_MIN_SIZE, Settings
from msseg.tiling.boxes import Blocks, Box, Size
from msseg.tiling.label_map import LabelMap
from msseg.tiling.stitching import Seams, Store, save_labels, stitch, stitched_labels
from msseg.tiling.workers import Workers

# These were chosen on photographs of BSDS500 train. Mean shift only has to sharpen the edges here,
# which a small window does in a few steps.
HS = 4.0
HR = 5.0
STEPS = 4
SPECKS_PER_SUPERPIXEL = 40  # A piece is a speck if this many would fit in a superpixel.
CUBES_PER_SIDE = 3  # of the grid, along a superpixel of the mean size
COMPACTNESS = 5.0  # the colour difference that weighs as much as a distance of one such side
BORDER_WEIGHT = 1.0  # the power of a region's outline over the shared border


def superpixel_settings(settings: Settings, layout: Layout, count: int) -> Settings:
    """Fill in what the user left to us."""
    pixels = math.prod(layout.size)
    _require_pixels(count, pixels)
    speck = pixels // count // SPECKS_PER_SUPERPIXEL
    return replace(
        settings,
        hs=settings.hs or HS * settings.narrowing,
        hr=settings.hr or (None if settings.space == "raw" else HR * settings.narrowing),
        max_iter=settings.max_iter or (STEPS if settings.solver == "ms" else None),
        min_size=min(max(speck, 1), DEFAULT_MIN_SIZE),
    )


def find_superpixels(leaves: Partition, count: int) -> LabelMap:
    labels = leaves.labels
    cells = Blocks.cells(labels.size)
    pixels = sum(leaves.executor.stream(lambda box: np.count_nonzero(labels.window(*box)), cells))
    _require_pixels(count, int(pixels))
    area = float(pixels / count)
    side = _side_of(area, leaves)
    parts = leaves.with_labels(_diced(leaves, _cube(side, area, leaves)))

    features = parts.features
    places = features.centroids * parts.steps * (COMPACTNESS / side)
    means = np.column_stack([features.means, places])
    criterion = Heterogeneity.of(parts, means, np.zeros_like(means), BORDER_WEIGHT)
    criterion = criterion._replace(superpixel_area=area)
    history = agglomerate(parts.graph.pairs, features.area, criterion, parts.labels.count - count)
    return with_count(parts.labels, history.pairs, count)


def _side_of(area: float, leaves: Partition) -> float:
    """Of a square or cube of this area. It is longer where the image is too thin to hold one."""
    extents = sorted(leaves.steps * leaves.labels.size)
    sides = [
        (area / math.prod(extents[:thin])) ** (1 / (len(extents) - thin))
        for thin in range(len(extents))
    ]
    return float(max(sides))


def _cube(side: float, area: float, leaves: Partition) -> Size:
    """In pixels. It is no larger than a superpixel, so there are at least as many parts."""
    cube = np.clip(np.rint(side / CUBES_PER_SIDE / leaves.steps), 1, leaves.labels.size)
    while cube.prod() > area:
        cube[cube.argmax()] -= 1
    return tuple(cube.astype(int).tolist())


def _require_pixels(count: int, pixels: int) -> None:
    if count > pixels:
        raise InputError(f"cannot make {count:,} superpixels of {pixels:,} valid pixels")


def _diced(leaves: Partition, cube: Size) -> LabelMap:
    """The connected parts of the regions in each cube of a grid."""
    size = leaves.labels.size
    # A block holds whole cubes, so no part crosses a seam.
    cells = Blocks.cells(size).block
    block = tuple(math.ceil(length / side) * side for length, side in zip(cells, cube, strict=True))
    store = Store(Blocks(size, block), leaves.store.folder, f"{leaves.store.name}-diced")
    dice = functools.partial(_dice, leaves.labels, cube, store)
    seams = list(leaves.executor.stream(dice, store.blocks))
    return stitched_labels(store, stitch(store, seams, leaves.budget))


def _dice(regions: LabelMap, cube: Size, store: Store, block: Box) -> Seams:
    labels = regions.window(*block)
    links = np.full(labels.shape, VALID, np.uint8)
    for side in sides_of(labels.shape):
        before = (ALL,) * side.axis
        is_linked = np.zeros(labels.shape, bool)
        is_linked[*before, 1:] = labels[*before, 1:] == labels[*before, :-1]
        is_linked[*before, :: cube[side.axis]] = False
        links += is_linked * np.uint8(side.flag)
    links *= labels > 0
    parts = label_links(links, Workers())
    highest_so_far = np.maximum.accumulate(parts.labels.reshape(-1))
    firsts = highest_so_far.searchsorted(np.arange(1, parts.count + 1, dtype=np.int32))
    return save_labels(store, block, block, parts.labels, firsts)
