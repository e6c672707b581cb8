"""Store polygons as a GeoPackage: GDAL lays out an empty one, and we add the rows with SQLite.

GDAL would add them under the GIL, and leave some failed writes unreported.
"""

import contextlib
import sqlite3
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.files.vectors.inserting import insert_rows
from msseg.files.vectors.layers import LAYER, Table, encode_layer
from msseg.files.vectors.rings import bounds, to_wkb
from msseg.files.vectors.rtree import fill_index, widened
from msseg.regions.outlines import Outlines

OLDER_VERSION = {"VERSION": "1.2"}  # which older GDAL reads without a warning
LAST_CHANGE = "1970-01-01T00:00:00.000Z"  # fixed, so that equal polygons give equal bytes
# Before its WKB, a geometry has "GP", a version, flags, the id of its CRS, and its box.
GEOMETRY_START = struct.Struct("<2sBBi4d")
LITTLE_ENDIAN_WITH_BOX = 0b11


class Rows(NamedTuple):
    wkb: list[bytes]
    boxes: Array  # least x, greatest x, least y, greatest y
    table: Table


@dataclass(frozen=True)
class GeoPackage:
    crs_wkt: str | None
    reprojects = False

    def encode(self, polygons: Outlines, table: Table) -> Rows:
        boxes = np.stack(bounds(polygons), axis=-1).reshape(-1, 4)
        return Rows(to_wkb(polygons), boxes, table)

    def write(self, path: Path, empty_table: Table, batches: Iterable[Rows]) -> None:
        options = {"driver": "GPKG", "dataset_options": OLDER_VERSION}
        path.write_bytes(encode_layer([], empty_table, self.crs_wkt, **options))
        try:
            # SQLite would take a relative path that starts with "file:" for a URL.
            with contextlib.closing(sqlite3.connect(path.absolute())) as database:
                database.execute("PRAGMA journal_mode = OFF")  # A failed draft is thrown away.
                database.execute("PRAGMA synchronous = OFF")
                database.execute("BEGIN")
                with _without_triggers(database):
                    _fill(database, batches)
                database.commit()
        except (sqlite3.DataError, OverflowError) as error:
            raise OSError("a polygon is over 1 GB, which only .geojson can hold") from error
        except sqlite3.Error as error:
            raise OSError(f"the disk may be full ({error})") from error


@contextlib.contextmanager
def _without_triggers(database: sqlite3.Connection) -> Iterator[None]:
    """The triggers that update the index and the count call functions that only a GIS has."""
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?"
    triggers = database.execute(query, [LAYER]).fetchall()
    for name, _ in triggers:
        database.execute(f'DROP TRIGGER "{name}"')
    yield
    for _, definition in triggers:
        database.execute(definition)


def _fill(database: sqlite3.Connection, batches: Iterable[Rows]) -> None:
    (crs_id,) = database.execute("SELECT srs_id FROM gpkg_geometry_columns").fetchone()
    count = 0
    least = np.full(2, np.nan)  # SQLite stores NaN as NULL, the extent of an empty layer.
    greatest = np.full(2, np.nan)
    indexed = []
    for wkb, boxes, table in batches:
        ids = range(count + 1, count + 1 + len(wkb))
        blobs = [
            GEOMETRY_START.pack(b"GP", 0, LITTLE_ENDIAN_WITH_BOX, crs_id, *box) + polygon
            for box, polygon in zip(boxes.tolist(), wkb, strict=True)
        ]
        columns = [ids, blobs, *(column.tolist() for column in table.values())]
        insert_rows(database, LAYER, columns)
        indexed.append(widened(boxes))
        count += len(ids)
        least = np.fmin(least, boxes[:, 0::2].min(axis=0))
        greatest = np.fmax(greatest, boxes[:, 1::2].max(axis=0))
    if indexed:
        fill_index(database, f"rtree_{LAYER}_geom", np.concatenate(indexed))
    database.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", [count])
    database.execute(
        "UPDATE gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ?, last_change = ?",
        [*least.tolist(), *greatest.tolist(), LAST_CHANGE],
    )
