"""Tables of text as spreadsheets save them, and their copies with one more column.

A table may begin with titles and a header. Where it is unclear which a row is, the user is asked or
told, so that no row is dropped in silence.
"""

import contextlib
import csv
import io
import logging
import re
from pathlib import Path
from statistics import mode

from msseg.errors import InputError
from msseg.files.formats import TSV, Format
from msseg.records import Record

DELIMITERS = "\t;|, "  # where several fit, the first wins: cells hold commas and spaces too
ONE_COLUMN = re.compile(r"[^\d,;\t|][^,;\t|]*(\n-?\d+(,\d+)?)+")  # a name above 1,5 and such
NUMERIC = re.compile(r"[-+−]?(\d[\d.,'’ \xa0\u202f]*|[.,]\d+)([eE][-+]?\d+)?")
MISSING = re.compile(r"n/?a|nan|null|none|[-+]?inf(inity)?|[-?.]|#[A-Z/0]+[!?]?", re.IGNORECASE)
YEARS = range(1800, 2200)


class SheetLayout(Record):
    """What the user says about a table. None leaves it to the table."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None


class Sheet(Record):
    header: list[str]
    rows: list[list[str]]  # as long as the header
    lines: list[int]  # each row's line in the file
    delimiter: str = ","
    encoding: str = "utf-8"


def read_sheet(data: bytes, layout: SheetLayout) -> Sheet:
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

    header, first_line = _find_header(dict(records[:200]), layout.header)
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


def is_numeric(cell: str) -> bool:
    return NUMERIC.fullmatch(cell.strip()) is not None


def numbered_columns(count: int) -> list[str]:
    return [f"column_{i + 1}" for i in range(count)]


def _find_header(rows: dict[int, list[str]], has_header: bool | None) -> tuple[list[str], int]:
    """The names, if there are any, and the line where the data start. `rows` are by line."""
    top = {line: [cell.strip() for cell in row] for line, row in rows.items()}
    places = {n: tuple(i for i, c in enumerate(row) if is_numeric(c)) for n, row in top.items()}
    if not any(places.values()):
        raise InputError("the table has no numbers: check --delimiter")
    numeric = mode(filter(None, reversed(places.values())))
    first_complete = next(line for line in top if places[line] == numeric)
    width = len(top[first_complete])

    # A title is too short to name the numbers, or fills only the first of its cells.
    above = {}
    for line, row in top.items():
        if line < first_complete and not places[line] and len(row) == numeric[-1] == width - 1 > 1:
            row = ["", *row] if 0 in numeric else row  # R gives its row numbers no name
        is_title = len(row) <= numeric[-1] or (numeric != (0,) and not any(row[1:]))
        if line < first_complete and (not is_title or _is_value(row[0])):
            above[line] = row
    names = [n for n, row in above.items() if not any(map(_is_value, _pick(row, numeric)))]
    if names and has_header is not False:
        # Of several, take the one with a name for each column. In one column, titles come first.
        names = names[::-1] if width == 1 else names
        line = min(names, key=lambda n: abs(sum(map(bool, above[n])) - width))
        has_header = True
    else:
        line = min(above, default=first_complete)
    if has_header is None:
        has_header = _names_by_number(line, top, numeric)
    if line > min(rows):
        logging.getLogger("msseg").warning("the rows above line %d are left out as titles", line)
    return (above.get(line, top[line]), line + 1) if has_header else ([], line)


def _is_value(cell: str) -> bool:
    return is_numeric(cell) or MISSING.fullmatch(cell) is not None


def _pick(row: list[str], places: tuple[int, ...]) -> list[str]:
    return [cell for place, cell in enumerate(row) if place in places and cell]


def _names_by_number(line: int, rows: dict[int, list[str]], numeric: tuple[int, ...]) -> bool:
    """Whether a row with values is a header, such as years, wavelengths or pandas' 0, 1, 2."""
    cells = _pick(rows[line], numeric)
    whole = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    below = [cell for n, row in rows.items() if n > line for cell in _pick(row, numeric)]
    are_whole = len(whole) == len(cells) >= len(numeric)
    are_counts = len(whole) > 1 and whole == list(range(len(whole)))
    are_years = all(number in YEARS for number in whole)
    are_rising = len(whole) > 1 and whole == sorted(set(whole))
    stand_out = not set(map(len, cells)) & {len(cell) for cell in below if cell.isdecimal()}
    if are_counts and not rows[line][0]:
        return True
    if len(whole) > 1 and are_years and stand_out and not _is_value(rows[line][0]):
        logging.getLogger("msseg").warning("line %d is the header, unless --no-header", line)
        return True
    may_be_names = are_whole and (are_counts or are_years or (are_rising and stand_out))
    if (may_be_names and below) or not all(map(_is_value, cells)):
        raise InputError(f"line {line} may be a header or a point: give --header or --no-header")
    return False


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
