"""A few classes of colour: mean shift finds the modes, and the least distinct ones then join.

The points are features on the scale of 0 to 100, weighted by area.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from msseg.arrays import Array
from msseg.points.bandwidth import bandwidth_of, subsample
from msseg.points.clustering import Clusters, cluster_points, nearest
from msseg.points.sample import Sample, without_repeats
from msseg.records import Record
from msseg.settings import MAX_CLASSES, Classes, Clustering
from msseg.tiling.workers import Workers

COLOUR_BANDWIDTH_QUANTILE = 0.1
SMALLEST_BANDWIDTH = 2.0  # Colours that are closer than this look alike.
SAMPLED_POINTS = 8000  # for the search. A subject of a thousandth of the image still gets a few.
MODES_PER_CLASS = 4  # sought, so that the joining has a choice
MOST_MODES = 3 * MAX_CLASSES  # The joining takes the cube of this in time.
NARROWING = 0.6  # of the bandwidth, for each further search
MOST_SEARCHES = 6
# A class counts by the root of its share of the image, so that a small vivid subject outweighs a
# shade of a large one. Under this share it counts by the share itself, so that specks do not.
SPECK_SHARE = 0.002
# With no number given, classes join while that costs less than this times the squared bandwidth.
# Two large classes then stay apart from 1.5 bandwidths, and a class of 1% from 3.
AUTO_COST = 0.8
# Features are squeezed beyond this distance from the middle, or glints would take all classes.
USUAL_REACH = 100.0


class Palette(Record):
    labels: Array  # each point's class from 0, heaviest first
    weights: Array  # for each class
    examples: Array  # for each class, the index of its point that lies nearest to its mean
    search: Clusters  # the last run of mean shift


def find_classes(
    given: Sample, count: Classes, workers: Workers, solving: Clustering | None = None
) -> Palette:
    """Exactly `count` classes, unless there are fewer distinct points. No weight may be 0."""
    sample = Sample(_squeezed(given), given.weights / given.weights.sum())
    search = _search(sample, 1 if count == "auto" else count, solving or Clustering(), workers)
    labels = nearest(search.centres[:MOST_MODES], sample.points, workers)
    if count == "auto":
        labels = _joined(sample, _dense(labels), 1, AUTO_COST * search.bandwidth**2)
    else:
        labels = _joined(sample, _split(sample, _dense(labels), count), count, np.inf)

    weights = np.bincount(labels, given.weights)
    order = np.argsort(-weights, kind="stable")
    labels = order.argsort()[labels]
    by_class = np.lexsort([_deviations(sample, labels), labels])
    examples = by_class[labels[by_class].searchsorted(np.arange(len(order)))]
    return Palette(labels=labels, weights=weights[order], examples=examples, search=search)


def _squeezed(sample: Sample) -> Array:
    middle = np.average(sample.points, axis=0, weights=sample.weights)
    points: Array = USUAL_REACH * np.arcsinh((sample.points - middle) / USUAL_REACH)
    return points


def _search(sample: Sample, count: int, solving: Clustering, workers: Workers) -> Clusters:
    """Narrow the window until there are enough modes."""
    drawn, _ = without_repeats(Sample(*subsample(sample, SAMPLED_POINTS)))
    bandwidth = max(bandwidth_of(drawn, COLOUR_BANDWIDTH_QUANTILE), SMALLEST_BANDWIDTH)
    wanted = min(MODES_PER_CLASS * count, len(drawn.points)) if count > 1 else 1
    for _ in range(MOST_SEARCHES):
        settings = replace(
            solving,
            bandwidth=bandwidth * solving.narrowing,
            bin_seeding=True,
            min_size=float(drawn.weights.min()),  # Every mode is kept for the joining to judge.
        )
        found = cluster_points(drawn, settings, workers)
        if len(found.centres) >= wanted:
            break
        bandwidth *= NARROWING
    return found


def _dense(labels: Array) -> Array:
    """Without the numbers that no point has."""
    numbers: Array = np.cumsum(np.bincount(labels) > 0) - 1
    return numbers.take(labels)


def _means(sample: Sample, labels: Array) -> Array:
    sums = [np.bincount(labels, sample.weights * values) for values in sample.points.T]
    means: Array = np.column_stack(sums) / np.bincount(labels, sample.weights)[:, None]
    return means


def _deviations(sample: Sample, labels: Array) -> Array:
    """Each point's squared distance from the mean of its class."""
    squares: Array = ((sample.points - _means(sample, labels)[labels]) ** 2).sum(axis=1)
    return squares


def _split(sample: Sample, labels: Array, count: int) -> Array:
    """If there are too few modes, the points that lie farthest from their classes found more."""
    for new in range(labels.max() + 1, count):
        _, firsts = np.unique(labels, return_index=True)
        distances = ((sample.points - sample.points[firsts][labels]) ** 2).sum(axis=1)
        if not distances.any():
            break
        founder = distances.argmax()
        is_nearer = ((sample.points - sample.points[founder]) ** 2).sum(axis=1) < distances
        labels = np.where(is_nearer & (labels == labels[founder]), new, labels)
    return labels


def _joined(sample: Sample, labels: Array, fewest: int, limit: float) -> Array:
    """Join the cheapest two classes again and again, while that costs less than `limit`.

    The cost starts from that of Ward, "Hierarchical grouping to optimize an objective function",
    JASA 58, 1963.
    """
    shares = np.bincount(labels, sample.weights)
    means = _means(sample, labels)
    owners = np.arange(len(shares))

    def costs_of(one: int) -> Array:
        moved = shares[one] * shares / (shares[one] + shares)  # Ward's weight
        squares = cdist(means[one, None], means, "sqeuclidean")[0]
        is_other = (owners == np.arange(len(owners))) & (owners != one)
        return np.where(is_other, squares * moved / np.sqrt(moved + SPECK_SHARE), np.inf)

    costs = np.array([costs_of(one) for one in range(len(shares))])
    for left in range(len(shares), fewest, -1):
        keeper, joiner = divmod(int(costs.argmin()), len(costs))
        if costs[keeper, joiner] >= limit and left <= MAX_CLASSES:
            break
        both = [keeper, joiner]
        means[keeper] = np.average(means[both], axis=0, weights=shares[both])
        shares[keeper] += shares[joiner]
        owners[owners == joiner] = keeper
        costs[joiner] = costs[:, joiner] = np.inf
        costs[keeper] = costs[:, keeper] = costs_of(keeper)
    return _dense(owners[labels])
