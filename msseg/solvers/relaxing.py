"""Move points by their shifts, and the border points farther if over-relaxed."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.solvers.cloud import Cloud
from msseg.solvers.shifts import Geometry
from msseg.workers import Workers, spans

PIECE_VALUES = 262_144


class Steps(NamedTuple):
    """In bandwidths, before over-relaxation."""

    mean: float
    longest: float


def step_lengths(shifts: Array, geometry: Geometry) -> Array:
    """(dimensions, points) shifts as lengths in bandwidths."""
    squares, spatial, window = shifts * shifts, geometry.variant.spatial, geometry.window
    lengths: Array = np.sqrt(
        squares[:spatial].sum(0) / window.spatial + squares[spatial:].sum(0) / window.colour
    )
    return lengths


def stretch_factors(before: Array, after: Array) -> Array:
    """β for each dimension, from the data's diameters. A flat dimension has no say, and gets 1."""
    factors, spread = np.ones(len(before)), before > 0
    if spread.any():
        shrinkage = before[spread] / np.maximum(after[spread], 1e-6 * before[spread])
        factors[spread] = np.clip(shrinkage.mean() / shrinkage, 1, 2)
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

    def survey(piece: slice) -> tuple[float, float, float, float]:
        weights, lengths = cloud.weights[piece], step_lengths(shifts.positions[:, piece], geometry)
        gradients = shifts.weights[piece]
        gradients *= lengths
        pull = (weights * gradients).sum() if relax else 0
        return weights.sum(), (weights * lengths).sum(), pull, lengths.max()

    def extremes(piece: slice) -> Array:
        before = cloud.positions[:, piece]
        after = before + shifts.positions[:, piece]
        return np.array([before.max(1), -before.min(1), after.max(1), -after.min(1)], np.float64)

    def advance(piece: slice) -> None:
        steps = shifts.positions[:, piece]
        if relax:
            steps *= 1 + extra[:, None] * (shifts.weights[piece] > mean_gradient)
        cloud.positions[:, piece] += steps

    tallies = np.array(workers.map(survey, pieces), np.float64)
    weight, travel, pull = tallies[:, :3].sum(axis=0).tolist()
    if relax:
        if beta is None:
            diameters = np.max(workers.map(extremes, pieces), axis=0).reshape(2, 2, -1).sum(axis=1)
        factors = (
            stretch_factors(*diameters) if beta is None else np.full(len(cloud.positions), beta)
        )
        # Rounding must not make border points of points whose gradients are all equal.
        extra, mean_gradient = (factors - 1).astype(cloud.table.dtype), pull / weight * (1 + 1e-6)
    workers.map(advance, pieces)
    return Steps(travel / weight, float(tallies[:, 3].max()))
