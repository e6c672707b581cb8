"""The store in which the blocks' results wait, and the stitching of their labels.

Each block labels its own pixels from 1. It may also label its overlap, the last layer of pixels of
the block before it along each axis, which ties the labels of the two together.
"""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import field
from pathlib import Path

import numpy as np

from msseg.arrays import ALL, Array, save_npy
from msseg.errors import InputError
from msseg.records import Record
from msseg.tiling.boxes import Blocks, Box, Size, intersection, size_of, within
from msseg.tiling.forest import looked_up, numbers_after
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget

MAX_LABELS = 2**31 - 2
BYTES_PER_LABEL = 200  # its numbers, and its sums and borders in the region graph


class Store(Record):
    """In memory, or in a folder that all workers can reach."""

    blocks: Blocks
    folder: Path | None = None
    name: str = "image"  # tells the stores in one folder apart
    held: dict[str, Array] = field(default_factory=dict)  # if there is no folder

    @classmethod
    def of_one_block(cls, size: Size) -> "Store":
        return cls(Blocks(size, size))

    def save(self, block: Box, values: Array, kind: str = "tile") -> None:
        """The block's pixels, or an array of another kind that belongs to it."""
        if self.folder is None:
            self.held[self._key(block, kind)] = values
            return
        # A cluster may run a task twice, or lose it midway.
        draft = self.folder / f"{uuid.uuid4().hex}.npy"
        save_npy(draft, values)
        draft.replace(self.folder / self._key(block, kind))

    def load(self, block: Box, part: Box, kind: str = "tile") -> Array:
        """`part` is a box of the scene that lies inside `block`."""
        if self.folder is None:
            return self.held[self._key(block, kind)][within(part, block)]
        return np.asarray(np.load(self.folder / self._key(block, kind), "r")[within(part, block)])

    def take(self, block: Box, kind: str) -> Array:
        """An array that is needed only once."""
        if self.folder is None:
            return self.held.pop(self._key(block, kind))
        values: Array = np.load(self.folder / self._key(block, kind))
        return values

    def assemble(self, box: Box, fetch: Callable[[int, Box, Box], Array]) -> Array:
        """Any box of the scene. `fetch` is given a block's number, its box and the part wanted."""
        result = np.empty((0,) * len(box), np.int32)
        for number, block in self.blocks.touching(box):
            part = intersection(box, block)
            values = fetch(number, block, part)
            if part == box:
                return values
            if not result.size:
                result = np.empty(size_of(box) + values.shape[len(box) :], values.dtype)
            result[within(part, box)] = values
        return result

    def _key(self, block: Box, kind: str) -> str:
        return "-".join([kind, self.name, *(str(span.start) for span in block)]) + ".npy"


class Seams(Record):
    """What stitching needs of a block, besides what waits in the store."""

    count: int  # of its labels
    overlaps: dict[int, Array]  # by axis: its labels in the block before, if it labelled any there
    last_faces: list[Array]  # by axis: the labels that the next block's overlap covers


def save_labels(store: Store, block: Box, labelled: Box, labels: Array, firsts: Array) -> Seams:
    """`labels` cover `labelled`, which is `block` with any overlap.

    `firsts` has each label's first pixel, as a flat index into `labels`.
    """
    own = within(block, labelled)
    compact = np.int32 if store.folder is None else np.min_scalar_type(len(firsts))
    store.save(block, labels[own].astype(compact, copy=False))
    places = zip(np.unravel_index(firsts, labels.shape), labelled, strict=True)
    in_scene = [index + span.start for index, span in places]
    store.save(block, np.ravel_multi_index(in_scene, store.blocks.size), "firsts")
    axes = range(len(block))
    return Seams(
        count=len(firsts),
        overlaps={axis: _layer(labels, own, axis, 0) for axis in axes if own[axis].start},
        last_faces=[_layer(labels, own, axis, -1) for axis in axes],
    )


def _layer(labels: Array, own: Box, axis: int, index: int) -> Array:
    """The labels at an index along one axis, without the overlaps of the other axes."""
    across = *own[:axis], ALL, *own[axis + 1 :]
    return np.moveaxis(labels[across], axis, 0)[index, ...].flatten()


def stitch(store: Store, blocks: Sequence[Seams | None], budget: Budget) -> list[Array]:
    """For each block, the scene's number for each of its labels. None is a block without any.

    The numbers rise in the order of their first pixels, whatever the blocks are.
    """
    total = sum(seams.count for seams in blocks if seams)
    if total > MAX_LABELS:
        raise InputError(f"{total:,} regions is over the limit of {MAX_LABELS:,}")
    if len(blocks) > 1:
        budget.require(total * BYTES_PER_LABEL, f"the {total:,} regions of all tiles", "--hr")
    first_pixels = [
        store.take(box, "firsts") if seams else np.empty(0, int)
        for box, seams in zip(store.blocks, blocks, strict=True)
    ]
    ends = np.cumsum([len(firsts) for firsts in first_pixels])
    # The labels are ranked by first pixel, so that a set's lowest member has the whole set's.
    ranks = np.empty(total, np.int32)
    ranks[np.concatenate(first_pixels).argsort()] = np.arange(1, total + 1, dtype=np.int32)
    rank_tables = [
        np.concatenate([[0], part], dtype=np.int32) for part in np.split(ranks, ends[:-1])
    ]

    same = [np.empty((0, 2), np.int32)]
    for number, seams in enumerate(blocks):
        for axis, labels in seams.overlaps.items() if seams else ():
            before = number - store.blocks.stride(axis)
            if other := blocks[before]:
                there = rank_tables[before][other.last_faces[axis]]
                same.append(np.column_stack([rank_tables[number][labels], there]))
    numbers = numbers_after(np.concatenate(same), total)
    return [numbers[table] for table in rank_tables]


def stitched_labels(store: Store, tables: Sequence[Array]) -> LabelMap:
    """The stored labels, each block's renumbered by its table."""

    def fetch(number: int, block: Box, part: Box) -> Array:
        if len(tables[number]) == 1:
            return np.zeros(size_of(part), np.int32)
        return looked_up(tables[number], store.load(block, part))

    count = max(int(table.max()) for table in tables)
    return LabelMap(store.blocks.size, count, lambda box: store.assemble(box, fetch))
