"""The map between a file's pixel values and the features that hr is measured in."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from msseg.arrays import Array, Mask, limits
from msseg.features import conversion
from msseg.features.profiles import SRGB, encoding_of

ALL_VALID = np.empty((0, 0), bool)


@dataclass(frozen=True)
class Space:
    """`low` and `high` have a value per band. In the raw space they only describe the data."""

    name: str
    low: Array
    high: Array
    bands: tuple[int, ...] | None = None  # those of the image that are used, from 0; None for all
    shown: Array | None = None  # (bands, 2): black and white in previews, if not `low` and `high`
    gamut: tuple[float, float] = (0.0, math.inf)  # in luv, values between these stay between them
    profile: bytes | None = None  # the ICC profile of RGB that is not sRGB
    pitch: float = 1  # how often the pixels of the finest band are repeated

    @functools.cached_property
    def scale(self) -> conversion.Scale:
        span = self.high - self.low
        if self.name == "raw":
            # float32 would lose the detail of data that lie far from zero.
            origin = np.where(abs(self.low) > 100 * span, self.low, 0.0)
            return conversion.Scale(origin, np.ones_like(span), False, SRGB)
        if self.name == "bands":
            return conversion.Scale(self.low, 100 / span, False, SRGB)
        encoding = encoding_of(self.profile) if self.profile else SRGB
        return conversion.Scale(self.low, 1 / span, True, encoding)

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
        conversion.to_pixels(
            features, before, self.scale, self.gamut, limits(pixels.dtype), self._runs(), after
        )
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


def _for_kernels(array: Array) -> Array:
    """Of a type that numba has. Contiguous and read-only, as each variation compiles again."""
    dtype = {"?": "B", "e": "f", "g": "d"}.get(array.dtype.char, array.dtype.char)
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
