"""Write a row for each pair of regions that touch."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from msseg.files.formats import Format
from msseg.files.tables.regions import PIECE_VALUES, write_columns
from msseg.regions.borders import find_borders
from msseg.regions.columns import Naming, Table
from msseg.regions.label_map import LabelMap
from msseg.workers import Streams, spans


def write_neighbours(
    path: Path,
    form: Format,
    frames: list[tuple[LabelMap, Naming]],
    workers: Streams,
    memory: int | None,
) -> None:
    def pieces() -> Iterator[Table]:
        for regions, naming in frames:
            pairs, sides = find_borders(regions, workers, memory)
            for piece in spans(len(pairs), PIECE_VALUES / 4):
                yield naming.border_rows(pairs[piece], sides[piece])

    regions, naming = frames[0]
    no_rows = naming.border_rows(np.empty((0, 2), int), np.empty((0, len(regions.size)), int))
    write_columns(path, form, list(no_rows), pieces(), workers)
