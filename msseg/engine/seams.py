"""Join the blocks' pieces across their seams, and group them into the scene's regions."""

import numpy as np

from msseg.arrays import Array
from msseg.engine.pieces import Pieces
from msseg.engine.plan import Plan
from msseg.engine.store import Store
from msseg.errors import InputError
from msseg.grid.boxes import Box, size_of
from msseg.lookup import looked_up
from msseg.regions.forest import numbers_after
from msseg.regions.graph import RegionGraph, distinct_borders
from msseg.regions.joining import join_pieces
from msseg.regions.label_map import LabelMap

MAX_REGIONS = 2**31 - 2


def stitch(store: Store, blocks: list[Pieces | None], plan: Plan) -> LabelMap:
    """`blocks` has None for each block with no valid pixel."""
    total = sum(pieces.count for pieces in blocks if pieces)
    if total > MAX_REGIONS:
        raise InputError(f"{total:,} regions is over the limit of {MAX_REGIONS:,}")
    piece_tables = _piece_numbers(store, blocks)
    numbers = np.zeros(1, np.int32)
    if total:
        numbers = join_pieces(
            _added_up(store, blocks, piece_tables), plan.settings.grouping, plan.min_size
        )
    region_tables = [numbers[table] for table in piece_tables]

    def fetch(number: int, block: Box, part: Box) -> Array:
        if len(region_tables[number]) == 1:
            return np.zeros(size_of(part), np.int32)
        return looked_up(region_tables[number], store.load(block, part))

    return LabelMap(store.blocks.size, int(numbers.max()), lambda box: store.assemble(box, fetch))


def _piece_numbers(store: Store, blocks: list[Pieces | None]) -> list[Array]:
    """For each block, the scene's number for each of its labels."""
    first_pixels = [
        store.take(box, "firsts") if pieces else np.empty(0, int)
        for box, pieces in zip(store.blocks, blocks, strict=True)
    ]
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
            before = number - store.blocks.stride(axis)
            if other := blocks[before]:
                there = rank_tables[before][other.last_faces[axis]]
                same.append(np.column_stack([rank_tables[number][labels], there]))
    numbers = numbers_after(np.concatenate(same), len(ranks))
    return [numbers[table] for table in rank_tables]


def _added_up(store: Store, blocks: list[Pieces | None], tables: list[Array]) -> RegionGraph:
    """The scene's graph, from one block's at a time."""

    def graph_in(box: Box) -> RegionGraph:
        return RegionGraph(*(store.take(box, kind) for kind in ("regions", "pairs", "borders")))

    if len(blocks) == 1:
        return graph_in(next(iter(store.blocks)))
    count = max(table.max() for table in tables)
    pairs = np.empty((sum(pieces.border_count for pieces in blocks if pieces), 2), np.int32)
    borders = np.empty(pairs.shape, np.uint32)
    regions = np.empty((0, 0))
    listed = slice(0, 0)
    for box, pieces, table in zip(store.blocks, blocks, tables, strict=True):
        if pieces is None:
            continue
        graph = graph_in(box)
        if not regions.size:
            regions = np.zeros((count + 1, graph.regions.shape[1]))
        for column, values in enumerate(graph.regions.T):
            np.add.at(regions[:, column], table, values)
        listed = slice(listed.stop, listed.stop + pieces.border_count)
        pairs[listed] = table[graph.pairs]
        borders[listed] = graph.borders
    return RegionGraph(regions, *distinct_borders(pairs, borders))
