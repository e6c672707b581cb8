"""The kernels that turn rows of pixels into features and back, a short run at a time."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.features.luv import decode, encode, light_to_luv, luv_to_light, mix
from msseg.features.profiles import Encoding
from msseg.jit.compiling import kernel

RUN = 256  # pixels, whose float64 values stay in the nearest cache
FAR = 1e18  # the feature of an invalid pixel: no window reaches it
CEILING = 1e15  # features are capped here, so that their squares fit a float32
ASTRONOMICAL = 1e13  # a feature past this may stem from a capped value


class Scale(NamedTuple):
    origin: Array  # for each band
    gain: Array  # what a value is multiplied by once its origin is subtracted
    is_luv: bool
    encoding: Encoding


@kernel
def to_features(pixels: Array, valid: Array, scale: Scale, runs: Array, features: Array) -> None:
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
                for i in range(count if valid.size else np.uint64(0)):
                    if not valid[row, first + i]:
                        features[row, band, first + i] = FAR
        for band in range(bands):
            for column in range(columns, features.shape[2]):
                features[row, band, column] = FAR


@kernel
def to_pixels(
    features: Array,
    original: Array,
    scale: Scale,
    gamut: tuple[float, float],
    limits: tuple[float, float],
    runs: Array,
    pixels: Array,
) -> None:
    """The reverse, rounded if the limits are finite. Invalid pixels are as in `original`."""
    rows, columns, bands = pixels.shape
    black, white = gamut
    lowest, highest = limits
    for row in range(rows):
        for start in range(0, columns, RUN):
            length = min(RUN, columns - start)
            first = np.uint64(start)
            count = np.uint64(length)
            lost = False
            for band in range(bands):
                for i in range(count):
                    runs[band, i] = features[row, band, first + i]
                    lost |= abs(features[row, band, first + i]) > np.float32(ASTRONOMICAL)
            if scale.is_luv:
                luv_to_light(runs, bands, length)
                mix(scale.encoding.from_srgb, runs, length)
            for band in range(bands):
                run = runs[band]
                origin = scale.origin[band]
                span = 1 / scale.gain[band]
                if scale.is_luv:
                    encode(scale.encoding.curve, run, length)
                for i in range(count):
                    run[i] = run[i] * span + origin
                # A mean of sRGB colours can fall just outside sRGB. Pixels outside may stay there.
                if scale.is_luv and (lowest < black or highest > white):
                    for i in range(count):
                        if black <= original[row, first + i, band] <= white:
                            run[i] = min(max(run[i], black), white)
                if highest < np.inf:
                    for i in range(count):
                        run[i] = min(max(np.rint(run[i]), lowest), highest)
                for i in range(count):
                    pixels[row, first + i, band] = run[i]
            for i in range(count if lost else np.uint64(0)):
                largest = 0.0
                for band in range(bands):
                    largest = max(largest, abs(features[row, band, first + i]))
                for band in range(bands if largest > ASTRONOMICAL else 0):
                    pixels[row, first + i, band] = original[row, first + i, band]
