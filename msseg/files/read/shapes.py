"""Read the polygons of a GeoPackage, a shapefile or a GeoJSON file.

GDAL is given bytes of a known format, and never a path: a path or a JSON file could name data
elsewhere, which GDAL would fetch.
"""

import io
import json
import os
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyogrio.raw
import rasterio
import shapely
import shapely.geometry

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.files.formats import GEOJSON, GEOPACKAGE, Format
from msseg.files.safety.identity import shapefile_parts

DEGREES = "EPSG:4326"  # rasterio puts the longitude first
# What GDAL makes of a GeoPackage that says that it has no CRS.
UNDEFINED = re.compile(r'\w+\["Undefined (geographic |Cartesian )?SRS"', re.IGNORECASE)


class Shapes(NamedTuple):
    polygons: Array
    crs: Any  # None if the file names none


def read_shapes(name: str, form: Format) -> Shapes:
    if form == GEOJSON:
        geometries, crs = _read_geojson(Path(name).read_bytes())
    else:
        geometries, crs = _read_layer(_package(name) if form == GEOPACKAGE else _zipped(name))
    polygons = polygons_of(shapely.force_2d(geometries))
    if not len(polygons):
        raise InputError("it holds no polygons")
    if not np.isfinite(shapely.get_coordinates(polygons)).all():
        raise InputError("some of its coordinates are not numbers")
    try:
        with rasterio.Env():  # which keeps GDAL from printing the error too
            return Shapes(polygons, rasterio.CRS.from_user_input(crs) if crs else None)
    except rasterio.errors.CRSError as error:
        raise InputError(f"its CRS is not known ({error})") from error


def polygons_of(geometries: Array) -> Array:
    """Collections are taken apart, and points and lines are left out."""
    while (shapely.get_type_id(geometries) > shapely.GeometryType.POLYGON).any():
        geometries = shapely.get_parts(geometries)
    is_polygon = shapely.get_type_id(geometries) == shapely.GeometryType.POLYGON
    polygons: Array = geometries[is_polygon & ~shapely.is_empty(geometries)]
    return polygons


def _read_geojson(data: bytes) -> tuple[Array, str | None]:
    content = json.loads(data)
    if isinstance(content, list):  # as QuPath may export its annotations
        content = {"features": content}
    try:
        features = content.get("features", [content])
        found = [feature.get("geometry", feature) for feature in features]
        geometries = [shapely.geometry.shape(geometry) for geometry in found if geometry]
        crs = content.get("crs") and str(content["crs"].get("properties", {}).get("name"))
    except (AttributeError, LookupError, TypeError, shapely.errors.ShapelyError) as error:
        raise InputError("it is not valid GeoJSON") from error
    if crs:
        code = re.search(r"(?i)(EPSG|ESRI)\b.*\b(\d+)$", crs)
        if not (code or crs.endswith("CRS84")):
            raise InputError("its CRS has no EPSG code: save it as .gpkg")
        crs = f"{code[1].upper()}:{code[2]}" if code else DEGREES
    return np.array(geometries, object), crs


def _package(name: str) -> bytes:
    journal = os.path.realpath(name) + "-wal"
    if os.path.isfile(journal) and Path(journal).stat().st_size:
        raise InputError("another program holds changes to it: close it there")
    data = bytearray(Path(name).read_bytes())
    data[18:20] = b"\1\1"  # SQLite's mark for a database that keeps no such journal
    return bytes(data)


def _zipped(name: str) -> bytes:
    parts = {part.suffix.lower(): part for part in shapefile_parts(name)}
    if ".shx" not in parts:
        raise InputError("a shapefile needs its .shx file beside it")
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for suffix, part in (parts | {".shp": Path(name)}).items():
            archive.writestr(f"area{suffix}", part.read_bytes())
    return file.getvalue()


def _read_layer(data: bytes) -> tuple[Array, str | None]:
    warnings.filterwarnings("ignore", ".*non conformant file extension")
    warnings.filterwarnings("ignore", "Measured \\(M\\) geometry types")
    layers = [
        layer
        for layer, kind in pyogrio.list_layers(data)
        if kind and not re.search("Point|LineString", kind)
    ]
    if len(layers) > 1:
        raise InputError(f"it has {len(layers)} layers of polygons: save one in a file of its own")
    if not layers:
        return np.empty(0, object), None
    facts, _, wkb, _ = pyogrio.raw.read(data, layer=layers[0], columns=[])
    crs = None if UNDEFINED.match(facts["crs"] or "") else facts["crs"]
    return shapely.from_wkb(wkb, on_invalid="fix"), crs
