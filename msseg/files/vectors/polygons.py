"""Write one polygon for each region, tracing a strip of rows at a time."""

import collections
import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio.features
import shapely

from msseg.arrays import Array
from msseg.files.formats import GEOJSON, Format
from msseg.files.grids import read_georeferencing
from msseg.files.source import Metadata
from msseg.files.vectors.layers import write_geojson, write_geopackage
from msseg.files.vectors.placement import placer
from msseg.regions.label_map import LabelMap
from msseg.regions.statistics import BOTTOM, TOP, Statistics
from msseg.workers import Streams, spans

STRIP_PIXELS = 2_200_000


def write_polygons(
    path: Path,
    form: Format,
    regions: LabelMap,
    statistics: Statistics,
    metadata: Metadata,
    workers: Streams,
) -> None:
    warnings.filterwarnings("ignore", "'crs' was not provided")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    crs, transform, control_points = read_georeferencing(metadata)
    # GeoJSON can name a CRS only by its code. Without one, it must hold longitudes and latitudes.
    in_degrees = False
    if form == GEOJSON and crs:
        if code := crs.to_epsg(90):
            crs = rasterio.CRS.from_epsg(code)
        else:
            in_degrees = True
    with placer(transform, control_points, will_be_reprojected=in_degrees) as place:
        pieces = (
            (place(outlines), statistics.table(metadata.band_numbers, labels))
            for labels, outlines in _outlines(regions, statistics.shape)
        )
        if form == GEOJSON:
            write_geojson(path, pieces, crs, in_degrees)
        else:
            write_geopackage(path, pieces, crs)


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
