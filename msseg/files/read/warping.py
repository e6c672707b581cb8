"""Have GDAL resample an image onto another grid, a window at a time."""

import itertools
from dataclasses import dataclass

import numpy as np
import rasterio.warp

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.features.space import limits
from msseg.files.grids import Grid
from msseg.files.source import Picture, Source
from msseg.grid.boxes import Blocks, Box, aligned, bounded, size_of, within

# GDAL's rounding depends on the window that it is given, so it is given the cells of a fixed grid.
# They are low, since the value range is sampled in thin strips.
CELL = 128, 512
MARGIN = 2  # source pixels around a cell: one for the bilinear kernel, and one to spare
# A source that is finer than the grid is read for each cell, rather than for the whole window.
MOST_READ_AT_ONCE = 2**24  # pixels
ANY_CRS = "EPSG:3857"  # GDAL needs one, even where both grids have the same or none


def warped(source: Source, grid: Grid, resampling: str, grid_name: str) -> Source:
    """`source` may have gaps only in its `mask`. The result has them there too, and beyond it."""
    own = Grid.of(source)
    if not (own.crs and grid.crs):
        own = own._replace(crs=rasterio.CRS.from_string(ANY_CRS))
        grid = grid._replace(crs=own.crs)
    warp = _Warp(source, own, grid, rasterio.enums.Resampling[resampling])
    if _reach(own, grid, margin=0) is None and _reach(grid, own, margin=0) is None:
        raise InputError(f"it does not overlap {grid_name}")
    return Source(grid.size, warp.window)


def _reach(grid: Grid, other: Grid, margin: int = MARGIN) -> Box | None:
    """The box of `grid` that `other` covers, if any."""
    points = grid.pixels_at(other.rim(), other.crs)[:, ::-1]
    points = points[np.isfinite(points).all(axis=1)].round(6)  # Grids that only touch are apart.
    if not len(points):
        return None
    starts = (np.floor(points.min(axis=0)) - margin).clip(0, grid.size).astype(int)
    stops = (np.ceil(points.max(axis=0)) + margin).clip(0, grid.size).astype(int)
    return tuple(map(slice, starts.tolist(), stops.tolist())) if (starts < stops).all() else None


@dataclass(frozen=True)
class _Warp:
    source: Source
    own: Grid
    grid: Grid
    resampling: int

    def window(self, *box: slice) -> Picture:
        box = bounded(box, self.grid.size)
        around = aligned(box, self.grid.size, CELL)
        cells = [cell for _, cell in Blocks(self.grid.size, CELL).touching(around)]
        pairs = [(cell, part) for cell in cells if (part := _reach(self.own, self.grid.part(cell)))]
        if not pairs:
            sample = Picture(self.source.corner().pixels, mask=np.ones((1, 1), bool))
            return sample.blank(size_of(box))
        needed = tuple(
            slice(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in zip(*(part for _, part in pairs), strict=True)
        )
        held = self.source.part(*needed) if np.prod(size_of(needed)) <= MOST_READ_AT_ONCE else None

        def resampled(cell: Box, part: Box) -> tuple[Box, Picture]:
            picture = held.part(within(part, needed)) if held else self.source.part(*part)
            return cell, self._resample(picture, part, cell)

        return Picture.assembled(box, itertools.starmap(resampled, pairs))

    def _resample(self, picture: Picture, part: Box, cell: Box) -> Picture:
        dtype = picture.pixels.dtype
        values = np.moveaxis(picture.pixels, 2, 0).astype(np.result_type(dtype, np.float32), "C")
        if picture.mask is not None:
            values[:, ~picture.mask] = np.nan
        result = np.full((len(values), *size_of(cell)), np.nan, values.dtype)
        rasterio.warp.reproject(
            values,
            result,
            src_transform=self.own.part(part).transform,
            src_crs=self.own.crs,
            src_nodata=np.nan if np.isnan(values).any() else None,  # GDAL is quicker without.
            dst_transform=self.grid.part(cell).transform,
            dst_crs=self.grid.crs,
            init_dest_nodata=False,  # What it does not reach stays NaN.
            resampling=self.resampling,
            XSCALE=1,  # GDAL would guess the scale from the sizes, and blur a thin cell.
            YSCALE=1,
        )
        valid = ~np.logical_or.reduce(np.isnan(result))
        return Picture(_as_type(np.moveaxis(result, 0, 2), dtype), mask=valid)


def _as_type(values: Array, dtype: np.dtype) -> Array:
    """Halves are rounded away from zero, as GDAL does."""
    if dtype.kind != "f":
        values = np.nan_to_num(values)
        values = np.trunc(values + np.copysign(0.5, values)).clip(*limits(dtype))
    return values.astype(dtype)
