"""Write one polygon for each region.

Workers find the corners in each window of the labels. Once a region's corners are all found,
workers join them, place the polygon on the map and encode it. One thread stores the results.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from msseg.arrays import Array
from msseg.files.formats import GEOJSON, Format
from msseg.files.grids import read_georeferencing
from msseg.files.source import Metadata
from msseg.files.vectors.batches import complete_regions, split_into_batches
from msseg.files.vectors.geojson import GeoJson
from msseg.files.vectors.geopackage import GeoPackage
from msseg.files.vectors.layers import Table
from msseg.files.vectors.placement import Placement
from msseg.regions.columns import RegionTable
from msseg.regions.label_map import LabelMap
from msseg.regions.outlines import LABEL, Outlines, first_corners, join_corners
from msseg.workers import Streams

Encoded = TypeVar("Encoded")
Batch = tuple[Array, Table]  # all corners of some regions, and those regions' rows


class Layer(Protocol[Encoded]):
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
) -> None:
    crs, transform, control_points = read_georeferencing(metadata)
    layer: Layer[Any]
    layer = GeoJson.of(crs) if form == GEOJSON else GeoPackage(crs.to_wkt() if crs else None)
    placement = Placement.of(transform, control_points, will_be_reprojected=layer.reprojects)
    empty_table = frames[0][1].rows(np.empty(0, np.intp))

    def batches() -> Iterator[Batch]:
        for regions, table in frames:
            for complete in complete_regions(regions, table.statistics.boxes, workers):
                for corners in split_into_batches(complete, len(empty_table), placement.bends):
                    labels = corners[first_corners(corners), LABEL].astype(np.intp)
                    yield corners, table.rows(labels)

    job = functools.partial(_encode_batch, placement, layer)
    layer.write(path, empty_table, workers.stream(job, batches()))


def _encode_batch(placement: Placement, layer: Layer[Any], batch: Batch) -> Any:
    corners, table = batch
    return layer.encode(placement.place(join_corners(corners)), table)
