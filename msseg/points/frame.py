"""The coordinates that the solvers work in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError, SettingError


@dataclass(frozen=True)
class Frame:
    """Units of the bandwidth. The two widest axes come first, since cells divide only those."""

    origin: Array
    bandwidth: float
    axes: Array

    @classmethod
    def around(cls, points: Array, bandwidth: float) -> Self:
        some = points[:: 1 + len(points) // 2048]
        low, middle, high = np.quantile(some, [0.1, 0.5, 0.9], axis=0)
        axes = np.argsort(low - high, kind="stable")
        axes[:2] = axes[:2][::-1]  # the columns are finer than the strips
        return cls(middle, bandwidth, axes)

    def inward(self, points: Array) -> Array:
        if points.shape[1] != len(self.axes):
            raise InputError(
                f"the points must have {len(self.axes)} dimensions, not {points.shape[1]}"
            )
        offsets: Array = (points - self.origin)[:, self.axes]
        if abs(offsets).max() > 1e100 * self.bandwidth:
            raise SettingError(
                f"the bandwidth {self.bandwidth:g} is far too small for these points"
            )
        offsets /= self.bandwidth
        return offsets if len(self.axes) > 1 else np.column_stack([np.zeros(len(points)), offsets])

    def outward(self, scaled: Array) -> Array:
        points: Array = (
            scaled[:, -len(self.axes) :][:, self.axes.argsort()] * self.bandwidth + self.origin
        )
        return points
