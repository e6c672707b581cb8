"""Have GDAL resample an image onto another grid, a window at a time."""

import numpy as np
import rasterio.warp

from msseg.arrays import Array, limits
from msseg.errors import InputError
from msseg.image.grids import Bounds, Grid, turns
from msseg.image.source import Picture, Source
from msseg.records import Record
from msseg.tiling.boxes import Blocks, Box, aligned, bounded, size_of, whole, within

# GDAL's rounding depends on the window that it is given, so it is given the cells of a fixed grid.
# They are low, since the value range is sampled in thin strips.
CELL = 128, 512
MARGIN = 2  # source pixels around a cell: one for the bilinear kernel, and one to spare
# A source that is finer than the grid is read for each cell, rather than for the whole window.
MOST_READ_AT_ONCE = 2**24  # pixels
MOST_UNDER_A_CELL = 2**28  # pixels, which take 1 GB for each band
ANY_CRS = "EPSG:3857"  # GDAL needs one, even where both grids have the same or none


def warped(source: Source, grid: Grid, resampling: str, grid_name: str) -> Source:
    """`source` may have gaps only in its `mask`. The result has them there too, and beyond it."""
    own = Grid.of(source)
    if not (own.crs and grid.crs):
        own = own._replace(crs=rasterio.CRS.from_string(ANY_CRS))
        grid = grid._replace(crs=own.crs)
    warp = _Warp(source, own, grid, rasterio.enums.Resampling[resampling])
    if not (_parts_under(own, grid, margin=0) or _parts_under(grid, own, margin=0)):
        raise InputError(f"it does not overlap {grid_name}")
    return Source(grid.size, warp.window)


def _parts_under(grid: Grid, other: Grid, margin: int = MARGIN) -> dict[int, Box]:
    """The boxes of `grid` that `other` covers, by the turn of longitudes that brings them there.

    There are two if `other` lies across the edge of a map of the world.
    """
    if bounds := other.bounds_in(grid.crs):
        return _boxes_within(grid, bounds, margin)
    # We cannot tell where `other` lies, so GDAL is given everything that may reach it.
    footprint = grid.bounds_in(other.crs)
    is_apart = footprint and not _boxes_within(other, footprint, margin)
    return {} if is_apart else {0: whole(grid.size)}


def _boxes_within(grid: Grid, bounds: Bounds, margin: int) -> dict[int, Box]:
    left, bottom, right, top = bounds
    corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
    boxes = {}
    for turn in turns(grid.crs):
        points = grid.shifted(turn).pixels_at(corners, grid.crs)[:, ::-1]
        points = points.round(6)  # Grids that only touch are apart.
        starts = (np.floor(points.min(axis=0)) - margin).clip(0, grid.size).astype(int)
        stops = (np.ceil(points.max(axis=0)) + margin).clip(0, grid.size).astype(int)
        if (starts < stops).all():
            boxes[turn] = tuple(map(slice, starts.tolist(), stops.tolist()))
    return boxes


class _Warp(Record):
    source: Source
    own: Grid
    grid: Grid
    resampling: int

    def window(self, *box: slice) -> Picture:
        box = bounded(box, self.grid.size)
        around = aligned(box, self.grid.size, CELL)
        cells = [cell for _, cell in Blocks(self.grid.size, CELL).touching(around)]
        under = [(cell, _parts_under(self.own, self.grid.part(cell))) for cell in cells]
        all_parts = [part for _, parts in under for part in parts.values()]
        if not all_parts:
            sample = Picture(self.source.corner().pixels, mask=np.ones((1, 1), bool))
            return sample.blank(size_of(box))
        needed = tuple(
            slice(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in zip(*all_parts, strict=True)
        )
        held = self.source.part(*needed) if np.prod(size_of(needed)) <= MOST_READ_AT_ONCE else None
        dtype = self.source.dtype

        def resampled(cell: Box, parts: dict[int, Box]) -> Picture:
            shape = self.source.bands, *size_of(cell)
            result = np.full(shape, np.nan, np.result_type(dtype, np.float32))
            for turn, part in parts.items():
                if np.prod(size_of(part)) > MOST_UNDER_A_CELL:
                    raise InputError("a mask or band is too fine to warp here: use gdalwarp first")
                picture = held.part(within(part, needed)) if held else self.source.part(*part)
                self._resample(picture, self.own.part(part).shifted(turn), cell, result)
            valid = ~np.logical_or.reduce(np.isnan(result))
            return Picture(_as_type(np.moveaxis(result, 0, 2), dtype), mask=valid)

        pictures = ((cell, resampled(cell, parts)) for cell, parts in under if parts)
        return Picture.assembled(box, pictures)

    def _resample(self, picture: Picture, place: Grid, cell: Box, result: Array) -> None:
        values = np.moveaxis(picture.pixels, 2, 0).astype(result.dtype, "C")
        if picture.mask is not None:
            values[:, ~picture.mask] = np.nan
        bottom = place.transform.f + place.transform.e * place.size[0]
        if place.crs.is_geographic and abs(bottom) >= 90:  # The pole lies on the last row's edge.
            values = np.pad(values, [(0, 0), (0, 1), (0, 0)], "edge")
        rasterio.warp.reproject(
            values,
            result,
            src_transform=place.transform,
            src_crs=place.crs,
            src_nodata=np.nan if np.isnan(values).any() else None,  # GDAL is quicker without.
            dst_transform=self.grid.part(cell).transform,
            dst_crs=self.grid.crs,
            init_dest_nodata=False,  # What it does not reach stays as it is.
            resampling=self.resampling,
            SOURCE_EXTRA=max(values.shape),  # It needs all that it is given, and must not guess.
            XSCALE=1,  # GDAL would guess the scale from the sizes, and blur a thin cell.
            YSCALE=1,
        )


def _as_type(values: Array, dtype: np.dtype) -> Array:
    """Halves are rounded away from zero, as GDAL does."""
    if dtype.kind != "f":
        values = np.nan_to_num(values)
        values = np.trunc(values + np.copysign(0.5, values)).clip(*limits(dtype))
    return values.astype(dtype)
