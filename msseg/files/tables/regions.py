"""Write the region table."""

from collections.abc import Iterable
from pathlib import Path

from msseg.arrays import Array
from msseg.files.formats import TSV, Format


def write_table(path: Path, form: Format, pieces: Iterable[dict[str, Array]]) -> None:
    """Each piece has the same columns, and some of the rows."""
    separator = "\t" if form == TSV else ","
    with path.open("w", newline="") as file:
        for number, piece in enumerate(pieces):
            if number == 0:
                file.write(separator.join(piece) + "\n")
            cells = ["%.12g" if column.dtype.kind == "f" else "%d" for column in piece.values()]
            line = separator.join(cells) + "\n"
            rows = zip(*(column.tolist() for column in piece.values()), strict=True)
            file.writelines(line % row for row in rows)
