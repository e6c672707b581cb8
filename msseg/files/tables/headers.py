"""Tell a table's titles and header from its data. No row is dropped in silence."""

import logging
import re
from statistics import mode

from msseg.errors import InputError

NUMERIC = re.compile(r"[-+−]?(\d[\d.,'’ \xa0\u202f]*|[.,]\d+)([eE][-+]?\d+)?")
MISSING = re.compile(r"n/?a|nan|null|none|[-+]?inf(inity)?|[-?.]|#[A-Z/0]+[!?]?", re.IGNORECASE)
YEARS = range(1800, 2200)


def is_numeric(cell: str) -> bool:
    return NUMERIC.fullmatch(cell.strip()) is not None


def numbered_columns(count: int) -> list[str]:
    return [f"column_{i + 1}" for i in range(count)]


def find_header(rows: dict[int, list[str]], has_header: bool | None) -> tuple[list[str], int]:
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
