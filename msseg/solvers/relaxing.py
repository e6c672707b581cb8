"""Move points by their shifts, and farther if over-relaxed."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.solvers.cloud import Cloud
from msseg.solvers.shifts import Geometry
from msseg.tiling.workers import Workers, spans

PIECE_VALUES = 262_144  # a megabyte of float32, so that a piece stays in the cache between passes
MAX_STRETCH = 2  # beyond which a point would end farther from its window's mean than it began
MIN_DIAMETER = 1e-6  # as a share of the last one: a dimension that collapses divides nothing by 0
# An image's neighbourhoods all shrink much less in space than in colour. These fixed factors for
# all points save twice as many visits as measuring each neighbourhood's diameters does.
SPATIAL_STRETCH, COLOUR_STRETCH = 1.5, 1.2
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
    variant = geometry.variant
    is_image = variant.spatial < variant.dimensions
    relaxes_borders = relax and (beta is not None or not is_image)
    gradients = shifts.weights  # the windows' weights, until `measure` scales them by the steps

    def measure(piece: slice) -> tuple[float, float, float, float]:
        weights = cloud.weights[piece]
        lengths = step_lengths(shifts.positions[:, piece], geometry)
        gradient_sum = 0
        if relaxes_borders:
            gradients[piece] *= lengths
            gradient_sum = (weights * gradients[piece]).sum()
        return weights.sum(), (weights * lengths).sum(), gradient_sum, lengths.max()

    measures = np.array(workers.map(measure, pieces), np.float64)
    weight, length_sum, gradient_sum = measures[:, :3].sum(axis=0).tolist()
    if relaxes_borders:
        if beta is None:
            factors = stretch_factors(*_diameters(cloud, shifts, pieces, workers))
        else:
            factors = np.full(len(cloud.positions), beta)
        extra = (factors - 1).astype(cloud.table.dtype)
        border_gradient = gradient_sum / weight * (1 + GRADIENT_MARGIN)

    def advance(piece: slice) -> None:
        steps = shifts.positions[:, piece]
        if relaxes_borders:
            is_border = gradients[piece] > border_gradient
            steps *= 1 + extra[:, None] * is_border
        elif relax:
            steps[: variant.spatial] *= SPATIAL_STRETCH
            steps[variant.spatial :] *= COLOUR_STRETCH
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
