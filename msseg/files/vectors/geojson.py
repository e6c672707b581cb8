"""Store polygons as GeoJSON: workers encode the features, and one thread joins the text."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import rasterio
import rasterio.warp
import shapely
from rasterio._err import CPLE_BaseError

from msseg.arrays import Array
from msseg.files.vectors.layers import Table, encode_layer
from msseg.files.vectors.rings import oriented, to_wkb
from msseg.regions.outlines import Outlines
from msseg.workers import spans

# Longitudes and latitudes to 0.1 mm. The default of 1 cm would distort the pixels of a drone.
DECIMALS = 9
IN_DEGREES = {"RFC7946": "YES", "COORDINATE_PRECISION": str(DECIMALS)}
EPSG_CONFIDENCE = 90  # percent: the same CRS, perhaps under another name
FEATURES_START = b'"features": ['
VERTICES_AT_ONCE = 2**15  # GDAL and GEOS take about 100 bytes for each


@dataclass(frozen=True)
class GeoJson:
    crs_wkt: str | None
    reprojects: bool

    @classmethod
    def of(cls, crs: rasterio.CRS | None) -> Self:
        """GeoJSON names a CRS only by its code. Without one, it holds longitudes and latitudes."""
        if not crs:
            return cls(None, reprojects=False)
        if code := crs.to_epsg(EPSG_CONFIDENCE):
            return cls(rasterio.CRS.from_epsg(code).to_wkt(), reprojects=False)
        return cls(crs.to_wkt(), reprojects=True)

    def encode(self, polygons: Outlines, table: Table) -> bytes:
        """Features, one a line. GDAL would take several times the time and the memory."""
        if not self.reprojects:
            return _features(polygons, table, for_qupath=not self.crs_wkt)
        if in_degrees := self._in_degrees(polygons):
            return _features(in_degrees, table)
        text = self._encode_with_gdal(to_wkb(polygons), table)
        return text.partition(FEATURES_START)[2].rpartition(b"]")[0].strip()

    def write(self, path: Path, empty_table: Table, batches: Iterable[bytes]) -> None:
        header = self._encode_with_gdal([], empty_table).partition(FEATURES_START)[0]
        with path.open("wb") as file:
            file.write(header + FEATURES_START)
            separator = b"\n"
            for features in batches:
                file.write(separator)
                file.write(features)
                separator = b",\n"
            file.write(b"\n]\n}\n")

    def _in_degrees(self, polygons: Outlines) -> Outlines | None:
        """None where GDAL has to cut or refuse them: at the antimeridian, a pole or a map's rim."""
        degrees = np.empty_like(polygons.vertices)
        for part in spans(len(degrees), VERTICES_AT_ONCE):
            x, y = polygons.vertices[part].T
            try:
                degrees[part].T[:] = rasterio.warp.transform(self.crs_wkt, "EPSG:4326", x, y)
            except CPLE_BaseError:
                return None
        if not (np.abs(degrees) < (180, 90)).all() or np.ptp(degrees[:, 0]) >= 180:
            return None
        return oriented(polygons._replace(vertices=degrees.round(DECIMALS)))

    def _encode_with_gdal(self, wkb: list[bytes], table: Table) -> bytes:
        options = IN_DEGREES if self.reprojects else {}
        try:
            return encode_layer(wkb, table, self.crs_wkt, driver="GeoJSON", layer_options=options)
        except RuntimeError as error:
            raise OSError(f"{error}; GeoJSON cannot hold every CRS, but .gpkg can") from error


def _features(polygons: Outlines, table: Table, for_qupath: bool = False) -> bytes:
    pattern = ",".join(f"{json.dumps(name)}:%s" for name in table)
    all_properties = (pattern % row for row in zip(*map(_json_values, table.values()), strict=True))
    if for_qupath:
        all_properties = (_as_detection(properties) for properties in all_properties)
    geometry = '{"type":"Polygon","coordinates":[%s]}'
    feature = '{"type":"Feature","properties":{%s},"geometry":' + geometry + "}"
    rings = _json_rings(polygons)
    ring_counts = np.diff(polygons.polygon_offsets).tolist()
    coordinates = (",".join(itertools.islice(rings, count)) for count in ring_counts)
    rows = zip(all_properties, coordinates, strict=True)
    return ",\n".join(feature % row for row in rows).encode()


def _as_detection(properties: str) -> str:
    """QuPath reads only its own properties, and takes only numbers for measurements."""
    numbers = re.sub(r',"\w+":null', "", properties) if "null" in properties else properties
    return f'{properties},"objectType":"detection","measurements":{{{numbers}}}'


def _json_rings(polygons: Outlines) -> Iterator[str]:
    """Each ring's list of vertices. GEOS prints them exactly, and releases the GIL."""
    offsets = polygons.ring_offsets
    cuts = np.flatnonzero(np.diff(offsets[:-1] // VERTICES_AT_ONCE)) + 1
    for first, stop in itertools.pairwise([0, *cuts, len(offsets) - 1]):
        lengths = np.diff(offsets[first : stop + 1])
        vertices = polygons.vertices[offsets[first] : offsets[stop]]
        lines = shapely.linestrings(vertices, indices=np.arange(len(lengths)).repeat(lengths))
        for text in shapely.to_geojson(lines):
            yield text[text.index("[") : text.rindex("]") + 1]


def _json_values(column: Array) -> Array:
    """JSON has no NaN and no infinity."""
    values = column.astype(object)
    values[~np.isfinite(column)] = "null"
    return values
