"""Store polygons as a layer of a GeoPackage. GDAL adds them a batch at a time.

Whatever else the file holds is the user's, and stays.
"""

import contextlib
import io
import os
import shutil
import sqlite3
import tempfile
import threading
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import pyogrio.util

from msseg.errors import OutputError
from msseg.files.magic import SQLITE_MAGIC, is_unicode
from msseg.files.vectors.rings import to_wkb
from msseg.regions.columns import Table
from msseg.regions.outlines import Outlines

LAYER = "regions"
OLDER_VERSION = {"VERSION": "1.2"}  # which older GDAL reads without a warning
# A layer is ours if it has our name and these columns.
OUR_COLUMNS = {"label", "area", "centroid_row", "centroid_col", "perimeter"}
MOST_BANDS = 390  # SQLite allows 2000 columns. Each band takes five, and the shape under fifty.
OPTIONS = {
    "OGR_CURRENT_DATE": "1970-01-01T00:00:00.000Z",  # so that equal polygons give equal bytes
    "OGR_SQLITE_SYNCHRONOUS": "OFF",  # A failed draft is thrown away.
}

Rows = tuple[list[bytes], Table]  # well-known binary, and the columns
_options_lock = threading.Lock()


def require_room(name: str, bands: int) -> None:
    """Refuse, before any work, a layer that does not fit or would displace one of the user's."""
    if bands > MOST_BANDS:
        raise OutputError(
            f"a GeoPackage has columns for {MOST_BANDS} bands, not {bands}: "
            "choose some with --bands, or use .geojson"
        )
    try:
        _users_tables(Path(name))
    except (OSError, sqlite3.Error) as error:
        raise OutputError(f"cannot write {name}: {error}") from error


@dataclass(frozen=True)
class GeoPackage:
    crs_wkt: str | None
    reprojects = False

    def encode(self, polygons: Outlines, table: Table) -> Rows:
        return to_wkb(polygons), table

    def write(self, path: Path, empty_table: Table, batches: Iterable[Rows]) -> None:
        """If there is a GeoPackage at `path`, only our layer in it is replaced."""
        try:
            kept = _users_tables(path)
            count = 0
            with _plainly_named(path) as plain:
                self._store(plain, [], empty_table, dataset_options=OLDER_VERSION)
                for wkb, table in batches:
                    self._store(plain, wkb, table, append=True)
                    count += len(wkb)
            _require_whole(path, count, kept)
        except sqlite3.Error as error:
            raise OSError(f"the disk may be full ({error})") from error

    def _store(self, path: Path, wkb: list[bytes], table: Table, **options: Any) -> None:
        with _options_lock:  # They hold for the whole process, which may use pyogrio too.
            before = {name: pyogrio.get_gdal_config_option(name) for name in OPTIONS}
            pyogrio.set_gdal_config_options(OPTIONS)
            try:
                write_layer(str(path), wkb, table, self.crs_wkt, driver="GPKG", **options)
            except RuntimeError as error:
                reason = str(error).rpartition("failed: ")[2]  # without GDAL's long query
                raise OSError(f"the disk may be full ({reason})") from error
            finally:
                pyogrio.set_gdal_config_options(before)


def _connected(path: Path) -> contextlib.closing[sqlite3.Connection]:
    # SQLite would take a relative path that starts with "file:" for a URL.
    return contextlib.closing(sqlite3.connect(path.absolute()))


def _tables(database: sqlite3.Connection) -> set[str]:
    query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
    return {name for (name,) in database.execute(query)}


def _users_tables(path: Path) -> set[str]:
    """The tables that must outlast the writing. Refuses a database that our layer would harm."""
    if not os.path.isfile(path):
        return set()
    with path.open("rb") as file:
        if file.read(len(SQLITE_MAGIC)) != SQLITE_MAGIC:
            return set()
    with _connected(path) as database:
        tables = _tables(database)
        columns = {row[1] for row in database.execute(f"PRAGMA table_info({LAYER})")}
    if "gpkg_contents" not in tables:
        raise OSError("it is a database, but not a GeoPackage: choose another name")
    if columns and not (LAYER in tables and columns >= OUR_COLUMNS):  # SQLite ignores case.
        raise OSError(f"its layer {LAYER} was not made by msseg: rename that, or use another file")
    # GDAL drops some of its own tables along with the last layer that needs them.
    return {name for name in tables if not name.startswith(("gpkg_", f"rtree_{LAYER}_geom"))}


@contextlib.contextmanager
def _plainly_named(path: Path) -> Iterator[Path]:
    """pyogrio takes some paths, such as a!b, for URLs, and needs UTF-8. Those take a detour."""
    path = path.absolute()
    if is_unicode(path) and pyogrio.util.vsi_path(str(path)) == str(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "polygons.gpkg")
        if os.path.exists(path):
            shutil.copyfile(path, plain)
        yield plain
        shutil.copyfile(plain, path)


def _require_whole(path: Path, count: int, kept: set[str]) -> None:
    """GDAL does not report a write that fails while it closes the file.

    And pyogrio starts a new file in the place of one that it cannot open.
    """
    with _connected(path) as database:
        database.execute("PRAGMA wal_checkpoint")  # The user's file may keep such a journal.
        if not kept <= _tables(database):
            raise OSError("GDAL cannot add to it without losing its other layers: use another file")
        for table in LAYER, f"rtree_{LAYER}_geom":
            if database.execute(f"SELECT count(*) FROM {table}").fetchone() != (count,):
                raise OSError("the disk may be full (some polygons were not stored)")


def write_layer(
    file: str | io.BytesIO, wkb: list[bytes], table: Table, crs_wkt: str | None, **options: Any
) -> None:
    """Have GDAL write polygons, in the format that `options` name."""
    warnings.filterwarnings("ignore", "'crs' was not provided")
    # Outside the thread that imported pyogrio, GDAL would print each error besides raising it.
    if not pyogrio.get_gdal_config_option("CPL_LOG"):
        pyogrio.set_gdal_config_options({"CPL_LOG": os.devnull})
    pyogrio.raw.write(
        file,
        np.array(wkb, object),
        list(table.values()),
        list(table),
        layer=LAYER,
        geometry_type="Polygon",
        crs=crs_wkt,
        **options,
    )
