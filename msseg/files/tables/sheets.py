"""Tables of text as spreadsheets save them, and their copies with one more column."""

import contextlib
import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import mode

from msseg.errors import InputError
from msseg.files.formats import TSV, Format
from msseg.files.tables.headers import find_header, is_numeric, numbered_columns

DELIMITERS = "\t;|, "  # where several fit, the first wins: cells hold commas and spaces too
ONE_COLUMN = re.compile(r"[^\d,;\t|][^,;\t|]*(\n-?\d+(,\d+)?)+")  # a name above 1,5 and such


@dataclass(frozen=True)
class Layout:
    """What the user says about a table. None leaves it to the table."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: list[list[str]]  # as long as the header
    lines: list[int]  # each row's line in the file
    delimiter: str = ","
    encoding: str = "utf-8"


def read_sheet(data: bytes, layout: Layout) -> Sheet:
    try:
        text = data.decode("utf-8-sig").removeprefix("# ")  # numpy puts this before a header
    except UnicodeDecodeError:
        raise InputError("the table is not UTF-8 text: save it as CSV UTF-8") from None
    delimiter = layout.delimiter or _sniff(text[:100_000], layout.decimal)
    file = io.StringIO(text, newline="")
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        records = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} has a stray quotation mark ({error})") from None

    header, first_line = find_header(dict(records[:200]), layout.header)
    rows = {line: row for line, row in records if line >= first_line}
    if not rows:
        raise InputError("the table has only a header: if that row is a point, give --no-header")
    lengths = {line: _length(row) for line, row in rows.items()}
    width = len(header) or mode(map(len, rows.values()))
    for line, length in lengths.items():
        if length > width:
            raise InputError(f"line {line} has {length} cells, not {width}: check --delimiter")
    width = max(_length(header), *lengths.values())
    cells = [(row + [""] * width)[:width] for row in rows.values()]
    encoding = "utf-8-sig" if data.startswith(b"\xef\xbb\xbf") else "utf-8"
    return Sheet(header[:width] or numbered_columns(width), cells, list(rows), delimiter, encoding)


def _length(row: list[str]) -> int:
    """Without the empty cells at its end."""
    return max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0)


def _sniff(text: str, decimal: str | None) -> str:
    # The sniffer counts each character, so hide quoted text and the spaces that only align.
    text = re.sub(r""""[^"]*"|'""", "_", text)
    text = re.sub(r" *([\t;|, ]) *", r"\1", text)
    lines = [line.strip(" ") for line in text.splitlines() if line.strip(DELIMITERS)]
    has_commas = ["," in line for line in lines[1:]]
    if not decimal and any(has_commas) and ONE_COLUMN.fullmatch("\n".join(lines)):
        if all(has_commas):
            raise InputError(f"{lines[1]} may be one number or two: give --decimal or --delimiter")
        return ";"
    sniffer = csv.Sniffer()
    sniffer.preferred = [mark for mark in DELIMITERS if mark != decimal]
    for titles in range(min(len(lines), 50)):
        with contextlib.suppress(csv.Error):
            sample = "\n".join(lines[titles : titles + 10])
            return sniffer.sniff(sample, "".join(sniffer.preferred)).delimiter
    return ";" if decimal == "," else ","  # a single column


def write_sheet(
    path: Path, form: Format | None, sheet: Sheet, name: str, values: list[int]
) -> None:
    is_kept = sheet.delimiter in (",;\t" if form is None else ",;")
    delimiter = "\t" if form == TSV else sheet.delimiter if is_kept else ","
    line_end = "\r\n" if sheet.encoding == "utf-8-sig" else "\n"
    with path.open("w", newline="", encoding=sheet.encoding) as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator=line_end)
        writer.writerow([*map(_as_text, sheet.header), name])
        for row, value in zip(sheet.rows, values, strict=True):
            writer.writerow([*map(_as_text, row), value])


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    starts_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and len(cell) > 1
    return "'" + cell if starts_formula and not is_numeric(cell) else cell
