"""Join the blocks' pieces across their seams, and group them into the scene's regions."""

import numpy as np

from msseg.arrays import Array
from msseg.engine.pieces import Pieces
from msseg.engine.store import Store
from msseg.errors import InputError
from msseg.grid.boxes import Blocks, Box, size_of
from msseg.lookup import looked_up
from msseg.regions.forest import numbers_after
from msseg.regions.graph import RegionGraph, distinct_borders
from msseg.regions.joining import join_pieces
from msseg.regions.label_map import LabelMap
from msseg.settings import Settings

MAX_REGIONS = 2**31 - 2


def stitch(store: Store, blocks: list[Pieces | None], settings: Settings) -> LabelMap:
    """`blocks` has None for each block with no valid pixel. It is emptied, to free its memory."""
    total = sum(pieces.graph.count for pieces in blocks if pieces)
    if total > MAX_REGIONS:
        raise InputError(f"{total:,} regions is over the limit of {MAX_REGIONS:,}")
    piece_tables = _piece_numbers(store.blocks, blocks)
    numbers = np.zeros(1, np.int32)
    if total:
        numbers = join_pieces(_added_up(blocks, piece_tables), settings.grouping, settings.min_size)
    region_tables = [numbers[table] for table in piece_tables]

    def fetch(number: int, block: Box, part: Box) -> Array:
        if len(region_tables[number]) == 1:
            return np.zeros(size_of(part), np.int32)
        return looked_up(region_tables[number], store.load(block, part))

    return LabelMap(store.blocks.size, int(numbers.max()), lambda box: store.assemble(box, fetch))


def _piece_numbers(layout: Blocks, blocks: list[Pieces | None]) -> list[Array]:
    """For each block, the scene's number for each of its labels."""
    first_pixels = [pieces.first_pixels if pieces else np.empty(0, int) for pieces in blocks]
    ends = np.cumsum([len(firsts) for firsts in first_pixels])
    # The labels are ranked by first pixel, so that a set's lowest member has the piece's.
    ranks = np.empty(ends[-1], np.int32)
    ranks[np.concatenate(first_pixels).argsort()] = np.arange(1, ends[-1] + 1, dtype=np.int32)
    rank_tables = [
        np.concatenate([[0], part], dtype=np.int32) for part in np.split(ranks, ends[:-1])
    ]

    same = [np.empty((0, 2), np.int32)]
    for number, pieces in enumerate(blocks):
        for axis, labels in pieces.overlaps.items() if pieces else ():
            before = number - layout.stride(axis)
            if other := blocks[before]:
                there = rank_tables[before][other.last_faces[axis]]
                same.append(np.column_stack([rank_tables[number][labels], there]))
    numbers = numbers_after(np.concatenate(same), len(ranks))
    return [numbers[table] for table in rank_tables]


def _added_up(blocks: list[Pieces | None], tables: list[Array]) -> RegionGraph:
    graphs = [(each.graph, table) for each, table in zip(blocks, tables, strict=True) if each]
    blocks.clear()
    if len(tables) == 1:
        return graphs[0][0]
    regions = np.zeros((max(table.max() for table in tables) + 1, graphs[0][0].regions.shape[1]))
    pairs, borders = [], []
    while graphs:
        graph, table = graphs.pop()
        for column, values in enumerate(graph.regions.T):
            np.add.at(regions[:, column], table, values)
        pairs.append(table[graph.pairs])
        borders.append(graph.borders)
    return RegionGraph(regions, *distinct_borders(np.concatenate(pairs), np.concatenate(borders)))
