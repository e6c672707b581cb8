"""Move polygons from an image's pixels to its map coordinates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import rasterio.transform

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.files.vectors.rings import oriented
from msseg.image.grids import apply_affine
from msseg.regions.outlines import Outlines, with_every_vertex

# Control points that an affine map misses by less than this many pixels need no spline.
AFFINE_TOLERANCE = 0.01


@dataclass(frozen=True)
class Placement:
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
        # Unlike a polynomial, a thin plate spline passes through every point.
        # GDAL's spline can be neither pickled nor shared by threads, so each call fits its own.
        points = self.control_points
        with rasterio.Env(), rasterio.transform.GCPTransformer(points, tps=True) as spline:
            return _apply_spline(spline, pixels.astype(np.float64))


def _affine_through(points: list[Any]) -> Any:
    """The affine transform that meets all control points, or None if there is none."""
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
