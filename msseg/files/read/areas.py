"""The polygons of a GeoPackage, a shapefile or a GeoJSON file as a mask.

It lets in the pixels whose centres they cover. GDAL is given bytes of a known format, and never a
path: a path or a JSON file could name data elsewhere, which GDAL would fetch.
"""

import functools
import io
import json
import os
import re
import warnings
import zipfile
from dataclasses import dataclass, replace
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
from msseg.files.safety.related import shapefile_parts
from msseg.image.grids import Grid, rpcs_placing, turns
from msseg.image.source import Metadata, Picture, Source
from msseg.tiling.boxes import Blocks, bounded, intersection, size_of, within

# A centre that lies on a side could fall either way in different windows, so GDAL is given the
# cells of a fixed grid.
CELL = 512
KEPT_CELLS = 64  # 16 MB, which spares the thin strips that sample a scene most of the work
# A straight side is curved in another CRS. In pieces of this share of the scene, it is off by
# under a tenth of a pixel, even along a parallel around a pole.
LONGEST_SIDE = 1 / 2000
PIXEL_DECIMALS = 6  # Sides that meet at the antimeridian come out with different rounding errors.
DEGREES = "EPSG:4326"  # rasterio puts the longitude first
# What GDAL makes of a GeoPackage that says that it has no CRS.
UNDEFINED = re.compile(r'\w+\["Undefined (geographic |Cartesian )?SRS"', re.IGNORECASE)


def open_area(name: str, form: Format, source: Source) -> Source:
    polygons, crs = read_shapes(name, form)
    if form != GEOJSON and not crs and rpcs_placing(source.metadata):
        grid = Grid.of(replace(source, metadata=Metadata()))  # Our own polygons are in pixels.
    else:
        grid = Grid.of(source)
    if crs and not source.metadata.geotags:
        raise InputError("it has a CRS, but the image is not georeferenced")
    polygons = _valid(polygons)
    if form == GEOJSON and not crs and grid.crs:
        if np.abs(shapely.total_bounds(polygons)[1::2]).max() > 90:
            raise InputError("it names no CRS, and is not in longitudes and latitudes")
        crs = grid.crs.from_string(DEGREES)
    if crs and grid.crs and crs != grid.crs:
        polygons = polygons_of(_nearby(polygons, crs, grid))
        if grid.crs.is_geographic and not crs.is_geographic:
            polygons, crs = _cut_at_antimeridian(polygons, crs, grid.crs), grid.crs
    copies = [
        shapely.transform(polygons, functools.partial(_in_pixels, crs, grid.shifted(turn)))
        for turn in (turns(grid.crs) if grid.crs else [0])
    ]
    polygons = polygons_of(_valid(np.concatenate(copies)))
    height, width = grid.size
    polygons = polygons[shapely.intersects(shapely.box(0, 0, width, height), polygons)]
    if not len(polygons):
        raise InputError("it does not overlap the image")
    return Source(grid.size, _Area(grid.size, polygons, shapely.bounds(polygons)).window)


def _valid(polygons: Array) -> Array:
    valid: Array = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    return valid


def _nearby(polygons: Array, crs: Any, grid: Grid) -> Array:
    """The parts near the scene, with short sides. Far parts may have no place in its CRS."""
    if bounds := grid.bounds_in(crs):
        boxes = [shapely.box(*np.add(bounds, (turn, 0, turn, 0))) for turn in turns(crs)]
        polygons = np.concatenate([shapely.intersection(polygons, box) for box in boxes])
    left, bottom, right, top = bounds or shapely.total_bounds(polygons)
    parts: Array = shapely.segmentize(polygons, max(right - left, top - bottom) * LONGEST_SIDE)
    return parts


def _cut_at_antimeridian(polygons: Array, crs: Any, degrees: Any) -> Array:
    """GDAL converts them to degrees, and also opens a polygon that holds a pole."""
    import rasterio.warp
    from rasterio._err import CPLE_BaseError

    try:
        shapes = rasterio.warp.transform_geom(crs, degrees, list(polygons))
    except CPLE_BaseError as error:
        raise InputError("its CRS cannot be converted to that of the image") from error
    return np.array([shapely.geometry.shape(shape) for shape in shapes], object)


def _in_pixels(crs: Any, grid: Grid, places: Array) -> Array:
    pixels = grid.pixels_at(places, crs) if len(places) else places
    if not np.isfinite(pixels).all():
        raise InputError("not all of it can be converted to the CRS of the image")
    return pixels.round(PIXEL_DECIMALS)


@dataclass(frozen=True, eq=False)
class _Area:
    size: tuple[int, ...]
    polygons: Array  # in pixels
    bounds: Array

    def window(self, *box: slice) -> Picture:
        box = bounded(box, self.size)
        is_inside = np.zeros(size_of(box), np.uint8)
        for _, cell in Blocks(self.size, (CELL, CELL)).touching(box):
            burnt = _burnt(self, cell[0].start, cell[1].start)
            if burnt is not None:
                part = intersection(cell, box)
                is_inside[within(part, box)] = burnt[within(part, cell)]
        return Picture(is_inside[..., None])


@functools.lru_cache(KEPT_CELLS)
def _burnt(area: _Area, top: int, left: int) -> Array | None:
    """A cell's pixels, or None if no polygon comes near it."""
    import rasterio.features

    low = np.array([left, top])
    high = low + CELL
    is_near = ((area.bounds[:, :2] < high) & (area.bounds[:, 2:] > low)).all(axis=1)
    if not is_near.any():
        return None
    # A long coast is thus handed to GDAL only once, and not for each cell.
    parts = shapely.clip_by_rect(area.polygons[is_near], *low, *high)
    parts = parts[~shapely.is_empty(parts)]
    if not len(parts):
        return None
    transform = rasterio.Affine.translation(left, top)
    burnt: Array = rasterio.features.rasterize(parts, (CELL, CELL), transform=transform, dtype="u1")
    return burnt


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
