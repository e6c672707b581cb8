"""The slopes and textures of the thumbnail, from which both cues and histograms are made.

Every σ is in cells. A floor keeps a logarithm or a ratio steady where the image is flat.
"""

from typing import NamedTuple

import numpy as np

from msseg.arrays import LINE, Array, padded_length
from msseg.jit.compiling import Variant, inlined, kernel
from msseg.jit.vectors import Vector, fma, load, store
from msseg.records import Record
from msseg.tiling.workers import Workers

SCALE_SIGMAS = (0.7, 1.5, 3, 6)  # fine, medium, coarse and broad: each about twice the last
ROUGHNESS_SIGMA = 4
SLOPE_FLOOR = 0.1
ENERGY_FLOOR = 0.2
TRUNCATE = 2.5  # in σ; the weight there is 4% of the peak's
LEAST_WEIGHT = 1e-6  # keeps a cell far from all valid ones from dividing by 0
VECTORS = Variant(profile=0, spatial=0, dimensions=0, lanes=LINE)  # Only the lanes matter here.


class MaskedBlur:
    """Blurs that take no values from invalid cells, or from beyond the image."""

    def __init__(self, valid: Array) -> None:
        self._valid = valid.astype(np.float32)
        self._is_full = bool(valid.all())
        self._normalisers: dict[float, Array] = {}

    def __call__(self, planes: Array, sigma: float) -> Array:
        taps = _gaussian_taps(sigma)
        if sigma not in self._normalisers:
            self._normalisers[sigma] = self._normaliser(taps)
        blurred = _convolved(planes if self._is_full else planes * self._valid, taps)
        blurred *= self._normalisers[sigma]
        return blurred

    def _normaliser(self, taps: Array) -> Array:
        """One over the weight of the valid cells around each cell."""
        rows = min(2 * len(taps) + 1, len(self._valid)) if self._is_full else len(self._valid)
        normaliser: Array = 1 / np.maximum(_convolved(self._valid[:rows], taps), LEAST_WEIGHT)
        if rows == len(self._valid):
            return normaliser
        # Without a mask, all rows out of reach of the top and the bottom are like the middle one.
        repeats = np.ones(rows, int)
        repeats[rows // 2] += len(self._valid) - rows
        return normaliser.repeat(repeats, axis=0)


def _gaussian_taps(sigma: float) -> Array:
    """The weights from the centre outwards, where the centre's is 1."""
    offsets = np.arange(int(TRUNCATE * sigma) + 2)
    return np.exp(-0.5 * (offsets / sigma) ** 2).astype(np.float32)


def _convolved(planes: Array, taps: Array) -> Array:
    """Down and across, with zeros outside. SciPy's filter takes many times as long."""
    height, width = planes.shape[-2:]
    margin = len(taps)
    framed = np.zeros((height + 2 * margin, padded_length(width + 2 * margin)), np.float32)
    line = np.zeros(framed.shape[1], np.float32)
    blurred = np.empty(planes.size + LINE, np.float32)
    for number, plane in enumerate(planes.reshape(-1, height, width)):
        framed[margin:-margin, :width] = plane
        _convolve(VECTORS, framed, width, taps, line, blurred[number * plane.size :])
    return blurred[: planes.size].reshape(planes.shape)


@inlined
def _weighted_sum(variant: Variant, values: Array, middle: int, stride: int, taps: Array) -> Vector:
    total = load(variant, values, middle)
    for i in range(1, taps.size):
        before = load(variant, values, middle - i * stride)
        after = load(variant, values, middle + i * stride)
        total = fma(before + after, taps[i], total)
    return total


@kernel
def _convolve(
    variant: Variant, framed: Array, width: int, taps: Array, line: Array, blurred: Array
) -> None:
    """A row's last vector spills into the next row, which then overwrites it."""
    margin = taps.size
    stride = framed.shape[1]
    for row in range(len(framed) - 2 * margin):
        for column in range(0, width, variant.lanes):
            down = _weighted_sum(variant, framed, (margin + row) * stride + column, stride, taps)
            store(variant, line, margin + column, down)
        for column in range(0, width, variant.lanes):
            across = _weighted_sum(variant, line, margin + column, 1, taps)
            store(variant, blurred, row * width + column, across)


class Blurred(NamedTuple):
    """The colour blurred by some σ, and the lengths of its slopes."""

    colour: Array
    light_slope: Array
    chroma_slope: Array


class Texture(Record):
    valid: Array
    blur: MaskedBlur
    colour: Array  # lightness, u and v
    fine: Blurred
    medium: Blurred
    coarse: Blurred
    broad: Blurred
    fine_slope: Array  # of all three channels
    log_fine_slope: Array
    detail: Array  # how far the fine lightness lies from the medium one
    roughness: Array  # the mean log detail nearby
    tensor: Array  # see `_structure_tensor`
    orientation: Array  # the tensor's direction alone, of a length up to 1


def measure_texture(colour: Array, valid: Array, workers: Workers) -> Texture:
    blur = MaskedBlur(valid)

    def at_scale(sigma: float) -> Blurred:
        blurred = blur(colour, sigma)
        return Blurred(
            blurred, light_slope=steepness(blurred[:1]), chroma_slope=steepness(blurred[1:])
        )

    fine, medium, coarse, broad = workers.map(at_scale, SCALE_SIGMAS)
    fine_slope = length(fine.light_slope, fine.chroma_slope)
    detail = abs(fine.colour[0] - medium.colour[0])
    tensor = _structure_tensor(fine)
    return Texture(
        valid=valid,
        blur=blur,
        colour=colour,
        fine=fine,
        medium=medium,
        coarse=coarse,
        broad=broad,
        fine_slope=fine_slope,
        log_fine_slope=np.log(fine_slope + SLOPE_FLOOR),
        detail=detail,
        roughness=blur(np.log(detail + SLOPE_FLOOR), ROUGHNESS_SIGMA),
        tensor=tensor,
        orientation=tensor[1:] / (tensor[0] + ENERGY_FLOOR),
    )


def steepness(planes: Array) -> Array:
    """The length of the slope of all planes together."""
    squares: Array = np.zeros_like(planes[0])
    for plane in planes:
        for slope in _slopes(plane):
            slope *= slope
            squares += slope
    np.sqrt(squares, out=squares)
    return squares


def length(first: Array, second: Array) -> Array:
    """`np.hypot` guards against overflow, and takes many times as long."""
    squares: Array = first * first
    squares += second * second
    np.sqrt(squares, out=squares)
    return squares


def _structure_tensor(fine: Blurred) -> Array:
    """The lightness slope's energy, and then a vector of that length at twice the slope's angle.

    Under a blur the vectors add up along a line or an edge, and cancel in texture.
    """
    down, across = _slopes(fine.colour[0])
    return np.array([fine.light_slope**2, down * down - across * across, 2 * down * across])


def _slopes(plane: Array) -> Array:
    """Down and across, and 0 at the image's frame."""
    slopes = np.empty((2, *plane.shape), plane.dtype)
    down, across = slopes
    np.subtract(plane[2:], plane[:-2], out=down[1:-1])
    # As one long row, which is faster. What wraps around lands on the frame.
    np.subtract(plane.ravel()[2:], plane.ravel()[:-2], out=across.ravel()[1:-1])
    down[[0, -1]] = 0
    across[:, [0, -1]] = 0
    slopes *= 0.5
    return slopes
