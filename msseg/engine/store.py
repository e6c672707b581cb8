"""Where the blocks' results wait: in memory, or in a folder that all workers can reach."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from msseg.arrays import Array
from msseg.grid.boxes import Blocks, Box, Size, intersection, size_of, within
from msseg.npy import save_npy


@dataclass(frozen=True)
class Store:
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
