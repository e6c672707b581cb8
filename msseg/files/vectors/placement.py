"""Move polygons from an image's pixels to its map coordinates."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import rasterio.transform
import shapely

from msseg.arrays import Array
from msseg.errors import InputError

# Control points that an affine map misses by less than this many pixels need no spline.
AFFINE_TOLERANCE = 0.01

Placer = Callable[[Array], Array]


@contextlib.contextmanager
def placer(transform: Any, points: list[Any], will_be_reprojected: bool) -> Iterator[Placer]:
    """Gives a function from polygons in pixels to polygons on the map."""
    if points:
        transform = _affine_through(points)
    if transform is not None:
        to_map = functools.partial(_apply_affine, transform)
        yield functools.partial(_place, to_map, bends=will_be_reprojected)
        return
    # Unlike a polynomial, a thin plate spline passes through every point.
    with rasterio.Env(), rasterio.transform.GCPTransformer(points, tps=True) as spline:
        yield functools.partial(_place, functools.partial(_apply_spline, spline), bends=True)


def _place(to_map: Placer, outlines: Array, bends: bool) -> Array:
    if bends:
        # With a vertex at every pixel corner, neighbours bend alike and leave no slivers.
        outlines = shapely.transform(shapely.segmentize(outlines, 1), np.round)
    placed: Array = shapely.orient_polygons(shapely.transform(outlines, to_map))
    return placed


def _affine_through(points: list[Any]) -> Any:
    """The affine transform that meets all control points, or None if there is none."""
    pixels = np.array([(point.col, point.row) for point in points])
    places = np.array([(point.x, point.y) for point in points])
    # Two opposite corners are enough for GDAL, which then takes north to be up.
    is_diagonal = len(points) == 2 and np.ptp(pixels, axis=0).all() and np.ptp(places, axis=0).all()
    if not is_diagonal and not (_spans_a_plane(pixels) and _spans_a_plane(places)):
        raise InputError("polygons need three ground control points that are not on one line")
    transform = rasterio.transform.from_gcps(points)
    miss = np.abs(_apply_affine(transform, pixels) - places).max()
    pixel_size = abs(transform.determinant) ** 0.5
    return transform if miss <= AFFINE_TOLERANCE * pixel_size else None


def _spans_a_plane(points: Array) -> bool:
    return bool(np.isfinite(points).all() and np.linalg.matrix_rank(points - points[0]) == 2)


def _apply_affine(transform: Any, pixels: Array) -> Array:
    per_column, per_row, origin = np.reshape(transform[:6], (2, 3)).T
    places: Array = pixels[:, :1] * per_column + pixels[:, 1:] * per_row + origin
    return places


def _apply_spline(spline: Any, pixels: Array) -> Array:
    places = np.column_stack(spline.xy(rows=pixels[:, 1], cols=pixels[:, 0], offset="ul"))
    if not np.isfinite(places).all():
        raise InputError("the ground control points contradict each other")
    return places
