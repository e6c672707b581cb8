"""The coordinates that the solvers work in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError, SettingError

QUANTILE_POINTS = 2048  # enough to find the middle and the widest axes
MAX_BANDWIDTHS = 1e100  # from the origin, so that sums of squared distances stay finite


@dataclass(frozen=True)
class Frame:
    """Units of the bandwidth. The two widest axes come first, since cells divide only those."""

    origin: Array
    bandwidth: float
    axes: Array

    @classmethod
    def around(cls, points: Array, bandwidth: float) -> Self:
        some = points[:: 1 + len(points) // QUANTILE_POINTS]
        low, middle, high = np.quantile(some, [0.1, 0.5, 0.9], axis=0)
        axes = np.argsort(low - high, kind="stable")
        axes[:2] = axes[:2][::-1]  # the columns are finer than the strips
        return cls(origin=middle, bandwidth=bandwidth, axes=axes)

    def inward(self, points: Array) -> Array:
        if points.shape[1] != len(self.axes):
            raise InputError(
                f"the points must have {len(self.axes)} dimensions, not {points.shape[1]}"
            )
        offsets: Array = (points - self.origin)[:, self.axes]
        if abs(offsets).max() > MAX_BANDWIDTHS * self.bandwidth:
            raise SettingError(
                f"the bandwidth {self.bandwidth:g} is far too small for these points"
            )
        offsets /= self.bandwidth
        if len(self.axes) == 1:  # Cells need two axes.
            return np.column_stack([np.zeros(len(points)), offsets])
        return offsets

    def outward(self, scaled: Array) -> Array:
        unpadded = scaled[:, -len(self.axes) :]
        points: Array = unpadded[:, self.axes.argsort()] * self.bandwidth + self.origin
        return points
