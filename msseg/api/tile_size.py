"""Fit a tiled run into its memory."""

import math

from msseg.api.request import Request
from msseg.engine.blocks import search_margin
from msseg.engine.budget import Budget, whole_image_bytes
from msseg.engine.executors import Threads
from msseg.engine.pieces import SPECK_MARGIN
from msseg.engine.plan import choose_search
from msseg.errors import InputError, OutputError
from msseg.files.formats import TIFF
from msseg.files.source import Source
from msseg.files.write.outputs import MEASURED, Target
from msseg.grid.boxes import CELL_PIXELS
from msseg.settings import DEFAULT_HS
from msseg.solvers.bandwidths import Bandwidths
from msseg.workers import Workers

# Wide tiles decode the rows of a striped file fewer times.
TILES = (1024, 8192), (1024, 4096), (1024, 2048), (1024, 1024), (512, 512), (256, 256)
LARGEST_TILE, WIDE_MARGIN = (4096, 8192), 400  # Under such margins, smaller tiles waste the most.
TILE_SHARE = 0.7  # the rest is for the codecs' caches, and what freed memory the heap holds on to


def choose_tile(
    source: Source, request: Request, budget: Budget, workers: Workers
) -> tuple[tuple[int, int], Threads]:
    """A tile's rows and columns, and as many threads at once as there is room for."""
    settings, corner = request.settings, source.corner().pixels
    bandwidths = Bandwidths(settings.hs or DEFAULT_HS * settings.narrowing, 1, (1, 1), settings)
    search = choose_search(source.size, bandwidths, settings.search)
    margin = math.ceil(search_margin(bandwidths, search))
    margin += 0 if "filtered" in request.templates else SPECK_MARGIN

    def window(tile: tuple[int, int]) -> tuple[int, ...]:
        sides = (
            min(side + 2 * margin, whole) for side, whole in zip(tile, source.size, strict=True)
        )
        return *sides, corner.shape[2]

    def need(tile: tuple[int, int]) -> int:
        return int(whole_image_bytes(window(tile), corner.itemsize, "ms") / TILE_SHARE)

    tiles = [LARGEST_TILE, *TILES] if margin > WIDE_MARGIN else list(TILES)
    # In a narrow scene, a tile is higher instead.
    tiles = [
        (rows * max(columns // (source.size[1] + 2 * margin), 1), columns)
        for rows, columns in tiles
    ]
    if request.tile:
        tiles = [(request.tile, request.tile)]
    roomy = [tile for tile in tiles if min(tile) >= 4 * margin or request.tile]
    # A window of an output holds its labels, and its pixels before and after.
    window_bytes = CELL_PIXELS * (16 + 3 * corner.nbytes)
    streams = max(budget.limit // 2 // window_bytes, 1)
    for tile in roomy:
        if budget.fits(workers.count * need(tile)):
            return tile, Threads(workers, side_by_side=True, most_streams=streams)
    for tile in tiles:
        if budget.fits(need(tile)):
            return tile, Threads(workers, side_by_side=False, most_streams=streams)
    advice = "a tile with its margins is that large, so lower --tile or --hs"
    raise budget.refusal(window(tiles[-1]), need(tiles[-1]), advice)


def require_streaming(source: Source, targets: list[Target], budget: Budget) -> None:
    """Only TIFF is written a strip at a time."""
    corner = source.corner().pixels
    need = source.size[0] * source.size[1] * (16 + 4 * corner.nbytes)
    for target in targets:
        if target.is_image and target.format != TIFF and not budget.fits(need):
            raise OutputError(f"{target.name} would not fit in memory: name a .tif instead")


def require_room_for_regions(
    count: int, source: Source, targets: list[Target], budget: Budget
) -> None:
    bands = source.corner().pixels.shape[2]
    measured = any(target.kind in MEASURED and not target.cut for target in targets)
    merged = any(target.cut or target.kind == "boundaries" for target in targets)
    statistics_bytes = 56 + 26 * bands  # its shape, its moments and its colour
    tree_bytes = 200 + 12 * bands  # its borders in the graph and the heap, and its sums
    need = count * max(measured * statistics_bytes, merged * tree_bytes)
    if not budget.fits(need):
        raise InputError(
            f"{count:,} regions need {need / 1e9:.2g} GB more for these outputs: "
            "raise --memory, --min-size or --hr"
        )
