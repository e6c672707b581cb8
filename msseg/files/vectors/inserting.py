"""Add many rows to a table of SQLite."""

import sqlite3
from collections.abc import Sequence

from msseg.workers import spans

ROWS_AT_ONCE = 128


def insert_rows(
    database: sqlite3.Connection, table: str, columns: Sequence[Sequence[object]]
) -> None:
    """Many to a statement. After each statement, this thread has to wait for the GIL."""
    width = len(columns)
    values: list[object] = [None] * (width * len(columns[0]))
    for place, column in enumerate(columns):
        values[place::width] = column
    row_marks = f"({','.join('?' * width)})"
    most_rows = min(database.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width, ROWS_AT_ONCE)
    for rows in spans(len(columns[0]), most_rows):
        marks = ",".join([row_marks] * (rows.stop - rows.start))
        some = values[rows.start * width : rows.stop * width]
        database.execute(f"INSERT INTO {table} VALUES {marks}", some)
