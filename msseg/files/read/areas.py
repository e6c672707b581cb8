"""Polygons as a mask: it lets in the pixels whose centres they cover."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.extras import load_extra
from msseg.files.formats import GEOJSON, Format
from msseg.files.grids import Grid
from msseg.files.source import Picture, Source
from msseg.grid.boxes import Blocks, bounded, intersection, size_of, within

# A centre that lies on a side could fall either way in different windows, so GDAL is given the
# cells of a fixed grid.
CELL = 512
KEPT_CELLS = 64  # 16 MB, which spares the thin strips that sample a scene most of the work
# A straight side is curved in another CRS. In pieces of this share of the scene, it is off by
# under a tenth of a pixel in a scene of Sentinel-2.
LONGEST_SIDE = 1 / 100
NEARBY = 0.1  # the share of the scene's size, around it, within which polygons are converted


def open_area(name: str, form: Format, source: Source) -> Source:
    for module in "rasterio", "pyogrio":
        load_extra(module, "geo", "a mask of polygons")
    from msseg.files.read.shapes import DEGREES, polygons_of, read_shapes

    grid = Grid.of(source)
    polygons, crs = read_shapes(name, form)
    if crs and not source.metadata.geotags:
        raise InputError("it has a CRS, but the image is not georeferenced")
    polygons = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    if form == GEOJSON and not crs and grid.crs:
        if np.abs(shapely.total_bounds(polygons)[1::2]).max() > 90:
            raise InputError("it names no CRS, and is not in longitudes and latitudes")
        crs = grid.crs.from_string(DEGREES)
    if crs and grid.crs and crs != grid.crs:
        polygons = _nearby(polygons, crs, grid)
    polygons = shapely.transform(polygons_of(polygons), lambda xy: _in_pixels(xy, crs, grid))
    height, width = grid.size
    polygons = polygons[shapely.intersects(shapely.box(0, 0, width, height), polygons)]
    if not len(polygons):
        raise InputError("it does not overlap the image")
    return Source(grid.size, _Area(grid.size, polygons, shapely.bounds(polygons)).window)


def _nearby(polygons: Array, crs: Any, grid: Grid) -> Array:
    """The parts near the scene, with short sides. Far parts may have no place in its CRS."""
    from rasterio import Affine

    rim = Grid(grid.size, crs, Affine.identity()).pixels_at(grid.rim(), grid.crs)
    if not np.isfinite(rim).all():
        raise InputError("its CRS cannot be converted to that of the image")
    low, high = rim.min(axis=0), rim.max(axis=0)
    turns = [0]
    if crs.is_geographic and grid.crs.is_projected and high[0] - low[0] > 180:
        low[0], high[0] = np.sort(rim[:, 0] % 360)[[0, -1]]  # It lies across the antimeridian.
        turns.append(-360)
    margin = (high - low) * NEARBY
    boxes = [shapely.box(*(low - margin + (x, 0)), *(high + margin + (x, 0))) for x in turns]
    near = np.concatenate([shapely.intersection(polygons, box) for box in boxes])
    parts: Array = shapely.segmentize(near, (high - low).max() * LONGEST_SIDE)
    return parts


def _in_pixels(places: Array, crs: Any, grid: Grid) -> Array:
    pixels = grid.pixels_at(places, crs) if len(places) else places
    if not np.isfinite(pixels).all():
        raise InputError("it reaches beyond what the CRS of the image can hold")
    return pixels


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
