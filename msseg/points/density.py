"""The kernel density estimate whose gradient mean shift climbs."""

import math

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from msseg.arrays import Array
from msseg.points.frame import Frame
from msseg.points.sample import Sample
from msseg.settings import Solving
from msseg.solvers.climbing import KernelDensity
from msseg.solvers.step import BIWEIGHT, BIWEIGHT_DENSITY
from msseg.tiling.workers import Workers, spans

PIECE_DISTANCES = 2**18  # held at once by each thread: 2 MB
# For each kernel whose density is (1 - r²) ** power: the power, and the profile with those weights.
DENSITIES = {"epanechnikov": (1, BIWEIGHT), "biweight": (2, BIWEIGHT_DENSITY)}


def log_density(
    sample: Sample, bandwidth: float, solving: Solving, at: Array, workers: Workers
) -> Array:
    frame = Frame.around(sample.points, bandwidth)
    shares = sample.weights / sample.weights.sum()
    data = frame.inward(sample.points)
    queries = frame.inward(at)
    half_dimensions = at.shape[1] / 2
    if solving.kernel == "gaussian":
        # Unlike the solver's window, this has no edge, so remote points still get a score.
        def score(piece: slice) -> Array:
            squares = cdist(queries[piece], data, "sqeuclidean")
            return np.asarray(logsumexp(squares / -2, axis=1, b=shares))

        logs = np.concatenate(workers.map(score, spans(len(at), PIECE_DISTANCES / len(data))))
        log_volume = half_dimensions * math.log(2 * math.pi)
    else:
        power, profile = DENSITIES[solving.kernel]
        density = KernelDensity(data, shares, solving, len(at), workers)
        with np.errstate(divide="ignore"):
            logs = np.log(density.weight_around(queries, profile))
        # The integral of (1 - r²) ** power over the unit ball.
        log_volume = (
            half_dimensions * math.log(math.pi)
            + math.lgamma(power + 1)
            - math.lgamma(half_dimensions + power + 1)
        )
    densities: Array = logs - log_volume - 2 * half_dimensions * math.log(bandwidth)
    return densities
