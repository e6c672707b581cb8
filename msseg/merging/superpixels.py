"""Exactly N compact regions: fine mean shift regions are cut by a grid, and then merged."""

import math
from dataclasses import replace

import numpy as np

from msseg.engine.store import Store
from msseg.errors import InputError
from msseg.grid.boxes import Blocks, Size
from msseg.grid.layout import Layout
from msseg.merging.agglomeration import merge_cheapest
from msseg.merging.costs import Criterion
from msseg.merging.dicing import diced
from msseg.merging.partition import Partition
from msseg.regions.label_map import LabelMap
from msseg.settings import Settings
from msseg.tree.merge_tree import with_count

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
    is_patient = settings.max_iter != Settings.max_iter or settings.solver != "ms"
    return replace(
        settings,
        hs=settings.hs or HS * settings.narrowing,
        hr=settings.hr or (None if settings.space == "raw" else HR * settings.narrowing),
        max_iter=settings.max_iter if is_patient else STEPS,
        min_size=min(max(speck, 1), int(Settings.min_size)),
    )


def find_superpixels(leaves: Partition, count: int, store: Store) -> LabelMap:
    """`store` is that of the leaves."""
    regions = leaves.regions
    cells = Blocks.cells(regions.size)
    pixels = sum(leaves.executor.stream(lambda box: np.count_nonzero(regions.window(*box)), cells))
    _require_pixels(count, int(pixels))
    area = float(pixels / count)
    side = _side_of(area, leaves)
    parts = replace(
        leaves, regions=diced(regions, _cube(side, area, leaves), store, leaves.executor)
    )

    features = parts.features
    places = features.centroids * parts.steps * (COMPACTNESS / side)
    means = np.column_stack([features.means, places])
    criterion = Criterion(BORDER_WEIGHT, float(len(regions.size)), superpixel_area=area)
    history = merge_cheapest(parts, means, np.zeros_like(means), criterion, fewest=count)
    return with_count(parts.regions, history.pairs, count)


def _side_of(area: float, leaves: Partition) -> float:
    """Of a square or cube of this area. It is longer where the image is too thin to hold one."""
    extents = sorted(leaves.steps * leaves.regions.size)
    sides = [
        (area / math.prod(extents[:thin])) ** (1 / (len(extents) - thin))
        for thin in range(len(extents))
    ]
    return float(max(sides))


def _cube(side: float, area: float, leaves: Partition) -> Size:
    """In pixels. It is no larger than a superpixel, so there are at least as many parts."""
    cube = np.clip(np.rint(side / CUBES_PER_SIDE / leaves.steps), 1, leaves.regions.size)
    while cube.prod() > area:
        cube[cube.argmax()] -= 1
    return tuple(cube.astype(int).tolist())


def _require_pixels(count: int, pixels: int) -> None:
    if count > pixels:
        raise InputError(f"cannot make {count:,} superpixels of {pixels:,} valid pixels")
