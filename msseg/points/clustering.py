"""From points to modes to clusters."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from msseg.arrays import Array
from msseg.errors import SettingError
from msseg.points.bandwidth import bandwidth_of
from msseg.points.frame import Frame
from msseg.points.modes import merge_modes, real_modes, vote
from msseg.points.sample import Sample, binned, to_points, without_repeats
from msseg.settings import ASSIGNMENTS, Solving, require_choice, require_positive
from msseg.solvers.climbing import Terrain
from msseg.solvers.cloud import Cloud
from msseg.solvers.dynamic import settle
from msseg.solvers.shifts import Geometry
from msseg.workers import Workers


@dataclass(frozen=True, kw_only=True)
class Clustering(Solving):
    bandwidth: float | None = None
    bin_seeding: bool = False
    seeds: Array | None = None
    assign: str = "nearest"
    min_size: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "bandwidth", "min_size":
            if getattr(self, name) is not None:
                require_positive(name, getattr(self, name))
        require_choice("assign", self.assign, ASSIGNMENTS)
        if self.solver != "ms" and (self.seeds is not None or self.assign == "vote"):
            raise SettingError(
                f"seeds and voting need the solver ms: {self.solver} moves all points"
            )

    @property
    def is_seeded(self) -> bool:
        return self.bin_seeding or self.seeds is not None


@dataclass(frozen=True)
class Search:
    """In the units of the frame."""

    ends: Array  # (ends, dimensions)
    heights: Array  # the weight at or around each end
    owners: Array  # for each starting point, its end
    visits: int
    points_left: tuple[int, ...]
    windows: list[tuple[Array, Array]]


@dataclass(frozen=True)
class Clusters:
    labels: Array  # from 0, heaviest cluster first
    centres: Array
    weights: Array
    bandwidth: float
    visits: int
    points_left: tuple[int, ...]  # before the first round, and after each
    sample: Sample  # the distinct points
    landmarks: tuple[Array, Array]  # points and their labels: a new point takes the nearest one's


def search(sample: Sample, seeds: Array | None, settings: Clustering, workers: Workers) -> Search:
    if settings.solver == "ms":
        seeds = binned(sample, 1).points if seeds is None and settings.bin_seeding else seeds
        starts = sample.points if seeds is None else seeds
        terrain = Terrain(sample.points, sample.weights, settings, len(starts), workers)
        climb = terrain.climb(starts, keep_windows=settings.assign == "vote")
        ends, heights, owners = climb.ends, climb.densities, np.arange(len(starts))
        return Search(ends, heights, owners, climb.visits, tuple(climb.points_left), climb.windows)
    # The bins replace the data here, so they must be fine enough to keep its shape.
    sample = binned(sample, 1 / 4) if settings.bin_seeding else sample
    cloud = Cloud.of(sample.points, sample.weights)
    settled = settle(
        cloud, Geometry.of(cloud, len(cloud.positions), 1, 1, settings), settings, workers
    )
    ends, heights = settled.cloud.positions.T, settled.cloud.weights
    return Search(ends, heights, settled.owners, settled.visits, settled.points_left, [])


def cluster_points(given: Sample, settings: Clustering, workers: Workers) -> Clusters:
    sample, places = without_repeats(given)
    bandwidth = settings.bandwidth or settings.narrowing * bandwidth_of(sample)
    frame = Frame.around(sample.points, bandwidth)
    scaled = Sample(frame.inward(sample.points), sample.weights / sample.weights.max())
    seeds = None if settings.seeds is None else frame.inward(to_points(settings.seeds))
    found = search(scaled, seeds, settings, workers)
    if not found.heights.any():
        raise SettingError("no point lies within the window of any seed: widen the bandwidth")

    modes, of_ends = merge_modes(found.ends, found.heights)
    if not settings.is_seeded and settings.assign == "nearest":
        labels = of_ends[found.owners]
    else:
        labels = nearest(modes, scaled.points, workers)
        if settings.assign == "vote":
            vote(labels, scaled.points, found.windows, of_ends, modes, settings, workers)
    targets = real_modes(modes, labels, scaled.points, sample.weights, settings.min_size)
    labels = targets[labels]
    by_nearest_mode = settings.is_seeded and settings.assign == "nearest"
    if by_nearest_mode and len(real := np.flatnonzero(np.bincount(labels))) < len(modes):
        labels = real[nearest(modes[real], scaled.points, workers)]

    weights = np.bincount(labels, sample.weights)
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    ranks = np.full(len(modes), -1)
    ranks[order] = np.arange(len(order))
    centres, labels, weights = frame.outward(modes[order]), ranks[labels], weights[order]
    landmarks = (centres, np.arange(len(order))) if by_nearest_mode else (sample.points, labels)
    all_labels = labels[places]
    if (weightless := places < 0).any():
        all_labels[weightless] = landmarks[1][
            nearest(landmarks[0], given.points[weightless], workers)
        ]
    return Clusters(
        all_labels, centres, weights, bandwidth, found.visits, found.points_left, sample, landmarks
    )


def nearest(landmarks: Array, points: Array, workers: Workers) -> Array:
    indices: Array = KDTree(landmarks).query(points, workers=workers.count)[1]
    return indices
