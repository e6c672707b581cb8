"""Write the region table."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from msseg.arrays import Array
from msseg.decimals import format_rows
from msseg.files.formats import TSV, Format
from msseg.regions.columns import RegionTable
from msseg.workers import Streams, spans

PIECE_VALUES = 2**18


def write_table(path: Path, form: Format, frames: Sequence[RegionTable], workers: Streams) -> None:
    separator = "\t" if form == TSV else ","
    names = list(frames[0].rows(np.arange(0)))
    pieces = (
        table.rows(np.arange(piece.start, piece.stop))
        for table in frames
        for piece in spans(len(table), PIECE_VALUES / len(names))
    )
    with path.open("wb") as file:
        file.write(separator.join(names).encode() + b"\n")
        file.writelines(workers.stream(functools.partial(_lines, separator), pieces))


def _lines(separator: str, columns: dict[str, Array]) -> bytes:
    return format_rows(np.column_stack(list(columns.values())), separator)
