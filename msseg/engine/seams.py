"""Join the tiles' pieces across their seams, and group them as the whole image would."""

import numpy as np

from msseg.arrays import Array
from msseg.engine.blocks import Pieces
from msseg.engine.store import Area, Tiling
from msseg.errors import InputError
from msseg.regions.forest import numbers_after
from msseg.regions.graph import RegionGraph, distinct_borders
from msseg.regions.joining import join_pieces
from msseg.regions.label_map import LabelMap
from msseg.settings import Settings

MAX_REGIONS = 2**31 - 2


def stitch(tiling: Tiling, tiles: list[Pieces | None], settings: Settings) -> LabelMap:
    """`tiles` has None for each empty tile. It is emptied, to free its memory."""
    counts = np.array([tile.graph.count if tile else 0 for tile in tiles])
    if (total := int(counts.sum())) > MAX_REGIONS:
        raise InputError(f"{total:,} regions is over the limit of {MAX_REGIONS:,}")
    tables = _piece_numbers(tiling, tiles)
    numbers = np.zeros(1, np.int32)
    if total:
        numbers = join_pieces(_gather(tiles, tables), settings.grouping, settings.min_size)
    tables = [numbers[table] for table in tables]

    def blank(area: Area) -> Array:
        return np.zeros([span.stop - span.start for span in area], np.int32)

    def renumber(tile: int, labels: Array) -> Array:
        return tables[tile].take(labels)

    return LabelMap(
        tiling.size, int(numbers.max()), lambda rows: tiling.rows(rows, blank, renumber, counts)
    )


def _piece_numbers(tiling: Tiling, tiles: list[Pieces | None]) -> list[Array]:
    """For each tile, the scene's number for each of its labels."""
    first_pixels = [tile.first_pixels if tile else np.empty(0, int) for tile in tiles]
    ends = np.cumsum([len(firsts) for firsts in first_pixels])
    # The labels are ranked by first pixel, so that a set's lowest member has the piece's.
    ranks = np.empty(ends[-1], np.int32)
    ranks[np.concatenate(first_pixels).argsort()] = np.arange(1, ends[-1] + 1, dtype=np.int32)
    tables = [np.insert(part, 0, 0) for part in np.split(ranks, ends[:-1])]

    same = [np.empty((0, 2), np.int32)]
    for number, tile in enumerate(tiles):
        upper, left = number - tiling.across, number - 1
        if tile and tile.above.size and (other := tiles[upper]):
            same.append(np.c_[tables[number][tile.above], tables[upper][other.last_row]])
        if tile and tile.before.size and (other := tiles[left]):
            same.append(np.c_[tables[number][tile.before], tables[left][other.last_column]])
    numbers = numbers_after(np.concatenate(same), len(ranks))
    return [numbers[table] for table in tables]


def _gather(tiles: list[Pieces | None], tables: list[Array]) -> RegionGraph:
    columns = next(tile.graph.regions.shape[1] for tile in tiles if tile)
    regions = np.zeros((max(table.max() for table in tables) + 1, columns))
    pairs, borders = [], []
    for table in reversed(tables):
        if tile := tiles.pop():
            np.add.at(regions, table, tile.graph.regions)
            pairs.append(table[tile.graph.pairs])
            borders.append(tile.graph.borders)
    return RegionGraph(regions, *distinct_borders(np.concatenate(pairs), np.concatenate(borders)))
