"""Write a row for each pair of regions that touch."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from msseg.files.formats import Format
from msseg.files.tables.regions import PIECE_VALUES, write_columns
from msseg.regions.columns import Table
from msseg.regions.graph import graph_of_labels
from msseg.regions.partition import Partition
from msseg.tiling.workers import Streams, spans


def write_neighbours(
    path: Path, form: Format, frames: Sequence[Partition], workers: Streams
) -> None:
    def pieces() -> Iterator[Table]:
        for frame in frames:
            graph = graph_of_labels(frame.labels, workers, frame.budget)  # and not kept
            for piece in spans(len(graph.pairs), PIECE_VALUES / 4):
                yield frame.naming.border_rows(graph.pairs[piece], graph.borders["sides"][piece])

    no_sides = np.empty((0, len(frames[0].labels.size)), int)
    no_rows = frames[0].naming.border_rows(np.empty((0, 2), int), no_sides)
    write_columns(path, form, list(no_rows), pieces(), workers)
