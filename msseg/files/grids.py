"""Where on Earth an image's pixels lie."""

import io
import warnings
from typing import Any, NamedTuple

import numpy as np
import tifffile

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.extras import load_extra
from msseg.files.source import Metadata, Source
from msseg.grid.boxes import Box, Size, size_of

SAME_PLACE = 0.1  # in pixels; world files and some tools round the transform
RIM_POINTS = 21  # on each side, as GDAL takes to follow its curve in another CRS


class Georeferencing(NamedTuple):
    crs: Any
    transform: Any  # affine; with no georeferencing, a pixel is the unit
    control_points: list[Any]


def read_georeferencing(metadata: Metadata) -> Georeferencing:
    """GDAL reads the GeoTIFF tags from a file of one pixel."""
    rasterio = load_extra("rasterio", "geo", "working with georeferencing")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    file = io.BytesIO()
    tags = [(*tag, True) for tag in metadata.geotags]
    tifffile.imwrite(file, np.zeros((1, 1), np.uint8), extratags=tags)
    with rasterio.MemoryFile(file.getvalue()) as memory, memory.open() as dataset:
        points, points_crs = dataset.gcps
        return Georeferencing(points_crs if points else dataset.crs, dataset.transform, points)


class Grid(NamedTuple):
    size: Size
    crs: Any
    transform: Any

    @classmethod
    def of(cls, source: Source) -> "Grid":
        crs, transform, control_points = read_georeferencing(source.metadata)
        if control_points:
            raise InputError("ground control points make no regular grid: warp it with gdalwarp")
        return cls(source.size[-2:], crs, transform)

    def part(self, box: Box) -> "Grid":
        rows, columns = box
        shift = self.transform.translation(columns.start, rows.start)
        matrix = np.reshape(self.transform, (3, 3)) @ np.reshape(shift, (3, 3))
        return Grid(size_of(box), self.crs, type(shift)(*matrix[:2].flat))

    def pixels_at(self, places: Array, crs: Any) -> Array:
        """The columns and rows at some x and y. They are infinite where this CRS does not reach."""
        if crs and self.crs and crs != self.crs:
            places = _converted(places, crs, self.crs)
        return apply_affine(~self.transform, places)

    def pixel_area(self, other: "Grid") -> float:
        """Of a pixel of the other grid, in this one's pixels. Infinite if it has no place here."""
        middle = np.array(other.size[::-1]) // 2
        corners = apply_affine(other.transform, middle + np.array([(0, 0), (1, 0), (0, 1)]))
        points = self.pixels_at(corners, other.crs)
        if not np.isfinite(points).all():
            return np.inf
        return float(abs(np.linalg.det(points[1:] - points[0])))

    def rim(self) -> Array:
        """The x and y of points all around the grid."""
        height, width = self.size
        corners = np.array([(0, 0), (width, 0), (width, height), (0, height)])
        sides = np.linspace(corners, np.roll(corners, -1, axis=0), RIM_POINTS, axis=1)
        return apply_affine(self.transform, sides.reshape(-1, 2))


def apply_affine(transform: Any, points: Array) -> Array:
    x, y = points.T
    moved = np.empty(points.shape)
    with np.errstate(invalid="ignore"):
        for axis, (per_x, per_y, origin) in enumerate(np.reshape(transform[:6], (2, 3))):
            moved[:, axis] = x * per_x + y * per_y + origin
    return moved


def _converted(places: Array, source_crs: Any, target_crs: Any) -> Array:
    import rasterio.warp
    from rasterio._err import CPLE_BaseError

    try:
        return np.column_stack(rasterio.warp.transform(source_crs, target_crs, *places.T))
    except CPLE_BaseError:
        return np.full(places.shape, np.inf)


def same_grid(first: Metadata, second: Metadata, size: tuple[int, ...]) -> bool:
    if first.geotags == second.geotags:
        return True
    one = read_georeferencing(first)
    other = read_georeferencing(second)
    if one.control_points or other.control_points:
        places = [[(p.row, p.col, p.x, p.y) for p in each.control_points] for each in (one, other)]
        return places[0] == places[1]
    corners = np.array([[0, size[1], 0], [0, 0, size[0]], [1, 1, 1]])
    placed = np.reshape(other.transform, (3, 3)) @ corners
    if one.crs and other.crs and one.crs != other.crs:
        placed[:2] = _converted(placed[:2].T, other.crs, one.crs).T
    found = np.linalg.solve(np.reshape(one.transform, (3, 3)), placed)
    return bool(abs(found - corners).max() < SAME_PLACE)
