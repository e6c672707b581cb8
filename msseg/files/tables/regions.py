"""Write the tables of regions and of neighbours, and join those of a batch into one."""

import csv
import functools
import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from msseg.files.formats import TSV, Format
from msseg.files.tables.decimals import format_rows
from msseg.regions.columns import RegionTable, Table
from msseg.regions.graph import graph_of_labels
from msseg.regions.partition import Partition
from msseg.tiling.workers import Streams, spans

PIECE_VALUES = 2**18
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
LINES_AT_ONCE = 2**22  # in bytes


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


def write_neighbours(
    path: Path, form: Format, frames: Sequence[Partition], workers: Streams
) -> None:
    """A row for each pair of regions that touch."""

    def pieces() -> Iterator[Table]:
        for frame in frames:
            graph = graph_of_labels(frame.labels, workers, frame.budget)  # and not kept
            for piece in spans(len(graph.pairs), PIECE_VALUES / 4):
                yield frame.naming.border_rows(graph.pairs[piece], graph.borders["sides"][piece])

    no_sides = np.empty((0, len(frames[0].labels.size)), int)
    no_rows = frames[0].naming.border_rows(np.empty((0, 2), int), no_sides)
    write_columns(path, form, list(no_rows), pieces(), workers)


def join_tables(path: Path, form: Format, parts: Sequence[tuple[str, Path]]) -> None:
    """One table, with a column for each row's input. A cell is empty if its table lacks it.

    `parts` are the inputs' names, and their tables.
    """
    separator = separator_of(form).encode()
    headers = [_header(part, separator) for _, part in parts]
    names = list(dict.fromkeys(name for header in headers for name in header))
    for (name, _), header in zip(parts, headers, strict=True):
        if lacking := [column for column in names if column not in header]:
            note = "the inputs differ in their units or bands, so %s has empty cells under %s"
            logging.getLogger("msseg").warning(note, name, lacking[0].decode())
            break
    with path.open("wb") as joined:
        joined.write(separator.join([*names, b"file"]) + b"\n")
        for (name, part), header in zip(parts, headers, strict=True):
            ending = separator + _as_cell(name, separator.decode())
            places = [header.index(name) if name in header else -1 for name in names]
            with part.open("rb") as file:
                file.readline()
                while lines := file.readlines(LINES_AT_ONCE):
                    if header != names:
                        lines = [_rearranged(line, places, separator) for line in lines]
                    joined.write(b"".join(lines).replace(b"\n", ending))


def _header(part: Path, separator: bytes) -> list[bytes]:
    with part.open("rb") as file:
        return file.readline().rstrip().split(separator)


def _rearranged(line: bytes, places: list[int], separator: bytes) -> bytes:
    cells = [*line.rstrip().split(separator), b""]
    return separator.join(cells[place] for place in places) + b"\n"


def _as_cell(name: str, separator: str) -> bytes:
    """With its line's end. A spreadsheet would take some names for formulas, but not behind ./"""
    text = io.StringIO()
    path = f"./{name}" if name.startswith(FORMULA_STARTS) else name
    csv.writer(text, delimiter=separator).writerow([path])
    return text.getvalue().removesuffix("\r\n").encode(errors="backslashreplace") + b"\n"
