"""RGB under an ICC profile, such as Display P3 or Adobe RGB, without clipping it to sRGB."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError

KNOTS = 4096  # straight pieces in a tone curve
RELATIVE_COLORIMETRIC = 1  # the rendering intent that keeps colours as they are
D65 = (0.3127, 0.329, 1)
SRGB_PRIMARIES = (0.64, 0.33), (0.3, 0.6), (0.15, 0.06)
_MODELS = {1: "gray", 3: "rgb", 4: "cmyk"}


class LightEncoding(NamedTuple):
    """How levels from 0 to 1 stand for light. All are empty for sRGB."""

    curve: Array  # the light at evenly spaced levels, rising
    to_srgb: Array  # 3 × 3, from light in the profile's primaries to light in sRGB's
    from_srgb: Array


SRGB = LightEncoding(np.empty(0), np.empty((0, 0)), np.empty((0, 0)))


def profile_with(primaries: Sequence[tuple[float, float]], gamma: float) -> bytes:
    """An RGB profile with daylight white, from the (x, y) of its red, green and blue."""
    import imagecodecs

    flat = [value for x, y in primaries for value in (x, y, 1)]
    return bytes(imagecodecs.cms_profile("rgb", whitepoint=D65, primaries=flat, gamma=gamma))


@functools.lru_cache(8)
def encoding_of(profile: bytes) -> LightEncoding:
    """Found by asking the colour engine for greys and primaries, which it does not clip."""
    linear = profile_with(SRGB_PRIMARIES, gamma=1.0)
    levels = np.linspace(0, 1, KNOTS + 1)
    probes = np.vstack([np.eye(3), levels[:, None].repeat(3, axis=1)], dtype=np.float32)[None]
    light = _transform(probes, profile, linear, RELATIVE_COLORIMETRIC)[0].astype(np.float64)
    # Every piece must rise, so that the curve can be run backwards.
    curve = np.maximum.accumulate(light[3:, 1]) + 1e-3 * levels
    matrix = light[:3].T / light[:3].T.sum(axis=1, keepdims=True)
    if not np.linalg.cond(np.nan_to_num(matrix)) < 1e3:
        raise InputError("the file's ICC colour profile is damaged")
    return LightEncoding(curve / curve[-1], matrix.copy(), np.linalg.inv(matrix))


def to_srgb(pixels: Array, profile: bytes) -> Array:
    """Grey, RGB or CMYK as grey or RGB of the same type. Colours outside sRGB are clipped."""
    import imagecodecs

    converted = _transform(pixels, profile, imagecodecs.cms_profile("srgb"))
    converted = converted[..., 1:2] if pixels.shape[2] == 1 else converted
    clipped: Array = np.maximum(converted, 0)  # floats would go below black
    return clipped


def _transform(pixels: Array, profile: bytes, target: bytes, intent: int | None = None) -> Array:
    import imagecodecs

    bands = pixels.shape[2]
    try:
        converted: Array = imagecodecs.cms_transform(
            np.ascontiguousarray(pixels[..., 0] if bands == 1 else pixels),
            profile,
            target,
            colorspace=_MODELS[bands],
            outcolorspace="rgb",
            planar=False,
            intent=intent,
        )
    except imagecodecs.CmsError as error:
        raise InputError("the file's ICC colour profile is damaged") from error
    return converted
