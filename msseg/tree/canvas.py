"""Gaussian blurs of the miniature."""

import numpy as np

from msseg.arrays import LINE, Array, padded_length
from msseg.jit.compiling import inlined, kernel
from msseg.jit.variant import Variant
from msseg.jit.vectors import Vector, fma, load, store


class Canvas:
    """Blurs that take no values from invalid cells, or from beyond the image."""

    def __init__(self, valid: Array) -> None:
        self._valid = valid.astype(np.float32)
        self._is_full = bool(valid.all())
        self._scales: dict[float, Array] = {}

    def blur(self, planes: Array, sigma: float) -> Array:
        if sigma not in self._scales:
            self._scales[sigma] = 1 / np.maximum(_gaussian(self._valid, sigma), 1e-6)
        blurred: Array = _gaussian(planes if self._is_full else planes * self._valid, sigma)
        blurred *= self._scales[sigma]
        return blurred


def _gaussian(planes: Array, sigma: float) -> Array:
    """Unnormalised, with zeros outside. SciPy's filter takes many times as long."""
    taps = np.exp(-0.5 * (np.arange(int(2.5 * sigma) + 2) / sigma) ** 2).astype(np.float32)
    (height, width), margin = planes.shape[-2:], len(taps)
    framed = np.zeros((height + 2 * margin, padded_length(width + 2 * margin)), np.float32)
    line, blurred = np.zeros(framed.shape[1], np.float32), np.empty(planes.size + LINE, np.float32)
    for number, plane in enumerate(planes.reshape(-1, height, width)):
        framed[margin:-margin, :width] = plane
        _convolve(Variant(0, 0, 0, LINE), framed, width, taps, line, blurred[number * plane.size :])
    return blurred[: planes.size].reshape(planes.shape)


@inlined
def _weighted_sum(variant: Variant, values: Array, middle: int, stride: int, taps: Array) -> Vector:
    total = load(variant, values, middle)
    for i in range(1, taps.size):
        pair = load(variant, values, middle - i * stride) + load(
            variant, values, middle + i * stride
        )
        total = fma(pair, taps[i], total)
    return total


@kernel
def _convolve(
    variant: Variant, framed: Array, width: int, taps: Array, line: Array, blurred: Array
) -> None:
    """A row's last vector spills into the next row, which then overwrites it."""
    margin, stride = taps.size, framed.shape[1]
    for row in range(len(framed) - 2 * margin):
        for column in range(0, width, variant.lanes):
            down = _weighted_sum(variant, framed, (margin + row) * stride + column, stride, taps)
            store(variant, line, margin + column, down)
        for column in range(0, width, variant.lanes):
            store(
                variant,
                blurred,
                row * width + column,
                _weighted_sum(variant, line, margin + column, 1, taps),
            )
