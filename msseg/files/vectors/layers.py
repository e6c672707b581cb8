"""Store polygons as GeoJSON or GeoPackage. GDAL does not report every write that fails."""

import contextlib
import io
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import shapely
from pyogrio.util import vsi_path

from msseg.arrays import Array
from msseg.files.magic import is_unicode
from msseg.files.safety.staging import Stage

LAYER = "regions"
OLDER_GEOPACKAGE = {"VERSION": "1.2"}  # which older GDAL reads without a warning
# Longitudes and latitudes to 0.1 mm. The default of 1 cm would distort the pixels of a drone.
IN_DEGREES = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}

Piece = tuple[Array, dict[str, Array]]  # some polygons, and their columns


def write_geojson(path: Path, pieces: Iterable[Piece], crs: Any, in_degrees: bool) -> None:
    """GDAL encodes each piece in memory, and we join their lists of features."""
    options = IN_DEGREES if in_degrees else {}
    separator = b""
    with path.open("wb") as file:
        for number, piece in enumerate(pieces):
            encoded = io.BytesIO()
            try:
                _write_piece(encoded, piece, crs, driver="GeoJSON", layer_options=options)
            except RuntimeError as error:
                raise OSError(f"{error}; GeoJSON cannot hold every CRS, but .gpkg can") from error
            header, opening, rest = encoded.getvalue().partition(b'"features": [')
            if number == 0:
                file.write(header + opening)
            if features := rest.rpartition(b"]")[0].rstrip():
                file.write(separator + features)
                separator = b","
        file.write(b"\n]\n}\n")


def write_geopackage(path: Path, pieces: Iterable[Piece], crs: Any) -> None:
    # pyogrio takes some characters in a path for an archive or a URL, and would write elsewhere.
    probe = str(path.parent / "x")
    is_plain = is_unicode(path.parent) and vsi_path(probe) == probe
    with Stage(overwrite=False) as stage:
        folder = path.parent if is_plain else stage.scratch("-")
        plain = folder / f"{uuid.uuid4().hex}.gpkg"
        count = 0
        try:
            for number, piece in enumerate(pieces):
                options = {"append": number > 0, "dataset_options": OLDER_GEOPACKAGE}
                _write_piece(str(plain), piece, crs, driver="GPKG", **options)
                count += len(piece[0])
                _require_recorded(plain, count, piece[0])
            _require_indexed(plain, count)
        except (RuntimeError, sqlite3.Error) as error:
            # GDAL quotes whole SQL statements before the reason.
            reason = str(error).rpartition("failed: ")[2]
            raise OSError(f"the disk may be full ({reason})") from error
        shutil.move(plain, path)


def _write_piece(target: str | io.BytesIO, piece: Piece, crs: Any, **options: Any) -> None:
    polygons, table = piece
    # Outside the thread that imported pyogrio, GDAL would print each error besides raising it.
    if not pyogrio.get_gdal_config_option("CPL_LOG"):
        pyogrio.set_gdal_config_options({"CPL_LOG": os.devnull})
    pyogrio.raw.write(
        target,
        shapely.to_wkb(polygons),
        list(table.values()),
        list(table),
        layer=LAYER,
        geometry_type="Polygon",
        crs=crs.to_wkt() if crs else None,
        **options,
    )


def _require_recorded(path: Path, count: int, polygons: Array) -> None:
    """GDAL records the count and the extent as it closes the file, where failures go unseen."""
    if not len(polygons):
        return
    counts = _query(path, "SELECT feature_count FROM gpkg_ogr_contents")
    extents = _query(path, "SELECT min_x, min_y, max_x, max_y FROM gpkg_contents")
    if counts != [(count,)] or len(extents) != 1:
        raise sqlite3.DatabaseError("the count of polygons was not stored")
    extent = np.array(extents[0], float)
    bounds = shapely.total_bounds(polygons)
    rounding = 1e-9 * np.abs(bounds).max()  # The extent passes through text.
    if not np.all(np.r_[bounds[:2] - extent[:2], extent[2:] - bounds[2:]] >= -rounding):
        raise sqlite3.DatabaseError("the extent was not stored")


def _require_indexed(path: Path, count: int) -> None:
    """The spatial index, too, is written on closing."""
    for table in LAYER, f"rtree_{LAYER}_geom_rowid":
        if _query(path, f"SELECT count(*) FROM {table}") != [(count,)]:
            raise sqlite3.DatabaseError("some polygons were not stored")


def _query(path: Path, sql: str) -> list[Any]:
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()
