"""The steps of the grouping that one block can take alone, and what it tells the others."""

from dataclasses import dataclass

import numpy as np

from msseg.arrays import ALL, Array
from msseg.engine.plan import Plan
from msseg.engine.store import Store
from msseg.grid.boxes import Box, grown, within
from msseg.grid.sides import first_face, sides_of
from msseg.regions.graph import graph_of
from msseg.regions.labelling import label_links
from msseg.regions.links import VALID, link_modes
from msseg.regions.specks import SPECK_SIZE, absorb_specks
from msseg.solvers.modes import PixelModes
from msseg.workers import Workers

SPECK_MARGIN = SPECK_SIZE + 1  # Whether two neighbours are in one piece depends on no farther mode.


@dataclass(frozen=True)
class Pieces:
    """What stitching needs of a block's labels, which count from 1.

    A block also labels its overlap, the last layer of pixels of the block before it along each
    axis. That ties the two blocks' pieces together.

    The larger arrays wait in the store: the region graph's "regions", "pairs" and "borders", and
    "firsts", each label's first pixel as a flat index into the scene.
    """

    count: int
    border_count: int
    overlaps: dict[int, Array]  # by axis, where a block lies before this one
    last_faces: list[Array]  # by axis: the labels that the next block's overlap covers


def find_pieces(
    plan: Plan, modes: PixelModes, around: Box, block: Box, store: Store, workers: Workers
) -> Pieces:
    """`modes` cover `around`, which is `block` with a SPECK_MARGIN. The labels go to `store`."""
    size = store.blocks.size
    links = link_modes(modes, plan.settings.grouping, plan.bandwidths, workers)
    pieces = label_links(links, workers)
    pieces = absorb_specks(pieces, links, modes.colours, plan.min_size, workers)

    labelled = grown(block, size, before=1, after=0)  # the block with its overlap, in the scene
    own = within(block, labelled)  # the block, in the labels
    overlap = [span.start for span in own]
    colours = modes.colours
    if block != around:
        # Without the margin, a piece may fall into parts, which stitching will join again.
        *lines, columns = inside = within(labelled, around)
        colours = np.ascontiguousarray(colours[*lines, :, columns])
        pieces = label_links(_cut_loose(links[inside].copy(), overlap), workers)
    # A border with no soft step matters only for absorbing regions that are larger than specks.
    with_hard_borders = plan.min_size > SPECK_SIZE
    graph, firsts = graph_of(pieces, colours, plan.hr, overlap, with_hard_borders, workers)

    labels = pieces.labels
    compact = np.int32 if store.folder is None else np.min_scalar_type(pieces.count)
    store.save(block, labels[own].astype(compact, copy=False))
    places = zip(np.unravel_index(firsts, labels.shape), labelled, strict=True)
    firsts = np.ravel_multi_index([index + span.start for index, span in places], size)
    for kind, values in (vars(graph) | {"firsts": firsts}).items():
        store.save(block, values, kind)
    axes = range(len(size))
    return Pieces(
        count=graph.count,
        border_count=len(graph.pairs),
        overlaps={a: _layer(labels, own, a, 0) for a in axes if overlap[a]},
        last_faces=[_layer(labels, own, a, -1) for a in axes],
    )


def _layer(labels: Array, own: Box, axis: int, index: int) -> Array:
    """The labels at an index along one axis, without the overlaps of the other axes."""
    across = *own[:axis], ALL, *own[axis + 1 :]
    return np.moveaxis(labels[across], axis, 0)[index, ...].flatten()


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
