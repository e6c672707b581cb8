"""Where on Earth an image's pixels lie."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile

from msseg.extras import load_extra
from msseg.files.source import Metadata

SAME_PLACE = 0.1  # in pixels; world files and some tools round the transform


@contextlib.contextmanager
def georeferencing(metadata: Metadata) -> Iterator[Any]:
    """A GDAL dataset of one pixel, with the CRS, transform and control points of the tags."""
    rasterio = load_extra("rasterio", "geo", "comparing two georeferencings")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    file = io.BytesIO()
    tags = [(*tag, True) for tag in metadata.geotags]
    tifffile.imwrite(file, np.zeros((1, 1), np.uint8), extratags=tags)
    with rasterio.MemoryFile(file.getvalue()) as memory, memory.open() as dataset:
        yield dataset


def same_grid(first: Metadata, second: Metadata, size: tuple[int, int]) -> bool:
    with georeferencing(first) as one, georeferencing(second) as other:
        if one.gcps[0] or other.gcps[0]:
            places = [[(p.row, p.col, p.x, p.y) for p in each.gcps[0]] for each in (one, other)]
            return places[0] == places[1]
        rows, columns = np.array([0, 0, size[0]]), np.array([0, size[1], 0])
        xs, ys = other.xy(rows, columns, offset="ul")
        if one.crs and other.crs and one.crs != other.crs:
            import rasterio.warp

            xs, ys = rasterio.warp.transform(other.crs, one.crs, xs, ys)
        found = np.reshape((~one.transform)[:6], (2, 3)) @ [xs, ys, np.ones(3)]
    return bool(abs(found - [columns, rows]).max() < SAME_PLACE)
