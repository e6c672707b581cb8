"""What to do with a file's colours: RGB keeps its profile, and grey and CMYK become sRGB."""

import functools

import numpy as np

from msseg.arrays import Array, rounded
from msseg.features.profiles import to_srgb
from msseg.image.source import opaque

_MODELS = {1: b"GRAY", 3: b"RGB ", 4: b"CMYK"}


def rgb_profile(profile: bytes | None, bands: int) -> bytes | None:
    """The profile that RGB pixels are to keep, or None if they are sRGB."""
    return profile if profile and bands == 3 and _is_needed(profile, bands) else None


def to_grey_or_rgb(pixels: Array, profile: bytes | None) -> Array:
    """Grey, RGB or CMYK pixels, in the same type."""
    bands = pixels.shape[2]
    if profile and bands != 3 and pixels.dtype.char in "BHfd" and _is_needed(profile, bands):
        return to_srgb(pixels, profile)
    if bands == 4:
        white = opaque(pixels.dtype)
        paper = 1 - pixels / np.float32(white)
        return rounded(paper[..., :3] * paper[..., 3:] * white, pixels.dtype)
    return pixels


@functools.lru_cache(8)
def _is_needed(profile: bytes, bands: int) -> bool:
    # Viewers ignore a profile for another colour model, which conversions often leave behind.
    if profile[16:20] != _MODELS[bands]:
        return False
    if bands == 4:
        return True
    # The many sRGB profiles differ by rounding. Grey of gamma 2.2 is close enough too.
    levels = np.indices([16] * bands, np.uint8).reshape(bands, 1, -1).transpose(1, 2, 0) * 17
    error = abs(to_srgb(levels, profile).astype(int) - levels).mean()
    return bool(error >= (3 if bands == 1 else 0.5))
