"""The features that hr is measured in.

A `Space` maps a file's pixel values to features and back. `Planes` hold a whole image's features,
laid out for the solvers' vector loads.
"""

import functools
import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from msseg.arrays import Array, Mask, limits, padded_length
from msseg.features import conversion
from msseg.features.conversion import FAR
from msseg.features.profiles import SRGB, encoding_of
from msseg.jit.vectors import PATCH
from msseg.records import Record
from msseg.tiling.boxes import Box, Size, in_three, whole
from msseg.tiling.workers import Workers, strips

ALL_VALID = np.empty((0, 0), bool)  # the mask that the kernel takes for none
SPARE_ROWS = PATCH - 1  # so that a patch may start in the last row


class Space(Record):
    """`low` and `high` have a value per band. In the raw space they only describe the data."""

    name: str  # luv, bands or raw
    low: Array
    high: Array
    bands: tuple[int, ...] | None = None  # those of the image that are used, from 0; None for all
    shown: Array | None = None  # (bands, 2): black and white in previews, if not `low` and `high`
    gamut: tuple[float, float] = (0.0, math.inf)  # in luv, values between these stay between them
    profile: bytes | None = None  # the ICC profile of RGB that is not sRGB
    pitch: int = 1  # how often the pixels of the finest band are repeated

    @functools.cached_property
    def scale(self) -> conversion.Scaling:
        span = self.high - self.low
        if self.name == "raw":
            # float32 would lose the detail of data that lie far from zero.
            origin = np.where(abs(self.low) > 100 * span, self.low, 0.0)
            return conversion.Scaling(origin, np.ones_like(span), is_luv=False, encoding=SRGB)
        if self.name == "bands":
            return conversion.Scaling(self.low, 100 / span, is_luv=False, encoding=SRGB)
        encoding = encoding_of(self.profile) if self.profile else SRGB
        return conversion.Scaling(self.low, 1 / span, is_luv=True, encoding=encoding)

    @property
    def levels(self) -> Array:
        """(bands, 2): low and high."""
        return np.column_stack([self.low, self.high])

    @property
    def percent(self) -> float:
        """A hundredth of the usual span of the features."""
        return float((self.high - self.low).mean()) / 100 if self.name == "raw" else 1.0

    def used(self, pixels: Array) -> Array:
        """The bands that have features."""
        is_all = self.bands is None or len(self.bands) == pixels.shape[-1]
        return pixels if is_all else pixels[..., self.bands]

    def fill_features(self, pixels: Array, valid: Mask | None, features: Array) -> None:
        """From (rows, columns, bands) to float32 (rows, bands, columns and padding)."""
        mask = _for_kernels(ALL_VALID if valid is None else valid)
        pixels = _for_kernels(self.used(pixels))
        conversion.to_features(pixels, mask, self.scale, self._runs(), features)

    def fill_pixels(self, features: Array, original: Array, pixels: Array) -> None:
        """The reverse. Invalid pixels and unused bands keep their `original` values."""
        before = _for_kernels(self.used(original))
        has_all = before.shape == pixels.shape
        after = pixels if has_all and before.dtype == pixels.dtype else np.empty_like(before)
        bounds = self.gamut, limits(pixels.dtype)
        room = self._runs(), np.empty(conversion.LIGHT_BINS + 1)
        conversion.to_pixels(features, before, self.scale, *bounds, *room, after)
        if not has_all:
            pixels[:] = original
            pixels[..., self.bands] = after
        elif after is not pixels:
            pixels[:] = after

    def to_features(self, pixels: Array) -> Array:
        """(..., bands) pixel values as (bands, ...) features."""
        features = np.empty((1, len(self.low), math.prod(pixels.shape[:-1])), np.float32)
        self.fill_features(pixels.reshape(1, -1, pixels.shape[-1]), None, features)
        return features.reshape(len(self.low), *pixels.shape[:-1])

    def to_percent(self, pixels: Array) -> Array:
        """Like `to_features`, but on a scale of 0 to 100 in the raw space too."""
        return (replace(self, name="bands") if self.name == "raw" else self).to_features(pixels)

    def to_pixels(self, features: Array, original: Array) -> Array:
        """(bands, ...) features as pixels like `original`."""
        row = original.reshape(1, -1, original.shape[-1])
        pixels = np.empty(row.shape, row.dtype)
        self.fill_pixels(
            np.ascontiguousarray(features.reshape(1, len(features), -1), np.float32), row, pixels
        )
        return pixels.reshape(original.shape)

    def _runs(self) -> Array:
        return np.empty((len(self.low) + 1, conversion.RUN))


class Planes(Record):
    """An image's features. Each band of a row is contiguous, and invalid pixels are FAR."""

    # float32 (planes, rows and SPARE_ROWS, bands, columns and padding); the extra ones are invalid
    padded: Array
    size: Size  # A picture has one plane, which its size leaves out.

    @property
    def bands(self) -> int:
        return int(self.padded.shape[2])

    def values(self, box: Box) -> Array:
        """A view of (planes, rows, bands, columns)."""
        planes, rows, columns = in_three(box, slice(0, 1))
        return self.padded[planes, rows, :, columns]

    def used_up(self, box: Box) -> Array:
        """The values without padding. For a whole image, they take over the planes' memory."""
        values = self.values(box)
        if box == whole(self.size):
            packed = self.padded.reshape(-1)[: values.size].reshape(values.shape)
            for part in _strips(self.size, self.bands):
                packed[part] = values[part]
        else:
            packed = values.copy()
        return packed if len(self.size) == 3 else packed[0]


def to_planes(pixels: Array, valid: Mask | None, space: Space, workers: Workers) -> Planes:
    """The features of (planes if any, rows, columns, bands) pixels."""
    size = pixels.shape[:-1]
    planes, rows, columns = in_three(size, 1)
    padded = np.empty(
        (planes, rows + SPARE_ROWS, len(space.low), padded_length(columns)), np.float32
    )
    padded[:, rows:] = FAR

    def convert(part: tuple[int, slice]) -> None:
        own = _without_lone_plane(part, pixels)
        space.fill_features(pixels[own], None if valid is None else valid[own], padded[part])

    workers.map(convert, _strips(size, pixels.shape[-1]))
    return Planes(padded, size)


def to_image(colours: Array, original: Array, space: Space, workers: Workers) -> Array:
    """The colours of `PixelModes` as an image like `original`."""
    image = np.empty_like(original, order="C", subok=False)

    def convert(part: tuple[int, slice]) -> None:
        own = _without_lone_plane(part, image)
        space.fill_pixels(colours[own], original[own], image[own])

    workers.map(convert, _strips(image.shape[:-1], image.shape[-1]))
    return image


def _for_kernels(array: Array) -> Array:
    """Of a type that numba has, and contiguous, as each variation compiles again."""
    dtype = {"?": "B", "e": "f", "g": "d"}.get(array.dtype.char, array.dtype.char)
    return np.ascontiguousarray(array, dtype)


def _strips(size: Size, bands: int) -> list[tuple[int, slice]]:
    planes, rows, columns = in_three(size, 1)
    return list(itertools.product(range(planes), strips((rows, columns, bands))))


def _without_lone_plane(strip: tuple[int, slice], image: Array) -> Any:
    return strip if image.ndim == 4 else strip[1]
