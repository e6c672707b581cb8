"""How much memory the work takes, and how large its tiles may therefore be."""

import math
from collections.abc import Callable, Iterator

from msseg.image.source import Source
from msseg.records import Record
from msseg.regions.pieces import SPECK_MARGIN
from msseg.settings import Settings
from msseg.solvers.plan import bandwidths_for, choose_search
from msseg.solvers.pooled import GROUP_CELLS
from msseg.solvers.pools import cell_size
from msseg.stages.blocks import search_margins, usual_extent
from msseg.tiling.boxes import CELL_PIXELS, Size
from msseg.tiling.resources import Budget
from msseg.tiling.workers import Threads, Workers

# Wide tiles decode the rows of a striped file fewer times.
TILES = (1024, 8192), (1024, 4096), (1024, 2048), (1024, 1024), (512, 512), (256, 256)
LARGEST_TILE, WIDE_MARGIN = (4096, 8192), 400  # Under such margins, smaller tiles waste the most.
SMALLEST_BRICK = 32  # the side of a volume's tile
LARGEST_BRICK_VOXELS = 2**27  # so that a cluster gets several tasks
TILE_SHARE = 0.7  # the rest is for the codecs' caches, and what freed memory the heap holds on to


class TileCost(Record):
    margins: Size  # that are read around a tile
    need: Callable[[Size], int]  # the bytes for a tile of some size
    cell: Size | None = None  # of the pooled search

    @classmethod
    def of_windows(cls, size: Size, margins: Size, pixel_bytes: int) -> "TileCost":
        return cls(margins, lambda tile: pixel_bytes * math.prod(_window(tile, margins, size)))


def _window(tile: Size, margins: Size, size: Size) -> Size:
    parts = zip(tile, margins, size, strict=True)
    return tuple(min(side + 2 * margin, length) for side, margin, length in parts)


def search_cost(source: Source, settings: Settings, is_segmenting: bool) -> TileCost:
    size = source.layout.size
    bandwidths = bandwidths_for(source.layout, settings)
    search = choose_search(size, bandwidths, settings.search)
    own_margin = SPECK_MARGIN * is_segmenting
    margins = search_margins(usual_extent(bandwidths), bandwidths, search)
    if len(size) == 2:  # A volume is grouped in a pass of its own.
        margins = tuple(margin + own_margin for margin in margins)

    def need(tile: Size) -> int:
        itemsize = source.dtype.itemsize
        read = *_window(tile, margins, size), source.bands
        if len(size) == 2:
            return whole_image_bytes(read, itemsize, "ms", search)
        # A volume's margins outweigh its tile, and are gone before the grouping begins.
        own = *_window(tile, (own_margin,) * 3, size), source.bands
        searching = search_bytes(read, itemsize) + 4 * math.prod(own)
        return max(searching, whole_image_bytes(own, itemsize, "ms", search))

    return TileCost(margins, need, cell_size(bandwidths))


def choose_tile(
    source: Source, cost: TileCost, side: int | None, budget: Budget, workers: Workers
) -> tuple[Size, Threads]:
    """A tile's size, unless the user gave a `side`, and as many threads at once as fit."""
    size = source.layout.size
    margins = cost.margins
    if side:
        tiles = [(side,) * len(size)]
    elif len(size) == 3:
        tiles = list(_bricks(size, margins, cost.cell or (1, 1, 1)))
    else:
        tiles = list(_tiles(size, max(margins)))

    def need(tile: Size) -> int:
        return int(cost.need(tile) / TILE_SHARE)

    # A window of an output holds its labels, and its pixels before and after.
    window_bytes = CELL_PIXELS * (16 + 3 * source.bands * source.dtype.itemsize)
    streams = max(budget.limit // 2 // window_bytes, 1)
    for tile in tiles:
        is_roomy = side or min(tile) >= 4 * max(margins)
        if is_roomy and budget.fits(workers.count * need(tile)):
            return tile, Threads(workers, side_by_side=True, most_streams=streams)
    for tile in tiles:
        if budget.fits(need(tile)):
            return tile, Threads(workers, side_by_side=False, most_streams=streams)
    advice = "a tile with its margins is that large, so raise --memory, or lower --tile or --hs"
    raise budget.refusal(
        (*_window(tiles[-1], margins, size), source.bands), need(tiles[-1]), advice
    )


def _tiles(size: Size, margin: int) -> Iterator[Size]:
    """For a picture, from large to small."""
    for rows, columns in [LARGEST_TILE, *TILES] if margin > WIDE_MARGIN else TILES:
        # In a narrow scene, a tile is higher instead.
        yield rows * max(columns // (size[1] + 2 * margin), 1), columns


def _bricks(size: Size, margins: Size, cell: Size) -> Iterator[Size]:
    """For a volume, from large to small. The next cut is where the margins add the least."""
    counts = [1, 1, 1]
    while True:
        sides = [math.ceil(length / count) for length, count in zip(size, counts, strict=True)]
        # Two bricks both search the groups of cells along their seam. One cell more than whole
        # groups puts most seams inside a group, so that they share only one layer of them.
        brick = tuple(
            min(side + (step - side) % (GROUP_CELLS * step), length)
            for side, step, length in zip(sides, cell, size, strict=True)
        )
        if math.prod(brick) <= LARGEST_BRICK_VOXELS:
            yield brick
        long_axes = [axis for axis in range(3) if sides[axis] > SMALLEST_BRICK]
        if not long_axes:
            yield tuple(sides)
            return
        counts[max(long_axes, key=lambda axis: sides[axis] / (margins[axis] + 1))] += 1


def search_bytes(shape: tuple[int, ...], itemsize: int) -> int:
    """For the pixels that are read, their features and their pools."""
    return _padded_pixels(shape) * shape[-1] * (itemsize + 4) + math.prod(shape[:-1]) * 4


def whole_image_bytes(shape: tuple[int, ...], itemsize: int, solver: str, search: str) -> int:
    """`shape` ends with the bands."""
    bands = shape[-1]
    pixel = bands * (2 * itemsize + 8) + 24  # input, output, features and modes; the grouping
    if solver != "ms":
        points = 12 * bands + 64  # with their copy and their cells
        pixel += points if search == "exact" else points // 2  # Even texture pools in pairs.
    return _padded_pixels(shape) * pixel


def _padded_pixels(shape: tuple[int, ...]) -> int:
    return math.prod(shape[:-2]) * (shape[-2] + 32)  # Rows are padded for the vectors.
