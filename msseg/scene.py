"""An image's pixels, and which of them are valid."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from msseg.arrays import ALL, Array, Mask
from msseg.errors import InputError
from msseg.settings import MAX_BANDS, MAX_PIXELS


@dataclass(frozen=True)
class Scene:
    pixels: Array  # (rows, columns, bands)
    valid: Mask | None = None  # None if all are
    measured: bool = False  # known to hold measurements rather than a picture

    def part(self, rows: slice, columns: slice = ALL) -> "Scene":
        valid = None if self.valid is None else self.valid[rows, columns]
        return Scene(self.pixels[rows, columns], valid, self.measured)

    @property
    def valid_count(self) -> int:
        rows, columns, _ = self.pixels.shape
        return int(rows * columns if self.valid is None else np.count_nonzero(self.valid))

    def valid_pixels(self) -> Array:
        if self.valid is None:
            return self.pixels.reshape(-1, self.pixels.shape[2])
        return self.pixels[self.valid]


def require_size(rows: int, columns: int, bands: int, limit: int = MAX_PIXELS) -> None:
    if rows * columns > limit:
        raise InputError(f"{columns:,} × {rows:,} pixels is over the limit of {limit:,}")
    if bands > MAX_BANDS:
        raise InputError(f"{bands:,} bands is over the limit of {MAX_BANDS}")
    if rows * columns * bands == 0:
        raise InputError("the image has no pixels")


def as_pixels(image: ArrayLike) -> Array:
    """(rows, columns, bands) of real numbers, within the limits."""
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3):
        raise InputError(
            f"an image is (rows, columns) or (rows, columns, bands), not {pixels.shape}"
        )
    if pixels.dtype.kind not in "buif":
        raise InputError(f"pixels must be real numbers, not {pixels.dtype}")
    pixels = np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))
    require_size(*pixels.shape)
    return pixels


def to_scene(
    image: ArrayLike, mask: ArrayLike | None, nodata: float | None, measured: bool = False
) -> Scene:
    pixels = as_pixels(image)
    conditions: list[Any] = []
    if mask is not None:
        if np.shape(mask) != pixels.shape[:2]:
            raise InputError(f"the mask's shape is {np.shape(mask)}, not {pixels.shape[:2]}")
        conditions.append(np.asarray(mask, bool))
    if isinstance(image, np.ma.MaskedArray):
        conditions.append(~np.atleast_3d(np.ma.getmaskarray(image)).any(axis=2))
    bands = np.moveaxis(pixels, 2, 0)
    if pixels.dtype.kind == "f":
        conditions.append(functools.reduce(np.logical_and, map(np.isfinite, bands)))
    if nodata is not None:
        conditions.append(~is_nodata(bands, float(nodata)))
    valid = functools.reduce(np.logical_and, conditions) if conditions else None
    return Scene(pixels, None if valid is None or valid.all() else valid, measured)


def is_nodata(bands: Array, nodata: float) -> Mask:
    # In unsigned data, a band at 0 or 255 is only dark or saturated unless all are.
    # A marker such as -9999 is no measurement, so one band with it spoils the pixel.
    is_marker = nodata < 0 or nodata > 255
    with np.errstate(over="ignore"):
        # The largest float is often written with too few digits.
        is_vast = 1e38 < abs(nodata) < np.inf
        matches = (band * np.sign(nodata) > 1e38 if is_vast else band == nodata for band in bands)
        found: Mask = functools.reduce(np.logical_or if is_marker else np.logical_and, matches)
    return found
