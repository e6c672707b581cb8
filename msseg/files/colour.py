"""Bring CMYK, and pixels with an ICC profile, to sRGB."""

import functools
import logging

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.features.space import rounded
from msseg.files.source import opaque

_MODELS = {1: ("gray", b"GRAY"), 3: ("rgb", b"RGB "), 4: ("cmyk", b"CMYK")}


def to_srgb(pixels: Array, profile: bytes | None) -> Array:
    """Grey, RGB or CMYK pixels as grey or RGB of the same type."""
    bands = pixels.shape[2]
    # Viewers ignore a profile for another colour model, which conversions often leave behind.
    usable = profile and profile[16:20] == _MODELS[bands][1] and pixels.dtype.char in "BHfd"
    if profile and usable and not _is_srgb(profile, bands):
        converted = np.maximum(_transform(pixels, profile), 0)  # floats would go below black
        if bands == 3 and _share_at_limits(converted) > _share_at_limits(pixels) + 0.01:
            logging.getLogger("msseg").info("colours outside sRGB become the nearest inside it")
        return converted
    if bands == 4:
        white = opaque(pixels.dtype)
        paper = 1 - pixels / np.float32(white)
        return rounded(paper[..., :3] * paper[..., 3:] * white, pixels.dtype)
    return pixels


def _transform(pixels: Array, profile: bytes) -> Array:
    import imagecodecs

    bands = pixels.shape[2]
    try:
        converted: Array = imagecodecs.cms_transform(
            np.ascontiguousarray(pixels[..., 0] if bands == 1 else pixels),
            profile,
            imagecodecs.cms_profile("srgb"),
            colorspace=_MODELS[bands][0],
            outcolorspace="rgb",
            planar=False,
        )
    except imagecodecs.CmsError as error:
        raise InputError("the file's ICC colour profile is damaged") from error
    return converted[..., 1:2] if bands == 1 else converted


@functools.lru_cache(8)
def _is_srgb(profile: bytes, bands: int) -> bool:
    """The many sRGB profiles differ by rounding. Grey of gamma 2.2 is close enough too."""
    levels = np.indices([16] * bands, np.uint8).reshape(bands, 1, -1).transpose(1, 2, 0) * 17
    return bands < 4 and abs(_transform(levels, profile).astype(int) - levels).mean() < (
        3 if bands == 1 else 0.5
    )


def _share_at_limits(pixels: Array) -> float:
    sample = pixels[::8, ::8]
    return float(((sample == 0) | (sample == opaque(pixels.dtype))).any(axis=2).mean())
