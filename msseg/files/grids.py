"""Where on Earth an image's pixels lie."""

import io
import warnings
from typing import Any, NamedTuple

import numpy as np
import tifffile

from msseg.extras import load_extra
from msseg.files.source import Metadata

SAME_PLACE = 0.1  # in pixels; world files and some tools round the transform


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


def same_grid(first: Metadata, second: Metadata, size: tuple[int, ...]) -> bool:
    one = read_georeferencing(first)
    other = read_georeferencing(second)
    if one.control_points or other.control_points:
        places = [[(p.row, p.col, p.x, p.y) for p in each.control_points] for each in (one, other)]
        return places[0] == places[1]
    corners = np.array([[0, size[1], 0], [0, 0, size[0]], [1, 1, 1]])
    placed = np.reshape(other.transform, (3, 3)) @ corners
    if one.crs and other.crs and one.crs != other.crs:
        import rasterio.warp

        placed[:2] = rasterio.warp.transform(other.crs, one.crs, *placed[:2])
    found = np.linalg.solve(np.reshape(one.transform, (3, 3)), placed)
    return bool(abs(found - corners).max() < SAME_PLACE)
