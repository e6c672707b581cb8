"""Polygons as a mask: it lets in the pixels whose centres they cover."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from msseg.arrays import Array
from msseg.errors import InputError, load_extra
from msseg.files.formats import GEOJSON, Format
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


def open_area(name: str, form: Format, source: Source) -> Source:
    for module in "rasterio", "pyogrio":
        load_extra(module, "geo", "a mask of polygons")
    from msseg.files.read.shapes import DEGREES, polygons_of, read_shapes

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
