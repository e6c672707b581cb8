"""Write one polygon for each region.

Workers find the corners in each window of the labels. Once a region's corners are all found,
workers join them, place the polygon on the map and encode it. One thread stores the results.
Smoothing needs all outlines at once, and so comes between the joining and the placing.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.files.formats import GEOJSON, Format
from msseg.files.vectors.geojson import GeoJson
from msseg.files.vectors.rings import (
    batch_spans,
    complete_regions,
    labels_of,
    oriented,
    part_of,
    split_into_batches,
)
from msseg.files.vectors.smoothing import whole_coverage
from msseg.image.grids import Georeferencing, apply_affine, read_georeferencing
from msseg.image.source import Metadata
from msseg.regions.columns import RegionTable, Table
from msseg.regions.outlines import Outlines, join_corners, with_every_vertex
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.workers import Streams

Encoded = TypeVar("Encoded")
# Some regions' corners or smooth outlines, and their rows
ShapeBatch = tuple[Array | Outlines, Table]
# Pixels between the vertices of a smooth side that bends. No map curves visibly over so few.
SMOOTH_STEP = 16
# Control points that an affine map misses by less than this many pixels need no spline.
AFFINE_TOLERANCE = 0.01
IN_PIXELS = Georeferencing(crs=None, transform=(1.0, 0.0, 0.0, 0.0, 1.0, 0.0), control_points=[])


class VectorLayer(Protocol[Encoded]):
    """A file format, with a CRS."""

    @property
    def reprojects(self) -> bool: ...

    def encode(self, polygons: Outlines, table: Table) -> Encoded:
        """Runs in the workers."""

    def write(self, path: Path, empty_table: Table, batches: Iterable[Encoded]) -> None:
        """`empty_table` gives the columns' names and types, even if there are no polygons."""


def write_polygons(
    path: Path,
    form: Format,
    frames: Sequence[tuple[LabelMap, RegionTable]],
    metadata: Metadata,
    workers: Streams,
    smooth: float | None,
    budget: Budget,
) -> None:
    """`smooth` is in pixels. It is refused if the outlines would not fit the budget."""
    crs, transform, control_points = (
        read_georeferencing(metadata) if metadata.geotags else IN_PIXELS
    )
    layer = _layer_of(form, crs)
    placement = Placement.of(transform, control_points, will_be_reprojected=layer.reprojects)
    empty_table = frames[0][1].rows(np.empty(0, np.intp))

    def exact_batches(regions: LabelMap, table: RegionTable) -> Iterator[ShapeBatch]:
        for complete in complete_regions(regions, table.statistics.boxes, workers):
            for corners in split_into_batches(complete, len(empty_table), placement.bends):
                yield corners, table.rows(labels_of(corners))

    def smooth_batches(regions: LabelMap, table: RegionTable) -> Iterator[ShapeBatch]:
        labels, outlines = whole_coverage(regions, table.statistics.boxes, workers, smooth, budget)
        areas = table.statistics.area[labels]
        if areas.sum() < math.prod(regions.size):
            from msseg.files.vectors.keeping_areas import with_areas

            outlines = with_areas(outlines, areas, regions.size, smooth or 0)
        for span in batch_spans(outlines, len(empty_table)):
            yield part_of(outlines, span), table.rows(labels[span])

    batches = itertools.starmap(smooth_batches if smooth else exact_batches, frames)
    job = functools.partial(_encode_batch, placement, layer)
    layer.write(path, empty_table, workers.stream(job, itertools.chain.from_iterable(batches)))


def _layer_of(form: Format, crs: Any) -> VectorLayer[Any]:
    if form == GEOJSON:
        return GeoJson.of(crs)
    from msseg.files.vectors.geopackage import GeoPackage

    return GeoPackage(crs.to_wkt() if crs else None)


def _encode_batch(placement: "Placement", layer: VectorLayer[Any], batch: ShapeBatch) -> Any:
    shapes, table = batch
    if isinstance(shapes, Outlines):
        return layer.encode(placement.place(shapes, SMOOTH_STEP), table)
    return layer.encode(placement.place(join_corners(shapes)), table)


@dataclass(frozen=True)
class Placement:
    """Moves polygons from an image's pixels to its map coordinates."""

    transform: Any  # affine, or None for a spline through the control points
    control_points: list[Any]
    bends: bool  # whether straight sides end up curved

    @classmethod
    def of(cls, transform: Any, control_points: list[Any], will_be_reprojected: bool) -> Self:
        if control_points:
            transform = _affine_through(control_points)
        return cls(transform, control_points, bends=will_be_reprojected or transform is None)

    def place(self, outlines: Outlines, step: int = 1) -> Outlines:
        """Sides that bend get a vertex every `step` pixels."""
        if self.bends:
            outlines = with_every_vertex(outlines, step)
        outlines = outlines._replace(vertices=self._to_map(outlines.vertices))
        return oriented(outlines)

    def _to_map(self, pixels: Array) -> Array:
        if self.transform is not None:
            return apply_affine(self.transform, pixels)
        import rasterio.transform

        # Unlike a polynomial, a thin plate spline passes through every point.
        # GDAL's spline can be neither pickled nor shared by threads, so each call fits its own.
        points = self.control_points
        with rasterio.Env(), rasterio.transform.GCPTransformer(points, tps=True) as spline:
            return _apply_spline(spline, pixels.astype(np.float64))


def _affine_through(points: list[Any]) -> Any:
    """The affine transform that meets all control points, or None if there is none."""
    import rasterio.transform

    pixels = np.array([(point.col, point.row) for point in points])
    places = np.array([(point.x, point.y) for point in points])
    # Two opposite corners are enough for GDAL, which then takes north to be up.
    is_diagonal = len(points) == 2 and np.ptp(pixels, axis=0).all() and np.ptp(places, axis=0).all()
    if not is_diagonal and not (_spans_a_plane(pixels) and _spans_a_plane(places)):
        raise InputError("polygons need three ground control points that are not on one line")
    transform = rasterio.transform.from_gcps(points)
    miss = np.abs(apply_affine(transform, pixels) - places).max()
    pixel_size = abs(transform.determinant) ** 0.5
    return transform if miss <= AFFINE_TOLERANCE * pixel_size else None


def _spans_a_plane(points: Array) -> bool:
    return bool(np.isfinite(points).all() and np.linalg.matrix_rank(points - points[0]) == 2)


def _apply_spline(spline: Any, pixels: Array) -> Array:
    places = np.column_stack(spline.xy(rows=pixels[:, 1], cols=pixels[:, 0], offset="ul"))
    if not np.isfinite(places).all():
        raise InputError("the ground control points contradict each other")
    return places
