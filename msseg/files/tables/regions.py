"""Write the region table."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from msseg.files.formats import TSV, Format
from msseg.files.tables.decimals import format_rows
from msseg.regions.columns import RegionTable, Table
from msseg.tiling.workers import Streams, spans

PIECE_VALUES = 2**18


def separator_of(form: Format) -> str:
    return "\t" if form == TSV else ","


def write_table(path: Path, form: Format, frames: Sequence[RegionTable], workers: Streams) -> None:
    names = list(frames[0].rows(np.arange(0)))
    pieces = (
        table.rows(np.arange(piece.start, piece.stop))
        for table in frames
        for piece in spans(len(table), PIECE_VALUES / len(names))
    )
    write_columns(path, form, names, pieces, workers)


def write_columns(
    path: Path, form: Format, names: list[str], pieces: Iterable[Table], workers: Streams
) -> None:
    separator = separator_of(form)
    with path.open("wb") as file:
        file.write(separator.join(names).encode() + b"\n")
        file.writelines(workers.stream(functools.partial(_lines, separator), pieces))


def _lines(separator: str, columns: Table) -> bytes:
    endings = [separator] * (len(columns) - 1) + ["\n"]
    text, _ = format_rows(np.column_stack(list(columns.values())), endings)
    return text
