"""Point clustering in scikit-learn's protocol, and the density whose gradient mean shift climbs."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from msseg.arrays import Array
from msseg.points.clustering import cluster_points, nearest
from msseg.points.sample import Frame, Sample, refuse_masked, to_points, to_sample
from msseg.settings import DEFAULT_MAX_ITER, Clustering, Solving, take
from msseg.solvers.shifts import KernelDensity
from msseg.solvers.step import BIWEIGHT, BIWEIGHT_DENSITY
from msseg.tiling.workers import Workers, spans

PIECE_DISTANCES = 2**18  # held at once by each thread: 2 MB
# For each kernel whose density is (1 - r²) ** power: the power, and the profile with those weights.
DENSITIES = {"epanechnikov": (1, BIWEIGHT), "biweight": (2, BIWEIGHT_DENSITY)}


class MeanShift(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Cluster points by the modes of their density.

    Parameters
    ----------
    bandwidth : float, optional
        The window's radius, or the Gaussian's σ. Larger gives fewer clusters. By default it
        follows the spread of the clusters, as for `msseg cluster`.
    solver : "ms" (default), "dms", "fdms" or "or-fdms"
    kernel : "epanechnikov" (default), "biweight" or "gaussian"
    bin_seeding : bool, default False
        Search from one point in each cube of a grid, which is much faster.
    seeds : (seeds, dimensions) array, optional
        Search from these points, with the solver "ms".
    assign : "nearest" (default) or "vote"
        After a search from seeds, a point takes the nearest mode, or the label of most windows
        that passed over it. With no seeds, "nearest" gives it the mode that it climbed to.
    min_size : float, optional
        Clusters of less weight join the nearest other mode. By default only saddles do.
    beta, tol, max_iter, threads
        As for `find_modes`.

    Attributes
    ----------
    labels_ : from 0, heaviest cluster first
    cluster_centers_ : the modes
    bandwidth_ : the bandwidth used
    n_iter_ : rounds
    n_visits_ : distances computed between two points

    References
    ----------
    Comaniciu and Meer, "Mean shift: a robust approach toward feature space analysis", IEEE TPAMI
    24(5), 2002. For "dms": Zhang, Kwok and Tang, "Accelerated convergence using dynamic mean
    shift", ECCV 2006. For "fdms" and "or-fdms": Yang, Zhao, Fan and Zhou, "Adaptive over-relaxed
    fast dynamic mean shift", Journal of Central South University, 2008.

    Examples
    --------
    >>> model = msseg.MeanShift(bandwidth=2).fit([[0, 0], [0, 1], [1, 0], [9, 9]])
    >>> model.labels_.tolist(), model.predict([[8, 8]]).tolist()
    ([0, 0, 0, 1], [1])
    """

    def __init__(
        self,
        bandwidth: float | None = None,
        solver: str = Clustering.solver,
        kernel: str = Clustering.kernel,
        bin_seeding: bool = False,
        *,
        seeds: ArrayLike | None = None,
        assign: str = Clustering.assign,
        min_size: float | None = None,
        beta: float | None = None,
        tol: float = Clustering.tol,
        max_iter: int = DEFAULT_MAX_ITER,
        threads: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.solver = solver
        self.kernel = kernel
        self.bin_seeding = bin_seeding
        self.seeds = seeds
        self.assign = assign
        self.min_size = min_size
        self.beta = beta
        self.tol = tol
        self.max_iter = max_iter
        self.threads = threads

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the (points, dimensions) array `X`, and return the estimator.

        A `sample_weight` of n counts as n copies of a point. `y` is ignored.
        """
        self._settings = take(Clustering, vars(self))
        refuse_masked(X)
        sample = to_sample(validate_data(self, X), sample_weight)
        workers = Workers.of(self.threads)
        self._clusters = found = cluster_points(sample, self._settings, workers)
        self.labels_ = found.labels
        self.cluster_centers_ = found.centres
        self.bandwidth_ = found.bandwidth
        self.n_iter_ = len(found.points_left) - 1
        self.n_visits_ = found.visits
        return self

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Like `fit`, but return each point's label."""
        return self.fit(X, y, sample_weight).labels_

    def predict(self, X: ArrayLike) -> Array:
        """The label of the nearest fitted point or, after a search from seeds, the nearest mode."""
        points = self._new_points(X)
        landmarks, labels = self._clusters.landmarks
        workers = Workers.of(self.threads)
        return labels.take(nearest(landmarks, points, workers))

    def score_samples(self, X: ArrayLike) -> Array:
        """The log of the kernel density estimate. It is -inf outside all windows."""
        points = self._new_points(X)
        workers = Workers.of(self.threads)
        return log_density(self._clusters.sample, self.bandwidth_, self._settings, points, workers)

    def _new_points(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        refuse_masked(X)
        return to_points(validate_data(self, X, reset=False))


def log_density(
    sample: Sample, bandwidth: float, solving: Solving, at: Array, workers: Workers
) -> Array:
    """The log of the sample's kernel density estimate, at each of the points `at`."""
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
