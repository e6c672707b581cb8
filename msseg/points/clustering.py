"""From points to modes to clusters.

A solver searches, the ends that lie close together become one mode, and modes with very few members
join real ones. All of that is done in units of the bandwidth. See Comaniciu and Meer, "Mean shift:
a robust approach toward feature space analysis", IEEE TPAMI 24(5), 2002.
"""

import numpy as np
from scipy.spatial import KDTree

from msseg.arrays import Array
from msseg.errors import SettingError
from msseg.points.bandwidth import table_bandwidth
from msseg.points.sample import Frame, Sample, binned, to_points, without_repeats
from msseg.records import Record
from msseg.settings import Clustering, Solving
from msseg.solvers.cloud import Cloud
from msseg.solvers.dynamic import run_rounds
from msseg.solvers.shifts import Geometry, KernelDensity
from msseg.solvers.step import EPANECHNIKOV
from msseg.tiling.workers import Workers

SEED_BIN = 1  # in bandwidths: a seed in each such cube leaves no point far from a window
DATA_BIN = 1 / 4  # finer, since these bins replace the data and must keep its shape
CLAIM_RADIUS = 1 - 1e-9  # open, like a window: ends exactly one bandwidth apart stay apart
# A mode may be a saddle if it has few members: under a share of all weight or under a few points,
# and in either case far fewer than the largest cluster.
FEW_OF_ALL = 0.005
FEW_POINTS = 3
FEW_OF_LARGEST = 0.05
SADDLE_DISTANCES = 3, 1.5  # from a real cluster: for so few points, and for more


class Search(Record):
    """Where a solver's searches ended, in units of the bandwidth."""

    ends: Array  # (ends, dimensions)
    heights: Array  # the weight at or around each end
    owners: Array  # for each starting point, its end
    visits: int
    points_left: tuple[int, ...]
    windows: list[tuple[Array, Array]]


class Clusters(Record):
    labels: Array  # from 0, heaviest cluster first
    centres: Array
    weights: Array
    bandwidth: float
    visits: int
    points_left: tuple[int, ...]  # before the first round, and after each
    sample: Sample  # the distinct points
    landmarks: tuple[Array, Array]  # points and their labels: a new point takes the nearest one's


def cluster_points(given: Sample, settings: Clustering, workers: Workers) -> Clusters:
    """The result depends neither on the points' order nor on whether repeats are weights."""
    sample, places = without_repeats(given)
    bandwidth = settings.bandwidth or settings.narrowing * table_bandwidth(sample)
    frame = Frame.around(sample.points, bandwidth)
    scaled = Sample(frame.inward(sample.points), sample.weights / sample.weights.max())
    seeds = None if settings.seeds is None else frame.inward(to_points(settings.seeds))
    found = search(scaled, seeds, settings, workers)
    if not found.heights.any():
        raise SettingError("no point lies within the window of any seed: widen the bandwidth")

    modes, modes_of_ends = merge_modes(found.ends, found.heights)
    if not settings.is_seeded and settings.assign == "nearest":
        labels = modes_of_ends[found.owners]
    else:
        labels = nearest(modes, scaled.points, workers)
        if settings.assign == "vote":
            vote(labels, scaled.points, found.windows, modes_of_ends, modes, settings, workers)
    targets = real_modes(modes, labels, scaled.points, sample.weights, settings.min_size)
    labels = targets[labels]
    by_nearest_mode = settings.is_seeded and settings.assign == "nearest"
    real = np.flatnonzero(np.bincount(labels))
    if by_nearest_mode and len(real) < len(modes):
        labels = real[nearest(modes[real], scaled.points, workers)]

    # Number the clusters from the heaviest down.
    weights = np.bincount(labels, sample.weights)
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    ranks = np.full(len(modes), -1)
    ranks[order] = np.arange(len(order))
    centres = frame.outward(modes[order])
    labels = ranks[labels]
    weights = weights[order]

    landmarks = centres if by_nearest_mode else sample.points
    landmark_labels = np.arange(len(order)) if by_nearest_mode else labels
    all_labels = labels[places]
    weightless = places < 0
    if weightless.any():
        closest = nearest(landmarks, given.points[weightless], workers)
        all_labels[weightless] = landmark_labels[closest]
    return Clusters(
        labels=all_labels,
        centres=centres,
        weights=weights,
        bandwidth=bandwidth,
        visits=found.visits,
        points_left=found.points_left,
        sample=sample,
        landmarks=(landmarks, landmark_labels),
    )


def nearest(landmarks: Array, points: Array, workers: Workers) -> Array:
    """For each point, the index of the nearest landmark."""
    indices: Array = KDTree(landmarks).query(points, workers=workers.count)[1]
    return indices


def search(sample: Sample, seeds: Array | None, settings: Clustering, workers: Workers) -> Search:
    """Run the solver on points that are in units of the bandwidth."""
    if settings.solver == "ms":
        return _static_search(sample, seeds, settings, workers)
    return _dynamic_search(sample, settings, workers)


def _static_search(
    sample: Sample, seeds: Array | None, settings: Clustering, workers: Workers
) -> Search:
    if seeds is None:
        seeds = binned(sample, SEED_BIN).points if settings.bin_seeding else sample.points
    density = KernelDensity(sample.points, sample.weights, settings, len(seeds), workers)
    climb = density.climb(seeds, keep_windows=settings.assign == "vote")
    return Search(
        ends=climb.ends,
        heights=climb.densities,
        owners=np.arange(len(seeds)),
        visits=climb.visits,
        points_left=tuple(climb.points_left),
        windows=climb.windows,
    )


def _dynamic_search(sample: Sample, settings: Clustering, workers: Workers) -> Search:
    if settings.bin_seeding:
        sample = binned(sample, DATA_BIN)
    cloud = Cloud.of(sample.points, sample.weights)
    geometry = Geometry.of_points(cloud, settings)
    found = run_rounds(cloud, geometry, settings, workers)
    return Search(
        ends=found.cloud.positions.T,
        heights=found.cloud.weights,
        owners=found.owners,
        visits=found.visits,
        points_left=found.points_left,
        windows=[],
    )


def merge_modes(ends: Array, heights: Array) -> tuple[Array, Array]:
    """Highest first, each end becomes a mode and claims the free ends within one bandwidth.

    Returns the modes, and each end's mode, or -1 where the window was empty.
    """
    tree = KDTree(ends, balanced_tree=False)
    claims = np.full(len(ends), -1)
    modes: list[int] = []
    for end in np.argsort(-heights, kind="stable")[: np.count_nonzero(heights)].tolist():
        if claims[end] < 0:
            near = np.array(tree.query_ball_point(ends[end], CLAIM_RADIUS, return_sorted=False))
            claims[near[claims[near] < 0]] = len(modes)
            modes.append(end)
    return ends[modes], claims


def real_modes(
    modes: Array, labels: Array, points: Array, weights: Array, min_size: float | None
) -> Array:
    """For each mode, itself or, if it has very few members, the nearest real mode."""
    sizes = np.bincount(labels, weights, len(modes))
    few_points = FEW_POINTS * weights.min()
    few_of_all = max(FEW_OF_ALL * sizes.sum(), few_points)
    few = min_size or min(few_of_all, FEW_OF_LARGEST * sizes.max())
    is_real = sizes >= few
    targets = np.arange(len(modes))
    is_real[sizes.argmax()] = True
    strays = np.flatnonzero(~is_real)
    if len(strays) and min_size is None:
        # A small group far from all others is no saddle, but a cluster.
        members = KDTree(points[is_real[labels]], balanced_tree=False, compact_nodes=False)
        reach = np.where(sizes[strays] <= few_points, *SADDLE_DISTANCES)
        distances, _ = members.query(modes[strays])
        strays = strays[distances < reach]
    _, nearest_real = KDTree(modes[is_real]).query(modes[strays])
    targets[strays] = np.flatnonzero(is_real)[nearest_real]
    return targets


def vote(
    labels: Array,
    points: Array,
    windows: list[tuple[Array, Array]],
    modes_of_seeds: Array,
    modes: Array,
    solving: Solving,
    workers: Workers,
) -> None:
    """Give each point that windows passed over the mode that most of them ended in."""
    seeds, centres = (np.concatenate(parts) for parts in zip(*windows, strict=True))
    order = np.argsort(modes_of_seeds[seeds], kind="stable")
    starts = modes_of_seeds[seeds][order].searchsorted(np.arange(len(modes)))
    tree = KDTree(points, balanced_tree=False)
    most = np.zeros(len(points))
    for label, path in enumerate(np.split(centres[order], starts)[1:]):
        farthest = np.linalg.norm(path - modes[label], axis=1).max()
        near = np.array(tree.query_ball_point(modes[label], farthest + solving.reach), np.intp)
        if len(near):
            density = KernelDensity(path, 1, solving, len(near), workers)
            votes = density.weight_around(points[near], EPANECHNIKOV, solving.reach)
            labels[near[votes > most[near]]] = label
            most[near] = np.maximum(most[near], votes)
