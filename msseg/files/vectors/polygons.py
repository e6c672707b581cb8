"""Write one polygon for each region.

Workers find the corners in each window of the labels. Once a region's corners are all found,
workers join them, place the polygon on the map and encode it. One thread stores the results.
Smoothing needs all outlines at once, and so comes between the joining and the placing.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from msseg.arrays import Array
from msseg.files.formats import GEOJSON, Format
from msseg.files.vectors.batches import (
    batch_starts,
    complete_regions,
    labels_of,
    split_into_batches,
)
from msseg.files.vectors.coverage import whole_coverage
from msseg.files.vectors.geojson import GeoJson
from msseg.files.vectors.geopackage import GeoPackage
from msseg.files.vectors.layers import Table
from msseg.files.vectors.placement import Placement
from msseg.files.vectors.restoring import with_areas
from msseg.files.vectors.rings import part_of
from msseg.image.grids import read_georeferencing
from msseg.image.source import Metadata
from msseg.regions.columns import RegionTable
from msseg.regions.outlines import Outlines, join_corners
from msseg.tiling.label_map import LabelMap
from msseg.tiling.workers import Streams

Encoded = TypeVar("Encoded")
Batch = tuple[Array | Outlines, Table]  # some regions' corners or smooth outlines, and their rows
# Pixels between the vertices of a smooth side that bends. No map curves visibly over so few.
SMOOTH_STEP = 16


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
    smooth: float | None = None,
    memory: int | None = None,
) -> None:
    """`smooth` is in pixels. It is refused if it would take over `memory` bytes."""
    crs, transform, control_points = read_georeferencing(metadata)
    layer: Layer[Any]
    layer = GeoJson.of(crs) if form == GEOJSON else GeoPackage(crs.to_wkt() if crs else None)
    placement = Placement.of(transform, control_points, will_be_reprojected=layer.reprojects)
    empty_table = frames[0][1].rows(np.empty(0, np.intp))

    def exact_batches(regions: LabelMap, table: RegionTable) -> Iterator[Batch]:
        for complete in complete_regions(regions, table.statistics.boxes, workers):
            for corners in split_into_batches(complete, len(empty_table), placement.bends):
                yield corners, table.rows(labels_of(corners))

    def smooth_batches(regions: LabelMap, table: RegionTable) -> Iterator[Batch]:
        labels, outlines = whole_coverage(regions, table.statistics.boxes, workers, smooth, memory)
        outlines = with_areas(outlines, table.statistics.area[labels], regions.size, smooth or 0)
        vertices = np.diff(outlines.ring_offsets[outlines.polygon_offsets])
        starts = batch_starts(vertices, len(empty_table))
        for span in itertools.starmap(slice, itertools.pairwise([*starts, len(labels)])):
            yield part_of(outlines, span), table.rows(labels[span])

    batches = itertools.starmap(smooth_batches if smooth else exact_batches, frames)
    job = functools.partial(_encode_batch, placement, layer)
    layer.write(path, empty_table, workers.stream(job, itertools.chain.from_iterable(batches)))


def _encode_batch(placement: Placement, layer: Layer[Any], batch: Batch) -> Any:
    shapes, table = batch
    if isinstance(shapes, Outlines):
        return layer.encode(placement.place(shapes, SMOOTH_STEP), table)
    return layer.encode(placement.place(join_corners(shapes)), table)
