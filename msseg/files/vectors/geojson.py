"""Store polygons as GeoJSON: workers encode the features, and one thread joins the text.

Only polygons with a CRS need GDAL, which is slow to import.
"""

import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from msseg.files.tables.decimals import MOST_DIGITS, format_rows
from msseg.files.vectors.rings import oriented, to_wkb
from msseg.regions.columns import Table
from msseg.regions.outlines import Outlines
from msseg.tiling.workers import spans

# Longitudes and latitudes to 0.1 mm. The default of 1 cm would distort the pixels of a drone.
DECIMALS = 9
IN_DEGREES = {"RFC7946": "YES", "COORDINATE_PRECISION": str(DECIMALS)}
EPSG_CONFIDENCE = 90  # percent: the same CRS, perhaps under another name
HEADER_WITHOUT_CRS = b'{\n"type": "FeatureCollection",\n"name": "regions",\n'
FEATURES_START = b'"features": ['
FEATURE = (
    b'{"type":"Feature","properties":{%s},"geometry":{"type":"Polygon","coordinates":[[[%s]]]%s}}'
)
QUPATH_PLANE = b',"plane":{"c":-1,"z":0,"t":%d}'  # -1 for all channels
FEW_DECIMALS = 3  # millimetres, or thousandths of a pixel
BETWEEN_VERTICES = "],["
VERTICES_AT_ONCE = 2**15  # GDAL and GEOS take about 100 bytes for each


@dataclass(frozen=True)
class GeoJson:
    crs_wkt: str | None
    reprojects: bool

    @classmethod
    def of(cls, crs: Any) -> Self:
        """GeoJSON names a CRS only by its code. Without one, it holds longitudes and latitudes."""
        if not crs:
            return cls(None, reprojects=False)
        if code := crs.to_epsg(EPSG_CONFIDENCE):
            return cls(crs.from_epsg(code).to_wkt(), reprojects=False)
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
        header = HEADER_WITHOUT_CRS
        if self.crs_wkt:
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
        import rasterio.warp
        from rasterio._err import CPLE_BaseError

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
        from msseg.files.vectors.geopackage import write_layer

        options = IN_DEGREES if self.reprojects else {}
        file = io.BytesIO()
        try:
            write_layer(file, wkb, table, self.crs_wkt, driver="GeoJSON", layer_options=options)
        except RuntimeError as error:
            raise OSError(f"{error}; GeoJSON cannot hold every CRS, but .gpkg can") from error
        return file.getvalue()


def _features(polygons: Outlines, table: Table, for_qupath: bool = False) -> bytes:
    all_properties = _json_properties(table)
    if for_qupath:
        all_properties = [_as_detection(properties) for properties in all_properties]
    rings = _json_rings(polygons)
    ring_counts = np.diff(polygons.polygon_offsets).tolist()
    coordinates = (b"]],[[".join(itertools.islice(rings, count)) for count in ring_counts)
    planes = [b""] * len(ring_counts)
    if for_qupath and "frame" in table:
        planes = [QUPATH_PLANE % frame for frame in table["frame"].tolist()]
    rows = zip(all_properties, coordinates, planes, strict=True)
    return b",\n".join([FEATURE % row for row in rows])


def _as_detection(properties: bytes) -> bytes:
    """QuPath reads only its own properties, and takes only numbers for measurements."""
    numbers = re.sub(rb',"\w+":null', b"", properties) if b":null" in properties else properties
    return b'%s,"objectType":"detection","measurements":{%s}' % (properties, numbers)


def _json_properties(table: Table) -> list[bytes]:
    """Each row's names and values. A GIS takes a column's type from how its numbers look."""
    first, *others = (f"{json.dumps(name)}:" for name in table)
    numbers = np.column_stack(list(table.values()))
    is_real = [column.dtype.kind == "f" for column in table.values()]
    text, _ = format_rows(numbers, [*(f",{name}" for name in others), "\n"], is_real)
    if not np.isfinite(numbers).all():  # JSON has no NaN and no infinity.
        text = re.sub(rb":(nan|-?inf)", b":null", text)
    return [first.encode() + line for line in text.splitlines()]


def _json_rings(polygons: Outlines) -> Iterator[bytes]:
    """Each ring's vertices, exactly, and without the brackets at its two ends."""
    vertices, offsets, _ = polygons
    # Pixels and most grids in metres have short numbers, which we print four times as fast as GEOS.
    is_small = np.abs(vertices).max() < 10 ** (MOST_DIGITS - FEW_DECIMALS)
    if is_small and (vertices.round(FEW_DECIMALS) == vertices).all():
        text, starts = format_rows(vertices, [",", BETWEEN_VERTICES], digits=MOST_DIGITS)
        for start, stop in itertools.pairwise(starts[offsets].tolist()):
            yield text[start : stop - len(BETWEEN_VERTICES)]
        return
    import shapely

    cuts = np.flatnonzero(np.diff(offsets[:-1] // VERTICES_AT_ONCE)) + 1
    for first, stop in itertools.pairwise([0, *cuts, len(offsets) - 1]):
        lengths = np.diff(offsets[first : stop + 1])
        rings = np.arange(len(lengths)).repeat(lengths)
        lines = shapely.linestrings(vertices[offsets[first] : offsets[stop]], indices=rings)
        for line in shapely.to_geojson(lines):
            yield line[line.index("[[") + 2 : line.rindex("]]")].encode()
