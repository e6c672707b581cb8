"""The map between a file's pixel values and the features that hr is measured in."""

from dataclasses import dataclass, replace

import numpy as np

from msseg.arrays import Array
from msseg.features.luv import luv_to_srgb, srgb_to_luv

CEILING = 1e15  # features are capped here, so that their squares fit a float32
ASTRONOMICAL = 1e13  # a feature past this may stem from a capped value


@dataclass(frozen=True)
class Space:
    """`low` and `high` have a value per band. In the raw space they only describe the data."""

    name: str
    low: Array
    high: Array

    @property
    def gain(self) -> Array:
        """What a value is multiplied by once `origin` is subtracted."""
        if self.name == "raw":
            return np.ones_like(self.low)
        gain: Array = (1 if self.name == "luv" else 100) / (self.high - self.low)
        return gain

    @property
    def origin(self) -> Array:
        if self.name == "raw":
            # float32 would lose the detail of data that lie far from zero.
            return np.where(abs(self.low) > 100 * (self.high - self.low), self.low, 0)
        return self.low

    @property
    def percent(self) -> float:
        """A hundredth of the usual span of the features."""
        return float((self.high - self.low).mean()) / 100 if self.name == "raw" else 1.0

    def to_features(self, pixels: Array) -> Array:
        """(..., bands) pixel values as (bands, ...) float64 features."""
        features = np.moveaxis(pixels, -1, 0).astype(np.float64, order="C")
        values = features.reshape(len(features), -1)
        with np.errstate(over="ignore", invalid="ignore"):
            values -= self.origin[:, None]
            values *= self.gain[:, None]
        if pixels.dtype.kind == "f":
            values.clip(-CEILING, CEILING, out=values)
        if self.name == "luv":
            srgb_to_luv(values)
        return features

    def to_percent(self, pixels: Array) -> Array:
        """Like `to_features`, but on a scale of 0 to 100 in the raw space too."""
        return (replace(self, name="bands") if self.name == "raw" else self).to_features(pixels)

    def to_pixels(self, features: Array, original: Array) -> Array:
        """(bands, ...) features as pixels like `original`, which fills in for invalid ones."""
        levels = features.astype(np.float64, order="C")
        values = levels.reshape(len(levels), -1)
        before = np.moveaxis(original, -1, 0)
        lost = (abs(features) > ASTRONOMICAL).any(axis=0)
        if self.name == "luv":
            luv_to_srgb(values)
        values *= 1 / self.gain[:, None]
        values += self.origin[:, None]
        if self.name == "luv" and original.dtype != np.uint8:
            # A mean of sRGB colours can fall just outside sRGB. Pixels outside it may stay there.
            inside = (self.low[0] <= before) & (before <= self.high[0])
            levels.clip(self.low[0], self.high[0], out=levels, where=inside)
        levels[:, lost] = 0
        pixels = np.stack(list(rounded(levels, original.dtype)), axis=-1)
        pixels[lost] = original[lost]
        return pixels


def rounded(values: Array, dtype: np.dtype) -> Array:
    """The nearest values of another type. `values` is spoilt."""
    if dtype.kind == "b":
        return values > 0.5
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        np.rint(values, out=values).clip(limits.min, np.nextafter(limits.max + 1.0, 0), out=values)
    return values.astype(dtype)
