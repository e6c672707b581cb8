"""Join the tables of a batch into one, with a column for each row's input file."""

import csv
import io
import logging
from collections.abc import Sequence
from pathlib import Path

from msseg.files.formats import Format
from msseg.files.tables.regions import separator_of

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
LINES_AT_ONCE = 2**22  # in bytes


def join_tables(path: Path, form: Format, parts: Sequence[tuple[str, Path]]) -> None:
    """`parts` are the inputs' names, and their tables. A cell is empty if its table lacks it."""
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
