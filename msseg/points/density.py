"""The kernel density estimate whose gradient mean shift climbs."""

import math

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from msseg.arrays import Array
from msseg.points.frame import Frame
from msseg.points.sample import Sample
from msseg.settings import Solving
from msseg.solvers.climbing import Terrain
from msseg.solvers.step import BIWEIGHT, TRIWEIGHT
from msseg.workers import Workers, spans


def log_density(
    sample: Sample, bandwidth: float, solving: Solving, at: Array, workers: Workers
) -> Array:
    frame, shares = Frame.around(sample.points, bandwidth), sample.weights / sample.weights.sum()
    data, queries, half = frame.inward(sample.points), frame.inward(at), at.shape[1] / 2
    if solving.kernel == "gaussian":
        # Unlike the solver's window, this has no edge, so remote points still get a score.
        def score(piece: slice) -> Array:
            return np.asarray(logsumexp(cdist(queries[piece], data, "sqeuclidean") / -2, 1, shares))

        logs = np.concatenate(workers.map(score, spans(len(at), 2**18 / len(data))))
        log_volume = half * math.log(2 * math.pi)
    else:
        power, profile = (1, BIWEIGHT) if solving.kernel == "epanechnikov" else (2, TRIWEIGHT)
        with np.errstate(divide="ignore"):
            logs = np.log(
                Terrain(data, shares, solving, len(at), workers).weight_around(queries, profile)
            )
        log_volume = (
            half * math.log(math.pi) + math.lgamma(power + 1) - math.lgamma(half + power + 1)
        )
    densities: Array = logs - log_volume - 2 * half * math.log(bandwidth)
    return densities
