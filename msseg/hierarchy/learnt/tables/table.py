"""Names for the positions along one axis of an array."""

from typing import NamedTuple, cast

import numpy as np


class Entry(NamedTuple):
    name: str
    meaning: str


class Table(list[Entry]):
    """Its methods return positions, which kernels read as constants."""

    @property
    def end(self) -> int:
        # Not a Python int, for each value of which numba would compile a helper again.
        return cast(int, np.intp(len(self)))

    def add(self, name: str, meaning: str) -> int:
        return self.include([Entry(name, meaning)])

    def include(self, entries: list[Entry], prefix: str = "") -> int:
        """Append the entries, and return the position of the first."""
        start = self.end
        self.extend(Entry(prefix + entry.name, entry.meaning) for entry in entries)
        return start
