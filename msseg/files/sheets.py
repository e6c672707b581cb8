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
Record = tuple[int, list[str]]  # a line's number, and its cells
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


def numbered_columns(count: int) -> list[str]:
    return [f"column_{i + 1}" for i in range(count)]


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
    header = header[:width] or numbered_columns(width)
    return Sheet(header, rows, [line for line, _ in records], delimiter, has_bom)


def _records(text: str, delimiter: str, strict: bool = False) -> Iterator[Record]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


def _fitness(text: str, delimiter: str) -> tuple[bool, bool, int]:
    """Whether most rows have numbers between such delimiters, and how many digits those hold."""
    try:
        rows = [row for _, row in itertools.islice(_records(text, delimiter), 200)]
    except csv.Error:
        rows = []
    if delimiter == "," and rows and len(rows[0]) == 1 and not is_numeric(rows[0][0]):
        # One name above numbers with one comma each is one column, with decimal commas.
        pairs = [len(row) <= 2 and "".join(row).lstrip("-").isdigit() for row in rows[1:]]
        rows = [] if all(pairs) else rows
    numbers = ["".join(filter(is_numeric, row)) for row in rows if len(row) > 1]
    is_usual = 2 * sum(map(bool, numbers)) >= len(rows) > 0
    if delimiter == " ":  # the last resort, since text has spaces too
        return False, is_usual, -1
    return is_usual, is_usual, sum(map(str.isdigit, "".join(numbers)))


def _split_header(records: list[Record]) -> tuple[list[str], list[Record]]:
    """The data start at the first row with numbers where most have them. Titles are dropped."""
    rows = [row for _, row in records[:200]]
    patterns = [frozenset(i for i, cell in enumerate(row) if is_numeric(cell)) for row in rows]
    if not any(patterns):
        raise InputError("the table has no numbers")
    usual = collections.Counter(filter(None, reversed(patterns))).most_common(1)[0][0]
    start = patterns.index(usual)
    first = next(
        i for i, pattern in enumerate(patterns) if len(pattern) >= len(usual) - 1 and pattern
    )
    if not any(len(row) > max(usual) for row in rows[:first]) and _names_by_number(rows[first:]):
        return rows[first], records[first + 1 :]
    if not start:
        return [], records

    # The header is the fullest row above that has no numbers. Rows between are data with gaps.
    above = [i for i in range(start) if not patterns[i]] or [start - 1]
    filled = {i: sum(bool(cell.strip()) for cell in rows[i]) for i in above}
    best = max(above, key=filled.__getitem__) if max(filled.values()) > 1 else above[-1]
    header, names = rows[best], [c for i, c in enumerate(rows[best]) if i in usual - patterns[best]]
    if patterns[best] and not any(map(str.strip, names)):
        return [], records[best:]
    if header[0] == "#" and len(header) > len(rows[start]):  # as numpy writes it
        header = header[1:]
    if len(header) == max(usual) > 1 and is_numeric(rows[start][0]):  # R names no row numbers
        header = ["", *header]
    is_title = len(header) <= max(usual) or (filled[best] == 1 and len(usual) > 2)
    return [] if is_title else [header[0].removeprefix("# "), *header[1:]], records[best + 1 :]


def _names_by_number(rows: list[list[str]]) -> bool:
    """Whether the first row is a header of years, or of 0, 1, 2 as pandas writes it."""

    def whole_numbers(row: list[str]) -> list[int]:
        numbers = [cell.strip() for cell in row if is_numeric(cell)]
        return [int(cell) for cell in numbers] if all(map(str.isdecimal, numbers)) else []

    def are_years(numbers: list[int]) -> bool:
        return len(numbers) > 1 and all(1800 < number < 2200 for number in numbers)

    top, others = whole_numbers(rows[0]), [whole_numbers(row) for row in rows[1:]]
    if len(top) > 1 and top == list(range(len(top))) and others:
        if rows[0][0].strip() and not any(others):
            raise InputError("the first row, 0, 1 and so on, may be a header or a point: add names")
        return not rows[0][0].strip()
    return are_years(top) and bool(others) and not any(map(are_years, others))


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
