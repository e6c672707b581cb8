"""Estimate a bandwidth from the distances between points."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from msseg.arrays import Array
from msseg.points.sample import Sample, to_sample, without_repeats
from msseg.settings import require_between, require_count
from msseg.tiling.workers import spans

PIECE_DISTANCES = 2**20  # held at once: 8 MB
SHARE_ROUNDING = 1e-9  # shares that add up to the quantile may fall this far short of it


def estimate_bandwidth(
    points: ArrayLike,
    quantile: float = 0.3,
    n_samples: int | None = 1000,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean radius around a point that holds `quantile` of all points. It is never 0.

    Parameters
    ----------
    points : (points, dimensions) array
    quantile : float from 0 to 1, default 0.3
        Larger gives a wider window and fewer clusters. Keep it under the smallest cluster's share.
    n_samples : int or None, default 1000
        Use at most this many points, drawn the same way each time. The cost is their square.
    sample_weight : (points,) array, optional
        A weight of n counts as n copies of a point.

    Returns
    -------
    float

    Examples
    --------
    >>> round(msseg.estimate_bandwidth([[0, 0], [0, 1], [9, 0], [9, 1]], quantile=0.5), 6)
    1.0
    """
    require_between("quantile", quantile, 0, 1)
    if n_samples is not None:
        require_count("n_samples", n_samples)
    sample, _ = without_repeats(to_sample(points, sample_weight))
    return bandwidth_of(sample, quantile, n_samples)


def subsample(sample: Sample, limit: int | None) -> tuple[Array, Array]:
    """At most `limit` of the points, the same each time, and their shares of the weight."""
    shares = sample.weights / sample.weights.sum()
    if not limit or len(shares) <= limit:
        return sample.points, shares
    draws = np.random.default_rng(0).choice(len(shares), limit, p=shares)
    chosen, counts = np.unique(draws, return_counts=True)
    return sample.points[chosen], counts / limit


def bandwidth_of(sample: Sample, quantile: float = 0.3, n_samples: int | None = 1000) -> float:
    """`sample` has no repeats."""
    points, shares = subsample(sample, n_samples)
    radius = 0.0
    gap = np.inf
    for piece in spans(len(points), PIECE_DISTANCES / len(points)):
        distances = cdist(points[piece], points)
        order = distances.argsort(axis=1)
        rank = (shares[order].cumsum(axis=1) >= quantile - SHARE_ROUNDING).argmax(axis=1)
        rows = np.arange(len(order))
        radius += shares[piece] @ distances[rows, order[rows, rank]]
        gap = distances.min(where=distances > 0, initial=gap)
    if radius:
        return float(radius)
    # With many repeats the radius is 0. Each distinct value is then a cluster.
    return float(gap / 2) if gap < np.inf else 1.0
