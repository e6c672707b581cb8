"""Small square patches from all over an image, which need not be in memory."""

import math
from collections.abc import Callable

import numpy as np

from msseg.arrays import Array
from msseg.scene import Scene

SIDE = 10  # of a patch
MARKERS = (-9999, -99999, -32767, -32768)  # usual fillers of gaps, which files may not declare
VAST = 1e30
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def sample_patches(size: tuple[int, ...], rows_of: Callable[[slice], Scene], count: int) -> Array:
    """About `count` patches, as (bands, patches, SIDE, SIDE), with NaN for invalid pixels."""
    most_strips, most_across = (math.ceil(length / SIDE) for length in size[:2])
    places = count
    while True:
        share = math.sqrt(places / (most_strips * most_across))
        strips = min(math.ceil(share * most_strips), most_strips, places)
        across = min(math.ceil(places / strips), most_across)
        tops = _starts(size[0], strips, 0.5)
        patches = np.concatenate(
            [
                # Each strip is staggered, so that the patches cannot all miss a regular pattern.
                _cut(rows_of(slice(top, top + SIDE)), across, number * GOLDEN_RATIO % 1)
                for number, top in enumerate(tops.tolist())
            ]
        )
        if len(patches) >= count / 4 or (strips, across) == (most_strips, most_across):
            patches = patches[:: 1 + len(patches) // (2 * count)]
            return np.ascontiguousarray(np.moveaxis(patches, 3, 0))
        places *= 4  # Most of the image is invalid.


def _starts(length: int, count: int, phase: float) -> Array:
    """Where evenly spaced patches begin. If there are enough, they cover the whole length."""
    spacing = length / count
    starts = np.arange(count) * spacing + phase * max(spacing - SIDE, 0)
    return np.ceil(starts).astype(int).clip(0, max(length - SIDE, 0))


def _cut(strip: Scene, count: int, phase: float) -> Array:
    """Those of `count` patches that have a valid pixel, as (patches, SIDE, SIDE, bands)."""
    height, width, _ = strip.pixels.shape
    columns = _starts(width, count, phase)[:, None] + np.arange(min(width, SIDE))
    pixels = strip.pixels.take(columns, axis=1)
    if strip.dead_bands:
        pixels = pixels[..., strip.live_bands]
    valid = None if strip.valid is None else strip.valid.take(columns, axis=1)
    if pixels.dtype.kind in "if":
        with np.errstate(invalid="ignore"):  # signalling NaNs under the mask
            pixels = pixels.astype(np.float64)
        if not MARKERS[0] < pixels.min() <= pixels.max() < VAST:
            is_marker = np.isin(pixels, MARKERS) | (abs(pixels) > VAST)
            is_data = ~np.asarray(is_marker.any(axis=3))
            valid = is_data if valid is None else is_data & valid

    patches = np.full((SIDE, count, SIDE, pixels.shape[-1]), np.nan)
    if valid is None:
        patches[:height, :, :width] = pixels
        return patches.swapaxes(0, 1)
    np.copyto(patches[:height, :, :width], pixels, where=valid[..., None])
    return patches.swapaxes(0, 1)[valid.any(axis=(0, 2))]
