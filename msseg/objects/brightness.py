"""The one value for each pixel in which objects are sought, mixed from its bands."""

import math

import numpy as np

from msseg.arrays import Array, Mask
from msseg.features.levels import default_space
from msseg.image.scene import Scene
from msseg.objects.filters import filled
from msseg.objects.resampling import GridBox, resampled
from msseg.records import Record

# Haematoxylin absorbs red and green, and eosin green, so red tells nuclei from their tissue best.
STAIN_WEIGHTS = (0.55, 0.35, 0.1)
LIMIT = 1e9  # in spreads; beyond it lie only fillers of gaps, whose squares would overflow
MEDIAN_BEND = 1.65  # the median absolute second difference of white noise of deviation 1
MEASURED_PIXELS = 4096  # of each window, which is plenty for a mean and a spread


class Mixture(Record):
    """Brightness is the sum over the bands of (value - origin) × weight."""

    origins: Array
    weights: Array

    def scaled(self, factor: float | Array) -> "Mixture":
        return Mixture(self.origins, self.weights * factor)

    def brightness(
        self, scene: Scene, source: GridBox, target: GridBox
    ) -> tuple[Array, Mask | None]:
        """On the target's grid, with gaps filled; and which pixels are valid, unless all are."""
        values = self._mixed(scene)
        if scene.valid is None:
            return resampled(values, source, target), None
        values = resampled(values, source, target)
        share = resampled(scene.valid.astype(np.float32), source, target)
        valid = share > 0
        # Only pixels beside a gap are divided, so that the rest match a block without gaps.
        np.divide(values, share, out=values, where=valid & (share < 0.9999))
        return (filled(values, valid) if valid.any() and not valid.all() else values), valid

    def pixel_noise(self, scene: Scene) -> float:
        """The deviation from one pixel to the next, which even a crowd of objects barely raises."""
        rows = scene.part(slice(None, None, math.prod(scene.size) // MEASURED_PIXELS | 1))
        bends = abs(np.diff(self._mixed(rows), 2))
        if rows.valid is not None:
            bends = bends[rows.valid[:, 2:] & rows.valid[:, :-2]]
        return float(np.median(bends)) / MEDIAN_BEND if bends.size else math.inf

    def _mixed(self, scene: Scene) -> Array:
        values = np.zeros(scene.size, np.float32)
        exact_type = np.result_type(scene.pixels.dtype, np.float32)
        with np.errstate(invalid="ignore", over="ignore"):  # Invalid pixels may hold anything.
            for band in np.flatnonzero(self.weights):
                part = np.subtract(scene.pixels[..., band], self.origins[band], dtype=exact_type)
                part *= float(self.weights[band])
                values += part
        if scene.valid is not None:
            values[~scene.valid] = 0
        return values.clip(-LIMIT, LIMIT, out=values)


def is_colour_picture(scene: Scene) -> bool:
    return default_space(scene) == "luv"


def choose_mixture(scenes: list[Scene]) -> Mixture:
    """A picture's colours count alike. Other channels have gains of their own, so each is scaled.

    Every scene has a valid pixel.
    """
    live = list(scenes[0].live_bands)
    origins = np.zeros(scenes[0].pixels.shape[-1])
    weights = np.zeros_like(origins)
    values = np.concatenate([_some_pixels(scene) for scene in scenes])[:, live].astype(float)
    origins[live] = np.median(values, axis=0)
    deviations = abs(values - origins[live])
    # The largest few are left out as dust, unless nothing else deviates.
    spreads = np.quantile(deviations, 0.99, axis=0)
    spreads = np.where(spreads > 0, spreads, deviations.max(axis=0))
    if is_colour_picture(scenes[0]):
        spreads[:] = spreads.max()
    weights[live] = 1 / np.where(spreads > 0, spreads, spreads.max() or 1) / len(live)
    return Mixture(origins, weights)


def _some_pixels(scene: Scene) -> Array:
    pixels = scene.valid_pixels()
    return pixels[:: len(pixels) // MEASURED_PIXELS | 1]
