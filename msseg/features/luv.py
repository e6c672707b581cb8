"""sRGB to CIE L*u*v* (D65) and back, in place, on runs of float64 values.

Grey has L* alone. Both curves continue past black and white, so no value is clipped. Powers are
built from products, which vectorise and give the same bits everywhere; a C library's do neither.
"""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, shared

XYZ_FROM_RGB = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
# The chromaticity (u', v') is (U, V) / D, where U = 4X, V = 9Y and D = X + 15Y + 3Z.
_UVD_FROM_RGB = np.array([[4, 0, 0], [0, 9, 0], [1, 15, 3]]) @ XYZ_FROM_RGB
UVD_FROM_RGB = tuple(map(tuple, _UVD_FROM_RGB.round(9).tolist()))
RGB_FROM_UVD = tuple(map(tuple, np.linalg.inv(_UVD_FROM_RGB).round(11).tolist()))
WHITE_U, WHITE_V = (sum(row) / sum(UVD_FROM_RGB[2]) for row in UVD_FROM_RGB[:2])
KAPPA = 24389 / 27  # the slope of L* near black
TINY = 1e-12

Triple = tuple[float, float, float]


@inlined
def _inverse_root(value: float, fifth: bool) -> float:
    """value ** (-1/5) or value ** (-1/3), by Newton's method from a guess at the exponent."""
    share = 1 / 5 if fifth else 1 / 3
    bits = np.float32(value).view(np.int32)
    root = np.float64(np.int32(0x3F7A0000 * (1 + share) - share * bits).view(np.float32))
    for _ in (0, 1, 2, 3):
        square = root * root
        root += root * share * (1 - value * root * (square * square if fifth else square))
    return root


@inlined
def _cube_root(value: float) -> float:
    inverse = _inverse_root(value, False)
    return value * inverse * inverse


@inlined
def _decode(level: float) -> float:
    base = (level + 0.055) * (1 / 1.055)
    scaled = base * _inverse_root(base, True)
    return scaled * scaled * scaled if level > 0.04045 else level * (1 / 12.92)


@inlined
def _encode(light: float) -> float:
    third = _cube_root(light)
    curved: float = 1.055 * third * np.sqrt(np.sqrt(third)) - 0.055
    return curved if light > 0.04045 / 12.92 else light * 12.92


@inlined
def _lightness(luminance: float) -> float:
    curved = 116 * _cube_root(luminance) - 16
    return curved if luminance > 8 / KAPPA else luminance * KAPPA


@inlined
def _luminance(lightness: float) -> float:
    root = (lightness + 16) * (1 / 116)
    return root * root * root if lightness > 8 else lightness * (1 / KAPPA)


@inlined
def _times(matrix: tuple[tuple[float, ...], ...], a: float, b: float, c: float) -> Triple:
    first, second, third = matrix
    return (
        first[0] * a + first[1] * b + first[2] * c,
        second[0] * a + second[1] * b + second[2] * c,
        third[0] * a + third[1] * b + third[2] * c,
    )


@shared
def decode(curve: Array, run: Array, count: int) -> None:
    """Levels to light, by a profile's curve or, if that is empty, by sRGB's."""
    if not curve.size:
        for i in range(count):
            run[i] = _decode(run[i])
        return
    pieces = curve.size - 1
    for i in range(count):
        place = run[i] * pieces
        knot = int(min(place, pieces - 1)) if place > 0 else 0
        run[i] = curve[knot] + (place - knot) * (curve[knot + 1] - curve[knot])


@shared
def encode(curve: Array, run: Array, count: int) -> None:
    if not curve.size:
        for i in range(count):
            run[i] = _encode(run[i])
        return
    pieces = curve.size - 1  # a power of two, so halving steps find the piece
    knot = 0
    for i in range(count):
        if not curve[knot] <= run[i] < curve[knot + 1]:
            knot = 0
            step = pieces >> 1
            while step:
                knot += step * (curve[knot + step] <= run[i])
                step >>= 1
        run[i] = (knot + (run[i] - curve[knot]) / (curve[knot + 1] - curve[knot])) / pieces


@shared
def mix(matrix: Array, runs: Array, count: int) -> None:
    """Change the primaries of light. An empty matrix leaves them."""
    for i in range(count if matrix.size else 0):
        red = runs[0, i]
        green = runs[1, i]
        blue = runs[2, i]
        for row in range(3):
            runs[row, i] = matrix[row, 0] * red + matrix[row, 1] * green + matrix[row, 2] * blue


@shared
def light_to_luv(runs: Array, bands: int, count: int) -> None:
    if bands == 1:
        for i in range(count):
            runs[0, i] = _lightness(runs[0, i])
        return
    for i in range(count):
        u, v, d = _times(UVD_FROM_RGB, runs[0, i], runs[1, i], runs[2, i])
        lightness = _lightness(v * (1 / 9))
        inverse = 1 / d if abs(d) > TINY else 0.0
        runs[0, i] = lightness
        runs[1, i] = 13 * lightness * (u - WHITE_U * d) * inverse
        runs[2, i] = 13 * lightness * (v - WHITE_V * d) * inverse


@shared
def luv_to_light(runs: Array, bands: int, count: int) -> None:
    if bands == 1:
        for i in range(count):
            runs[0, i] = _luminance(runs[0, i])
        return
    for i in range(count):
        lightness = runs[0, i]
        u, v = runs[1, i] + 13 * WHITE_U * lightness, runs[2, i] + 13 * WHITE_V * lightness
        nine_y = 9 * _luminance(lightness)
        scale = nine_y / v if abs(v) > TINY else 0.0
        runs[0, i], runs[1, i], runs[2, i] = _times(
            RGB_FROM_UVD, u * scale, nine_y, 13 * lightness * scale
        )
