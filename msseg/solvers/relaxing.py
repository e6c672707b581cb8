"""Move points by their shifts, and the border points farther if over-relaxed."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.solvers.cloud import Cloud
from msseg.solvers.shifts import Geometry
from msseg.workers import Workers, spans

PIECE_VALUES = 262_144  # a megabyte of float32, so that a piece stays in the cache between passes
MAX_STRETCH = 2  # beyond which a point would end farther from its window's mean than it began
MIN_DIAMETER = 1e-6  # as a share of the last one: a dimension that collapses divides nothing by 0
GRADIENT_MARGIN = 1e-6  # so that rounding makes no border points where all gradients are equal


class Steps(NamedTuple):
    """In bandwidths, before over-relaxation."""

    mean: float
    longest: float


def step_lengths(shifts: Array, geometry: Geometry) -> Array:
    """(dimensions, points) shifts as lengths in bandwidths."""
    squares = shifts * shifts
    spatial = geometry.variant.spatial
    window = geometry.window
    lengths: Array = np.sqrt(
        squares[:spatial].sum(0) / window.spatial + squares[spatial:].sum(0) / window.colour
    )
    return lengths


def stretch_factors(before: Array, after: Array) -> Array:
    """β for each dimension, from the data's diameters. A flat dimension has no say, and gets 1."""
    factors = np.ones(len(before))
    has_extent = before > 0
    if has_extent.any():
        shrinkage = before[has_extent] / np.maximum(
            after[has_extent], MIN_DIAMETER * before[has_extent]
        )
        factors[has_extent] = np.clip(shrinkage.mean() / shrinkage, 1, MAX_STRETCH)
    return factors


def move(
    cloud: Cloud,
    shifts: Cloud,
    geometry: Geometry,
    relax: bool,
    beta: float | None,
    workers: Workers,
) -> Steps:
    """Changes `cloud` in place, and spoils `shifts`."""
    pieces = spans(cloud.size, PIECE_VALUES / len(cloud.table))
    gradients = shifts.weights  # the windows' weights, until `measure` scales them by the steps

    def measure(piece: slice) -> tuple[float, float, float, float]:
        weights = cloud.weights[piece]
        lengths = step_lengths(shifts.positions[:, piece], geometry)
        gradients[piece] *= lengths
        gradient_sum = (weights * gradients[piece]).sum() if relax else 0
        return weights.sum(), (weights * lengths).sum(), gradient_sum, lengths.max()

    measures = np.array(workers.map(measure, pieces), np.float64)
    weight, length_sum, gradient_sum = measures[:, :3].sum(axis=0).tolist()
    if relax:
        if beta is None:
            factors = stretch_factors(*_diameters(cloud, shifts, pieces, workers))
        else:
            factors = np.full(len(cloud.positions), beta)
        extra = (factors - 1).astype(cloud.table.dtype)
        border_gradient = gradient_sum / weight * (1 + GRADIENT_MARGIN)

    def advance(piece: slice) -> None:
        steps = shifts.positions[:, piece]
        if relax:
            is_border = gradients[piece] > border_gradient
            steps *= 1 + extra[:, None] * is_border
        cloud.positions[:, piece] += steps

    workers.map(advance, pieces)
    return Steps(mean=length_sum / weight, longest=float(measures[:, 3].max()))


def _diameters(cloud: Cloud, shifts: Cloud, pieces: list[slice], workers: Workers) -> Array:
    """(2, dimensions): the points' extent along each axis, before the shifts and after them."""

    def bounds(piece: slice) -> Array:
        before = cloud.positions[:, piece]
        after = before + shifts.positions[:, piece]
        return np.array([[before.min(1), after.min(1)], [before.max(1), after.max(1)]], np.float64)

    lows, highs = zip(*workers.map(bounds, pieces), strict=True)
    diameters: Array = np.max(highs, axis=0) - np.min(lows, axis=0)
    return diameters
