"""Write one polygon for each region, tracing a strip of rows at a time."""

import collections
import io
import itertools
import shutil
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import rasterio.features
import shapely
import tifffile
from pyogrio.util import vsi_path

from msseg.arrays import Array
from msseg.errors import OutputError
from msseg.files.formats import GEOJSON, Format
from msseg.files.magic import is_unicode
from msseg.files.source import Metadata
from msseg.files.staging import Stage
from msseg.regions.label_map import LabelMap
from msseg.regions.statistics import BOTTOM, TOP, Statistics
from msseg.workers import spans

STRIP_PIXELS = 2_200_000
OLDER_GEOPACKAGE = {"VERSION": "1.2"}  # which older GDAL reads without a warning


def write_polygons(
    path: Path, form: Format, regions: LabelMap, statistics: Statistics, metadata: Metadata
) -> None:
    # pyogrio takes some characters in a path for an archive or a URL, and would write elsewhere.
    with Stage(overwrite=False) as stage:
        is_plain = is_unicode(path.parent) and vsi_path(str(path.parent / "x")) == str(
            path.parent / "x"
        )
        folder = path.parent if is_plain else stage.scratch("-")
        plain = folder / f"{uuid.uuid4().hex}.{form.name.lower()}"
        try:
            _write(plain, form, regions, statistics, metadata)
        except RuntimeError as error:
            hint = "; GeoJSON cannot hold every CRS, but .gpkg can" * (form == GEOJSON)
            raise OutputError(f"cannot write {path.name}: {error}{hint}") from error
        shutil.move(plain, path)


def _write(
    path: Path, form: Format, regions: LabelMap, statistics: Statistics, metadata: Metadata
) -> None:
    warnings.filterwarnings("ignore", "'crs' was not provided")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    crs, transform = _georeferencing(metadata)
    matrix = np.reshape(transform[:6], (2, 3)).T
    # GeoJSON can name a CRS only by its code. Without one, it must hold longitudes and latitudes.
    options = {}
    if form == GEOJSON and crs:
        if code := crs.to_epsg(90):
            crs = rasterio.CRS.from_epsg(code)
        else:
            options["RFC7946"] = "YES"
    for labels, outlines in _outlines(regions, statistics.shape):
        table = statistics.table(metadata.band_numbers, labels)
        placed = shapely.transform(
            outlines, lambda xy: xy[:, :1] * matrix[0] + xy[:, 1:] * matrix[1] + matrix[2]
        )
        pyogrio.raw.write(
            str(path),
            shapely.to_wkb(shapely.orient_polygons(placed)),
            list(table.values()),
            list(table),
            layer="regions",
            driver=form.name,
            geometry_type="Polygon",
            crs=crs.to_wkt() if crs else None,
            append=path.exists(),
            layer_options=options,
            dataset_options={} if form == GEOJSON else OLDER_GEOPACKAGE,
        )


def _georeferencing(metadata: Metadata) -> tuple[Any, Any]:
    """GDAL reads the GeoTIFF tags from a file of one pixel. With none, a pixel is the unit."""
    file = io.BytesIO()
    tifffile.imwrite(
        file, np.zeros((1, 1), np.uint8), extratags=[(*tag, True) for tag in metadata.geotags]
    )
    with rasterio.MemoryFile(file.getvalue()) as memory, memory.open() as dataset:
        points, crs = dataset.gcps
        return (
            (crs, rasterio.transform.from_gcps(points))
            if points
            else (dataset.crs, dataset.transform)
        )


def _outlines(regions: LabelMap, shapes: Array) -> Iterator[tuple[Array, Array]]:
    """The labels that end in each strip, rising, and their polygons in pixels."""
    waiting = collections.defaultdict(list)
    for rows in spans(regions.size[0], STRIP_PIXELS / regions.size[1]):
        labels, pieces = _trace(regions.rows(rows), rows.start)
        is_whole = (shapes[labels, TOP] >= rows.start) & (shapes[labels, BOTTOM] <= rows.stop)
        for label, piece in zip(labels[~is_whole].tolist(), pieces[~is_whole], strict=True):
            waiting[label].append(piece)
        ended = [label for label in waiting if shapes[label, BOTTOM] <= rows.stop]
        # Simplifying by 0 drops the corners that the seams left on straight sides.
        joined = shapely.simplify([shapely.union_all(waiting.pop(label)) for label in ended], 0)
        labels = np.concatenate([labels[is_whole], np.array(ended, np.intp)])
        if len(labels) or rows.stop == regions.size[0]:
            yield np.sort(labels), np.concatenate([pieces[is_whole], joined])[labels.argsort()]


def _trace(labels: Array, top: int) -> tuple[Array, Array]:
    values, rings, corners, ring_lengths = [], [0], [np.empty(0)], [0]
    for shape, value in rasterio.features.shapes(labels, labels > 0, connectivity=4):
        values.append(value)
        rings.append(len(shape["coordinates"]))
        for ring in shape["coordinates"]:
            corners.append(np.fromiter(itertools.chain.from_iterable(ring), float, 2 * len(ring)))
            ring_lengths.append(len(ring))
    points = np.concatenate(corners).reshape(-1, 2) + np.array([0, top])
    offsets = np.cumsum(ring_lengths), np.cumsum(rings)
    return np.array(values, np.intp), shapely.from_ragged_array(
        shapely.GeometryType.POLYGON, points, offsets
    )
