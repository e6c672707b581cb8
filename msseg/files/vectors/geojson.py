"""Store polygons as GeoJSON: workers encode the features, and one thread joins the text."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import rasterio
import shapely

from msseg.arrays import Array
from msseg.files.vectors.layers import NO_POLYGONS, Table, encode_layer

# Longitudes and latitudes to 0.1 mm. The default of 1 cm would distort the pixels of a drone.
IN_DEGREES = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}
EPSG_CONFIDENCE = 90  # percent: the same CRS, perhaps under another name
FEATURES_START = b'"features": ['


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

    def encode(self, polygons: Array, table: Table) -> bytes:
        """Features, one a line."""
        if self.reprojects:  # GDAL also cuts the polygons that cross the antimeridian.
            text = self._encode_with_gdal(polygons, table)
            return text.partition(FEATURES_START)[2].rpartition(b"]")[0].strip()
        # GEOS releases the GIL, and needs a fraction of GDAL's time and memory.
        properties = ",".join(f"{json.dumps(name)}:%s" for name in table)
        feature = '{"type":"Feature","properties":{' + properties + '},"geometry":%s}'
        rows = zip(*map(_json_values, table.values()), shapely.to_geojson(polygons), strict=True)
        return ",\n".join(feature % row for row in rows).encode()

    def write(self, path: Path, empty_table: Table, batches: Iterable[bytes]) -> None:
        header = self._encode_with_gdal(NO_POLYGONS, empty_table).partition(FEATURES_START)[0]
        with path.open("wb") as file:
            file.write(header + FEATURES_START)
            separator = b"\n"
            for features in batches:
                file.write(separator)
                file.write(features)
                separator = b",\n"
            file.write(b"\n]\n}\n")

    def _encode_with_gdal(self, polygons: Array, table: Table) -> bytes:
        options = IN_DEGREES if self.reprojects else {}
        try:
            return encode_layer(
                polygons, table, self.crs_wkt, driver="GeoJSON", layer_options=options
            )
        except RuntimeError as error:
            raise OSError(f"{error}; GeoJSON cannot hold every CRS, but .gpkg can") from error


def _json_values(column: Array) -> Array:
    """JSON has no NaN and no infinity."""
    values = column.astype(object)
    values[~np.isfinite(column)] = "null"
    return values
