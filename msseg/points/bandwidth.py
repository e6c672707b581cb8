"""Estimate a bandwidth from the distances between points.

`estimate_bandwidth` takes the radius that holds a fixed share of all points, which spans several
clusters if there are four. The default for a table, `table_bandwidth`, instead measures one
cluster's standard deviation, its spread, from each point's neighbours.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import softmax

from msseg.arrays import Array
from msseg.points.sample import Sample, to_sample, without_repeats
from msseg.settings import require_between, require_count
from msseg.tiling.workers import spans

PIECE_DISTANCES = 2**20  # held at once: 8 MB
SHARE_ROUNDING = 1e-9  # shares that add up to the quantile may fall this far short of it

# For `table_bandwidth`.
FEWEST_POINTS = 4  # distinct ones, among which a spread can be told from a gap
MAX_POINTS = 500  # The cost is their square.
MAX_AXES = 16  # the widest directions, among which a cluster's long axis is sought
STEPS_PER_DOUBLING = 3
MAX_DOUBLINGS = 7  # from a cluster's short axis to its long one
TRIAL_WIDTHS = 24  # from the nearest neighbours' distance to the typical one
TINY = 1e-300  # keeps logarithms and quotients finite where a point has no neighbours
MIN_SQUARE = 1e-24  # as a share of the typical squared distance, so that no width is 0
# The other constants were chosen on 1 to 12 Gaussian blobs, round and long, in 1 to 5 dimensions.
MAX_EVIDENCE = 100  # in points: with more, the choice would jump from one width to the next
OUTLIER_COST = 5  # the most log likelihood that a point can lose, plus one for each dimension
FULL_WINDOW = 0.8  # neighbours' variance over the kernel's, above which the cluster goes on
RAMP_SLOPE = 10  # growth fades out around FULL_WINDOW, so that the bandwidth never jumps
LONE_SHARE = 0.1  # of the mean weight of neighbours: a point with less has little say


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


def bandwidth_of(sample: Sample, quantile: float = 0.3, n_samples: int | None = 1000) -> float:
    """`estimate_bandwidth` for a sample that has no repeats."""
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


def table_bandwidth(sample: Sample) -> float:
    """A radius in the points' units. It varies smoothly with them, and is never 0."""
    sample, _ = without_repeats(sample)
    if len(sample.points) < FEWEST_POINTS:
        return bandwidth_of(sample)
    points, shares = subsample(sample, MAX_POINTS)
    points = points[:, np.ptp(points, axis=0) > 0]
    squares = cdist(points, points, "sqeuclidean")
    if not squares.any():
        return 1.0
    typical = np.median(squares[squares > 0])
    unit = np.sqrt(typical)
    dimensions = points.shape[1]
    squares = np.clip(squares, MIN_SQUARE * typical, None) / typical
    np.fill_diagonal(squares, np.inf)  # No point is its own neighbour.
    spread = _round_spread(squares, shares, dimensions)
    spread *= _elongation((points - np.median(points, axis=0)) / unit, squares, shares, spread)
    # Two points of a cluster lie some √(2 × dimensions) spreads apart. One more takes in its rim.
    return float(unit * spread * (1 + np.sqrt(2 * dimensions)))


def subsample(sample: Sample, limit: int | None) -> tuple[Array, Array]:
    """At most `limit` of the points, the same each time, and their shares of the weight."""
    shares = sample.weights / sample.weights.sum()
    if not limit or len(shares) <= limit:
        return sample.points, shares
    draws = np.random.default_rng(0).choice(len(shares), limit, p=shares)
    chosen, counts = np.unique(draws, return_counts=True)
    return sample.points[chosen], counts / limit


def _round_spread(squares: Array, shares: Array, dimensions: int) -> float:
    """The spread of round clusters, from the kernel that best predicts each point by the others."""
    # Look past the very nearest neighbours, which may be the same thing measured again.
    rank = int(np.sqrt(len(shares)) / 4)
    narrowest = np.sqrt(np.median(np.partition(squares, rank)[:, rank]) / dimensions)
    widths = np.geomspace(narrowest, 1, TRIAL_WIDTHS)
    nearby = np.array([np.exp(squares / (-2 * width**2)) @ shares for width in widths])
    scores = np.log(nearby + TINY) - dimensions * np.log(widths)[:, None]
    scores = np.maximum(scores, scores.max(axis=0) - OUTLIER_COST - dimensions)
    beliefs = softmax(min(len(shares), MAX_EVIDENCE) * scores @ shares)
    # Silverman's rule, backwards: the best kernel is narrower than its cluster by about the fourth
    # root of the number of points under it.
    spreads = widths * (1 + len(shares) * nearby @ shares) ** 0.25
    return float(np.exp(beliefs @ np.log(spreads)))


def _elongation(points: Array, squares: Array, shares: Array, spread: float) -> float:
    """By how much a kernel must grow until the neighbours thin out in every direction."""
    if points.shape[1] > MAX_AXES:
        points = points @ np.linalg.svd(points, full_matrices=False).Vh[:MAX_AXES].T
    steps = 0.0
    growth = 1.0
    for step in range(1, MAX_DOUBLINGS * STEPS_PER_DOUBLING):
        width = spread * 2 ** (step / STEPS_PER_DOUBLING)
        pairs = np.exp(squares / (-2 * width**2)) * shares
        nearby = pairs.sum(axis=1)
        # Each point has the same say, except for lone ones.
        pairs *= (shares / (nearby + LONE_SHARE * nearby @ shares + TINY))[:, None]
        pairs += pairs.T
        scatter = 2 * points.T @ (np.diag(pairs.sum(axis=1)) - pairs) @ points
        fullness = np.linalg.eigvalsh(scatter)[-1] / (pairs.sum() + TINY) / width**2
        growth = min(growth, 0.5 + RAMP_SLOPE * (fullness - FULL_WINDOW))
        if growth <= 0:
            break
        steps += growth
    return float(2 ** (steps / STEPS_PER_DOUBLING))
