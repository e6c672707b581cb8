"""From modes to regions: each block finds its pieces alone, and then all blocks' are joined."""

from collections.abc import Sequence

import numpy as np

from msseg.arrays import Array
from msseg.records import Record
from msseg.regions.graph import Columns, RegionGraph, add_rows, graph_of_modes, zero_rows
from msseg.regions.joining import join_pieces
from msseg.regions.links import VALID, first_face, label_links, link_modes, sides_of
from msseg.regions.specks import SPECK_SIZE, absorb_specks
from msseg.solvers.plan import Plan
from msseg.solvers.search import PixelModes
from msseg.tiling.boxes import Box, grown, within
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.stitching import Seams, Store, save_labels, stitch, stitched_labels
from msseg.tiling.workers import Workers

SPECK_MARGIN = SPECK_SIZE + 1  # Whether two neighbours are in one piece depends on no farther mode.
REGION_COLUMNS = "area", "colour"
BORDER_COLUMNS = "soft_length", "soft_steps"


class Pieces(Record):
    """A block's labels and the arrays of its region graph wait in the store."""

    seams: Seams
    border_count: int


def find_pieces(
    plan: Plan, modes: PixelModes, around: Box, block: Box, store: Store, workers: Workers
) -> Pieces:
    """`modes` cover `around`, which is `block` with a SPECK_MARGIN."""
    links = link_modes(modes, plan.grouping, plan.bandwidths, workers)
    pieces = label_links(links, workers)
    pieces = absorb_specks(pieces, links, modes.colours, plan.min_size, workers)

    labelled = grown(block, store.blocks.size, before=1, after=0)  # the block with its overlap
    own = within(block, labelled)
    colours = modes.colours
    if block != around:
        # Without the margin, a piece may fall into parts, which stitching will join again.
        *lines, columns = inside = within(labelled, around)
        colours = np.ascontiguousarray(colours[*lines, :, columns])
        overlap = [span.start for span in own]
        pieces = label_links(_cut_loose(links[inside].copy(), overlap), workers)
    # A border with no soft step matters only for absorbing regions that are larger than specks.
    with_hard = plan.min_size > SPECK_SIZE
    graph, firsts = graph_of_modes(pieces, colours, plan.hr, own, with_hard, workers)
    for name, values in (graph.regions | graph.borders | {"pairs": graph.pairs}).items():
        store.save(block, values, name)
    seams = save_labels(store, block, labelled, pieces.labels, firsts)
    return Pieces(seams, border_count=len(graph.pairs))


def _cut_loose(links: Array, overlap: list[int]) -> Array:
    """Drop the links that lead out of the array, and those within the overlap."""
    for side in sides_of(links.shape):
        if overlap[side.axis]:
            links[first_face(side.axis)] &= VALID  # Only the block's own pixels link to these.
        else:
            links[first_face(side.axis)] &= 0xFF ^ side.flag
    # Where two overlaps cross, a pixel touches none of the block's own.
    axes = np.flatnonzero(overlap).tolist()
    for first in axes:
        for second in axes[: axes.index(first)]:
            links[first_face(first)][first_face(second)] = 0
    return links


def join_blocks(
    store: Store, blocks: Sequence[Pieces | None], plan: Plan, budget: Budget
) -> LabelMap:
    """The scene's regions. `blocks` has None for each block with no valid pixel."""
    tables = stitch(store, [pieces.seams if pieces else None for pieces in blocks], budget)
    if any(blocks):
        numbers = join_pieces(_added_up(store, blocks, tables), plan.grouping, plan.min_size)
        tables = [numbers[table] for table in tables]
    return stitched_labels(store, tables)


def _added_up(store: Store, blocks: Sequence[Pieces | None], tables: list[Array]) -> RegionGraph:
    """The scene's graph, from one block's at a time."""

    def graph_in(box: Box) -> RegionGraph:
        return RegionGraph(
            pairs=store.take(box, "pairs"),
            regions={name: store.take(box, name) for name in REGION_COLUMNS},
            borders={name: store.take(box, name) for name in BORDER_COLUMNS},
        )

    if len(blocks) == 1:
        return graph_in(next(iter(store.blocks)))
    count = max(table.max() for table in tables)
    pairs = np.empty((sum(pieces.border_count for pieces in blocks if pieces), 2), np.int32)
    borders = {name: np.empty(len(pairs), np.uint32) for name in BORDER_COLUMNS}
    regions: Columns = {}
    listed = slice(0, 0)
    for box, pieces, table in zip(store.blocks, blocks, tables, strict=True):
        if pieces is None:
            continue
        graph = graph_in(box)
        regions = regions or {n: zero_rows(count + 1, sums) for n, sums in graph.regions.items()}
        for name, sums in graph.regions.items():
            add_rows(regions[name], table, sums)
        listed = slice(listed.stop, listed.stop + pieces.border_count)
        pairs[listed] = table[graph.pairs]
        for name, sums in graph.borders.items():
            borders[name][listed] = sums
    return RegionGraph.of_listed(pairs, regions, borders)
