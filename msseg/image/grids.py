"""Where on Earth an image's pixels lie."""

import io
import warnings
from typing import Any, NamedTuple

import numpy as np
import tifffile

from msseg.arrays import Array
from msseg.errors import InputError, load_extra
from msseg.image.source import Metadata, Source
from msseg.tiling.boxes import Box, Size, size_of

SAME_PLACE = 0.1  # in pixels; world files and some tools round the transform
RPC_TAG = 50844
MOST_RIM_POINTS = 10_000  # that PROJ takes on each side, to follow its curve in another CRS
RIM_STEP = 4  # pixels between those
LATTICE = 11  # points along each axis, at which a grid is tried in another CRS

Bounds = tuple[float, float, float, float]  # the least x and y, and the greatest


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


def rpcs_placing(metadata: Metadata) -> Any:
    """The RPCs, a model of a satellite's camera, if nothing else places the image."""
    rpcs = next((value for code, _, _, value in metadata.geotags if code == RPC_TAG), None)
    return rpcs if rpcs and read_georeferencing(metadata).transform.is_identity else None


def turns(crs: Any) -> tuple[int, ...]:
    """The shifts of x that leave a place where it is: a longitude of 190 is one of -170."""
    return (0, -360, 360) if crs.is_geographic and crs.units_factor[0].lower() == "degree" else (0,)


class Grid(NamedTuple):
    size: Size
    crs: Any
    transform: Any

    @classmethod
    def of(cls, source: Source) -> "Grid":
        crs, transform, control_points = read_georeferencing(source.metadata)
        if control_points:
            raise InputError("ground control points make no regular grid: warp it with gdalwarp")
        if rpcs_placing(source.metadata):
            raise InputError("RPCs make no regular grid: warp the scene with gdalwarp -rpc")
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

    def shifted(self, x: float) -> "Grid":
        a, b, origin, *others = self.transform[:6]
        return self._replace(transform=type(self.transform)(a, b, origin + x, *others))

    def bounds_in(self, crs: Any) -> Bounds | None:
        """None if some of the grid has no place there, such as the corners of a round world map.

        GDAL allows for a pole within the grid. Longitudes run past 180 across the antimeridian.
        """
        import rasterio.warp
        from rasterio._err import CPLE_BaseError

        height, width = self.size
        lattice = np.meshgrid(np.linspace(0, width, LATTICE), np.linspace(0, height, LATTICE))
        places = apply_affine(self.transform, np.reshape(lattice, (2, -1)).T)
        own = (*places.min(axis=0), *places.max(axis=0))
        if crs == self.crs:
            return own
        places = _converted(places, self.crs, crs)
        if not np.isfinite(places).all():
            return None
        points = int(np.clip(max(self.size) // RIM_STEP, 2, MOST_RIM_POINTS))
        try:
            with rasterio.Env():  # which keeps GDAL from printing the error too
                rim = rasterio.warp.transform_bounds(self.crs, crs, *own, points)
        except CPLE_BaseError:
            return None
        left, bottom, right, top = rim
        if crs.is_geographic:
            return left, bottom, right + 360 * (right < left), top
        # GDAL follows only the rim, which for a map of the world may lie amid the other CRS.
        places = np.vstack([places, (left, bottom), (right, top)])
        return (*places.min(axis=0), *places.max(axis=0))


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
    if rpcs_placing(first) or rpcs_placing(second):
        return bool(rpcs_placing(first) == rpcs_placing(second))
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
