"""Tables of text as spreadsheets save them, and their copies with one more column."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msseg.errors import InputError
from msseg.files.formats import TSV, Format

NUMERIC = re.compile(r"[-+−]?(\d[\d.,'’ \xa0\u202f]*|[.,]\d+)([eE][-+]?\d+)?")
BOM = "\ufeff"


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: list[list[str]]  # as long as the header
    lines: list[int]  # each row's line in the file
    delimiter: str = ","
    has_bom: bool = False


def is_numeric(cell: str) -> bool:
    return NUMERIC.fullmatch(cell.strip()) is not None


def read_sheet(data: bytes) -> Sheet:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise InputError("the table is not UTF-8 text: save it as CSV UTF-8") from None
    has_bom, text = text.startswith(BOM), text.removeprefix(BOM).rstrip("\x1a")
    delimiter = max("\t;|, ", key=lambda mark: _fitness(text[:200_000], mark))
    try:
        records = list(_records(text, delimiter, strict=True))
    except csv.Error as error:
        raise InputError(f"the table has a stray or unclosed quotation mark ({error})") from None

    header, records = _split_header(records)
    filled = [max(i for i, cell in enumerate(row) if cell.strip()) + 1 for _, row in records]
    width = len(header) or collections.Counter(filled).most_common(1)[0][0]
    for (line, _), cells in zip(records, filled, strict=True):
        if cells > width:
            raise InputError(f"line {line} has {cells} cells, but the table has {width} columns")
    while header and width > max(filled) and not header[width - 1].strip():
        width -= 1
    rows = [(row + [""] * width)[:width] for _, row in records]
    header = header[:width] or [f"column_{i + 1}" for i in range(width)]
    return Sheet(header, rows, [line for line, _ in records], delimiter, has_bom)


def _records(text: str, delimiter: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


def _fitness(text: str, delimiter: str) -> tuple[bool, bool]:
    """Whether most rows have a number between such delimiters, and then whether any has."""
    try:
        rows = [row for _, row in itertools.islice(_records(text, delimiter), 200)]
    except csv.Error:
        return False, False
    if delimiter == "," and rows and len(rows[0]) == 1 and not is_numeric(rows[0][0]):
        # One name above numbers with one comma each is one column, with decimal commas.
        pairs = [len(row) <= 2 and "".join(row).lstrip("-").isdigit() for row in rows[1:]]
        if all(pairs):
            return False, False
    split = sum(len(row) > 1 and any(map(is_numeric, row)) for row in rows)
    return 2 * split >= len(rows) > 0, split > 0 and delimiter != " "


def _split_header(
    records: list[tuple[int, list[str]]],
) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The data start at the first row with numbers where most have them. Titles are dropped."""
    patterns = [
        frozenset(i for i, c in enumerate(row) if is_numeric(c)) for _, row in records[:200]
    ]
    numbered = [pattern for pattern in patterns if pattern]
    if not numbered:
        raise InputError("the table has no numbers")
    usual = collections.Counter(reversed(numbered)).most_common(1)[0][0]
    start = patterns.index(usual)
    # The header is the fullest row above that has no numbers. Rows between are data with gaps.
    above = [i for i in range(start) if not patterns[i]] or list(range(start))[-1:]
    filled = {i: sum(bool(cell.strip()) for cell in records[i][1]) for i in above}
    best = max(reversed(above), key=filled.__getitem__, default=None)
    if best is None:
        return [], records
    is_title = filled[best] == 1 and len(usual) > 2
    has_names = not patterns[best] or any(
        records[best][1][i].strip() for i in usual - patterns[best] if i < len(records[best][1])
    )
    if not has_names:
        return [], records[best:]
    return [] if is_title or len(records[best][1]) <= max(usual) else records[best][1], records[
        best + 1 :
    ]


def write_sheet(
    path: Path, form: Format | None, sheet: Sheet, name: str, values: list[int]
) -> None:
    delimiter = "\t" if form == TSV else sheet.delimiter if sheet.delimiter in ",;" else ","
    if form is None and sheet.delimiter == "\t":
        delimiter = "\t"
    with path.open("w", newline="", encoding="utf-8-sig" if sheet.has_bom else "utf-8") as file:
        writer = csv.writer(
            file, delimiter=delimiter, lineterminator="\r\n" if sheet.has_bom else "\n"
        )
        writer.writerow([*map(_as_text, sheet.header), name])
        writer.writerows(
            [*map(_as_text, row), value] for row, value in zip(sheet.rows, values, strict=True)
        )


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = (
        cell.lstrip()[:1] in ("=", "+", "-", "@") and len(cell) > 1 and not is_numeric(cell)
    )
    return "'" + cell if is_formula else cell
