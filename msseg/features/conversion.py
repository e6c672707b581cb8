"""The kernels that turn rows of pixels into features and back, a short run at a time.

Colours go from sRGB (IEC 61966-2-1:1999) to CIE 1976 L*u*v* with the white D65 (CIE 15:2004,
"Colorimetry"), in place on float64 values. Grey has L* alone. Both curves continue past black and
white, so no value is clipped. Powers are built from products, which vectorise and give the same
bits everywhere; a C library's do neither.
"""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.features.profiles import LightEncoding
from msseg.jit.compiling import inlined, kernel, shared

RUN = 256  # pixels, whose float64 values stay in the nearest cache
LIGHT_BINS = 4096  # from black to white; each is narrower than any 8-bit level of sRGB
FAR = 1e18  # the feature of an invalid pixel: no window reaches it
CEILING = 1e15  # features are capped here, so that their squares fit a float32
ASTRONOMICAL = 1e13  # a feature past this may stem from a capped value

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


class Scaling(NamedTuple):
    """How pixel values become features, in the form that the kernels take."""

    origin: Array  # for each band
    gain: Array  # what a value is multiplied by once its origin is subtracted
    is_luv: bool
    encoding: LightEncoding


@kernel
def to_features(pixels: Array, valid: Array, scale: Scaling, runs: Array, features: Array) -> None:
    """(rows, columns, bands) to (rows, bands, columns). An empty `valid` stands for all."""
    rows, columns, bands = pixels.shape
    # 8-bit colours are decoded once, in the spare run, and then looked up.
    table = runs[bands]
    uses_table = scale.is_luv and pixels.itemsize == 1
    if uses_table:
        for level in range(RUN):
            table[level] = (pixels.dtype.type(level) - scale.origin[0]) * scale.gain[0]
        decode(scale.encoding.curve, table, RUN)
    for row in range(rows):
        for start in range(0, columns, RUN):
            length = min(RUN, columns - start)
            first = np.uint64(start)  # unsigned indices vectorise
            count = np.uint64(length)
            for band in range(bands):
                run = runs[band]
                origin = scale.origin[band]
                gain = scale.gain[band]
                if uses_table:
                    for i in range(count):
                        run[i] = table[np.uint8(pixels[row, first + i, band])]
                    continue
                for i in range(count):
                    run[i] = min(
                        max((pixels[row, first + i, band] - origin) * gain, -CEILING), CEILING
                    )
                if scale.is_luv:
                    decode(scale.encoding.curve, run, length)
            if scale.is_luv:
                mix(scale.encoding.to_srgb, runs, length)
                light_to_luv(runs, bands, length)
            for band in range(bands):
                for i in range(count):
                    features[row, band, first + i] = min(max(runs[band, i], -CEILING), CEILING)
                if valid.size:
                    for i in range(count):
                        if not valid[row, first + i]:
                            features[row, band, first + i] = FAR
        for band in range(bands):
            for column in range(columns, features.shape[2]):
                features[row, band, column] = FAR


@kernel
def to_pixels(
    features: Array,
    original: Array,
    scale: Scaling,
    gamut: tuple[float, float],
    limits: tuple[float, float],
    runs: Array,
    table: Array,
    pixels: Array,
) -> None:
    """The reverse, rounded if the limits are finite. Invalid pixels are as in `original`."""
    rows, columns, bands = pixels.shape
    black, white = gamut
    lowest, highest = limits
    is_in_gamut = black <= lowest and highest <= white
    is_plain_picture = scale.is_luv and is_in_gamut and limits == (0, RUN - 1)
    uses_table = is_plain_picture and _tabulate_levels(scale, runs[bands], table)
    for row in range(rows):
        for start in range(0, columns, RUN):
            length = min(RUN, columns - start)
            first = np.uint64(start)
            count = np.uint64(length)
            lost = False  # whether any pixel is invalid, or was capped
            for band in range(bands):
                for i in range(count):
                    runs[band, i] = features[row, band, first + i]
                    lost |= abs(features[row, band, first + i]) > np.float32(ASTRONOMICAL)
            if scale.is_luv:
                luv_to_light(runs, bands, length)
                mix(scale.encoding.from_srgb, runs, length)
            for band in range(bands):
                run = runs[band]
                if uses_table:
                    _look_up_levels(run, table, pixels[row, start : start + length, band])
                    continue
                origin = scale.origin[band]
                span = 1 / scale.gain[band]
                if scale.is_luv:
                    encode(scale.encoding.curve, run, length)
                for i in range(count):
                    run[i] = run[i] * span + origin
                # A mean of sRGB colours can fall just outside sRGB. Pixels outside may stay there.
                if scale.is_luv and not is_in_gamut:
                    for i in range(count):
                        if black <= original[row, first + i, band] <= white:
                            run[i] = min(max(run[i], black), white)
                if highest < np.inf:
                    for i in range(count):
                        run[i] = min(max(np.rint(run[i]), lowest), highest)
                for i in range(count):
                    pixels[row, first + i, band] = run[i]
            if not lost:
                continue
            for i in range(count):
                largest = 0.0
                for band in range(bands):
                    largest = max(largest, abs(features[row, band, first + i]))
                if largest > ASTRONOMICAL:
                    for band in range(bands):
                        pixels[row, first + i, band] = original[row, first + i, band]


@shared
def _tabulate_levels(scale: Scaling, tops: Array, table: Array) -> bool:
    """For each bin of light, what to add to a place in it so that the sum's floor is its level.

    Returns False if the 8-bit levels do not lie in bins of their own, as in a very dark picture.
    """
    for level in range(RUN):
        tops[level] = (level + 0.5 - scale.origin[0]) * scale.gain[0]
    decode(scale.encoding.curve, tops, RUN)
    first = 0
    for level in range(RUN - 1):
        top = tops[level] * LIGHT_BINS
        if not first <= top < LIGHT_BINS:
            return False
        last = int(top)
        for number in range(first, last):
            table[number] = level - number
        table[last] = level + 1 - top
        first = last + 1
    for number in range(first, LIGHT_BINS + 1):
        table[number] = RUN - 1 - number
    return True


@inlined
def _look_up_levels(lights: Array, table: Array, levels: Array) -> None:
    """This gives what `encode` and rounding give, several times as fast."""
    count = np.uint64(len(levels))
    places = lights
    for i in range(count):  # This loop vectorises, and the next does not.
        places[i] = min(max(0.0, lights[i] * LIGHT_BINS), LIGHT_BINS)
    for i in range(count):
        levels[i] = np.int32(table[np.uint32(np.int32(places[i]))] + places[i])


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
    """The reverse of `decode`."""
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
    if not matrix.size:
        return
    for i in range(count):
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


@inlined
def _cube_root(value: float) -> float:
    inverse = _inverse_root(value, False)
    return value * inverse * inverse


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
