"""Fit a tiled run into its memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msseg.api.request import Request
from msseg.engine.blocks import search_margins, usual_extent
from msseg.engine.budget import Budget, search_bytes, whole_image_bytes
from msseg.engine.executors import Threads
from msseg.engine.pieces import SPECK_MARGIN
from msseg.engine.plan import bandwidths_for, choose_search
from msseg.errors import InputError, OutputError
from msseg.files.formats import STREAMED
from msseg.files.source import Source
from msseg.files.write.outputs import MEASURED, Target
from msseg.grid.boxes import CELL_PIXELS, Size
from msseg.merging.superpixels import CUBES_PER_SIDE
from msseg.regions.borders import BYTES_PER_BORDER
from msseg.settings import Settings
from msseg.solvers.pooled import GROUP_CELLS
from msseg.solvers.pools import cell_size
from msseg.workers import Workers

# Wide tiles decode the rows of a striped file fewer times.
TILES = (1024, 8192), (1024, 4096), (1024, 2048), (1024, 1024), (512, 512), (256, 256)
LARGEST_TILE, WIDE_MARGIN = (4096, 8192), 400  # Under such margins, smaller tiles waste the most.
SMALLEST_BRICK = 32  # the side of a volume's tile
LARGEST_BRICK_VOXELS = 2**27  # so that a cluster gets several tasks
TILE_SHARE = 0.7  # the rest is for the codecs' caches, and what freed memory the heap holds on to


@dataclass(frozen=True)
class TileCost:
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


def require_streaming(source: Source, targets: list[Target], budget: Budget) -> None:
    """Only some formats are written a part at a time."""
    need = math.prod(source.size) * (16 + 4 * source.bands * source.dtype.itemsize)
    for target in targets:
        is_whole = target.is_image and not target.is_montage(source)
        if is_whole and target.format not in STREAMED and not budget.fits(need):
            raise OutputError(f"{target.name} would not fit in memory: name a .tif instead")


def room_after_regions(
    count: int, source: Source, request: Request, targets: list[Target], room: int
) -> int:
    """Of the `room` in bytes, what the sums of so many regions leave for borders and outlines."""
    axes = len(source.layout.size)
    measured = any(target.kind in (*MEASURED, "class_map") for target in targets)
    merged = any(target.cut or target.kind == "boundaries" for target in targets)
    statistics_bytes = 128 + 42 * source.bands  # its shape, its moments and its colour
    graph_bytes = 200 + 12 * source.bands  # its borders in the graph and the heap, and its sums
    # These measure every region first, and then merge or cluster them.
    by_sums = request.classes or any(cut.scale or cut.superpixels for cut in request.cuts)
    is_measured_first = any(target.kind in MEASURED and not target.cut for target in targets)
    needs = is_measured_first * statistics_bytes, bool(merged or request.markers) * graph_bytes
    need = count * (statistics_bytes + graph_bytes if by_sums else max(needs))
    what = f"{count:,} regions"
    for cut in request.cuts:
        if cut.superpixels:
            parts = min(cut.superpixels * CUBES_PER_SIDE**axes, math.prod(source.layout.size))
            need += parts * (statistics_bytes + axes * graph_bytes)
            what = f"{cut.superpixels:,} superpixels"
    if any(target.kind == "neighbours" and not target.cut for target in targets):
        need += count * (axes + 1) * BYTES_PER_BORDER
    if measured or by_sums:  # The sums of a cell or two are made apart, and then added.
        need += min(count, 2 * CELL_PIXELS) * statistics_bytes
    if need > room:
        advice = ", --min-size or --hr" * (request.task == "segment" and "regions" in what)
        raise InputError(
            f"{what} need {need / 1e9:.2g} GB more for these outputs: raise --memory{advice}"
        )
    return room - measured * count * statistics_bytes
