"""Points from the numeric columns of a table or a .npy file."""

import io
import re
from pathlib import Path

import numpy as np

from msseg.arrays import Array, save_npy
from msseg.errors import InputError, SettingError
from msseg.files.formats import NPY, Format
from msseg.files.magic import NPY_MAGIC, decoding
from msseg.files.tables.sheets import (
    Sheet,
    SheetLayout,
    is_numeric,
    numbered_columns,
    read_sheet,
    write_sheet,
)
from msseg.points.sample import Sample, to_points, to_sample
from msseg.records import Record

# Names such as tree_id, CustomerID and OBJECTID_1, but not grid, humid or LIPID.
IDENTIFIER = re.compile(
    r"(?i:|(.*[ _.])?(object|feature|point|row|geo|[fogu]|[gu]u)?id(_\d*)?|label(_\d+)?|unnamed: 0)"
    r"|.*[a-z]I[Dd]"
)
COUNTER = re.compile(r"#|no\.?|index|row", re.IGNORECASE)
DATE = re.compile(r"\d{1,4}\.\d\d?\.\d{1,4}")
CODE = re.compile(r"0\d+")
UNITS = re.compile(r"[%$€£¥()']|(?<=\d)\s[^\d\s]{1,3}$")
SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average)\b", re.IGNORECASE)
_GROUPED = r"[-+]?(\d*|[1-9]\d{{0,2}}([{0}'’ \xa0\u202f]\d{{3}})+)([{1}]\d*)?([eE][-+]?\d+)?"
STYLES = {".": re.compile(_GROUPED.format(",", ".")), ",": re.compile(_GROUPED.format(".", ","))}


class PointTable(Record):
    sample: Sample
    names: list[str]  # of the columns that make a point
    content: Sheet | Array

    @property
    def unused(self) -> list[str]:
        header = self.content.header if isinstance(self.content, Sheet) else []
        return [name for name in map(str.strip, header) if name and name not in self.names]

    @property
    def label_name(self) -> str:
        """`label`, unless the table has such a column already."""
        header = self.content.header if isinstance(self.content, Sheet) else []
        taken = {name.strip().lower() for name in header}
        names = "label", *(f"label_{n + 2}" for n in range(len(taken)))
        return next(name for name in names if name not in taken)

    def write(self, path: Path, form: Format | None, labels: Array) -> None:
        content = self.content
        if form == NPY:
            numbers = self.sample.points if isinstance(content, Sheet) else content
            save_npy(path, np.column_stack([numbers, labels]))
            return
        if not isinstance(content, Sheet):
            content = Sheet(numbered_columns(content.shape[1]), content.astype(str).tolist(), [])
        write_sheet(path, form, content, self.label_name, labels.tolist())


def read_points(
    data: bytes, columns: tuple[str, ...] | None, weights: str | None, layout: SheetLayout
) -> PointTable:
    content: Sheet | Array
    if data.startswith(NPY_MAGIC):
        if layout != SheetLayout():
            raise SettingError("--delimiter, --decimal and --header are for text, not .npy files")
        with decoding():
            array = np.load(io.BytesIO(data))
        content = array[:, None] if array.ndim == 1 else array
        to_points(np.zeros_like(content))  # checks the shape and type
        header = numbered_columns(content.shape[1])
        usable = list(range(len(header)))
    else:
        content = read_sheet(data, layout)
        header = [name.strip() for name in content.header]
        usable = _measures(content)

    weight = [] if weights is None else [_find(header, weights)]
    chosen = [_find(header, name) for name in columns or ()]
    chosen = chosen or [i for i in usable if i not in weight]
    if not chosen:
        raise InputError("no column holds measurements: name some with --columns")
    if isinstance(content, Sheet):
        values = _parse(content, chosen + weight, layout.decimal)
        _refuse_summaries(content, values)
    else:
        values = content[:, chosen + weight]
    sample = to_sample(values[:, : len(chosen)], values[:, -1] if weight else None)
    return PointTable(sample, [header[i] for i in chosen], content)


def _find(header: list[str], name: str) -> int:
    name = name.strip()
    matches = [i for i, title in enumerate(header) if title == name]
    matches = matches or [
        i for i, title in enumerate(header) if title.casefold() == name.casefold()
    ]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are named {name}: give its number instead")
    if matches or (name.isdecimal() and 1 <= int(name) <= len(header)):
        return matches[0] if matches else int(name) - 1
    raise InputError(f"there is no column {name}: the table has {', '.join(header)}")


def _measures(sheet: Sheet) -> list[int]:
    """The columns that mostly hold numbers, other than row numbers and identifiers."""
    some = sheet.rows[:: 1 + len(sheet.rows) // 1000]
    measures = []
    for i, name in enumerate(sheet.header):
        # Units and currency signs make a column one to ask about, not one to pass over.
        cells = [cell for row in some if (cell := UNITS.sub("", row[i].strip()))]
        numbers = [cell for cell in cells if is_numeric(cell) and not DATE.fullmatch(cell)]
        is_code = IDENTIFIER.fullmatch(name.strip()) or any(map(CODE.fullmatch, numbers))
        counts = COUNTER.fullmatch(name.strip()) and any(
            all(row[i].strip() == str(n) for n, row in enumerate(sheet.rows, first))
            for first in (0, 1)
        )
        if 2 * len(numbers) >= len(cells) > 0 and not (is_code or counts):
            measures.append(i)
    return measures


def _parse(sheet: Sheet, columns: list[int], decimal: str | None) -> Array:
    cells = [row[i].strip().replace("−", "-") for row in sheet.rows for i in columns]

    def refuse(place: int, why: str) -> InputError:
        line, name = sheet.lines[place // len(columns)], sheet.header[columns[place % len(columns)]]
        return InputError(f"line {line}, column {name.strip()}: {cells[place]!r} {why}")

    marks = [decimal] if decimal else list(STYLES)
    for place, cell in enumerate(cells):
        if not is_numeric(cell):
            raise refuse(place, "is not a number: correct it, or choose other --columns")
        marks = [mark for mark in marks if STYLES[mark].fullmatch(cell)]
        if not marks:
            raise refuse(place, "does not fit the decimal mark: check --decimal and --delimiter")
    # Where both marks fit, semicolons go with decimal commas, and other delimiters with points.
    mark = marks[-1] if sheet.delimiter == ";" else marks[0]
    for other in set(marks) - {mark}:
        for place, cell in enumerate(cells):
            if other in cell:
                raise refuse(place, "may have decimals or thousands: give --decimal")
    plain = str.maketrans(dict.fromkeys(".,'’ \xa0\u202f") | {mark: "."})
    return np.array([cell.translate(plain) for cell in cells], np.float64).reshape(-1, len(columns))


@np.errstate(over="ignore", invalid="ignore")
def _refuse_summaries(sheet: Sheet, values: Array) -> None:
    """A row that is called a total or a mean, unless its numbers show it to be a category."""
    texts = [i for i, cell in enumerate(sheet.rows[-1]) if not is_numeric(cell)]
    sums = values.sum(axis=0)
    means = values.mean(axis=0)
    for line, row, point in zip(sheet.lines, sheet.rows, values, strict=True):
        for word in filter(None, (SUMMARY.match(row[i].strip()) for i in texts)):
            expected = means if word[2].lower() in ("mean", "average") else sums - point
            is_last_total = row is sheet.rows[-1] and word[2].lower().startswith("total")
            if word[1] or is_last_total or np.allclose(point, expected, 0.01):
                raise InputError(f"line {line} is a summary, not a point: delete it")
