"""Gaussian blurs of the thumbnail."""

import numpy as np

from msseg.arrays import LINE, Array, padded_length
from msseg.jit.compiling import inlined, kernel
from msseg.jit.variant import Variant
from msseg.jit.vectors import Vector, fma, load, store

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
