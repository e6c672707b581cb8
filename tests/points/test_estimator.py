import numpy as np
import pytest
import sklearn.cluster
import sklearn.neighbors
from scenes import blobs, same_partition
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from msseg import MeanShift, estimate_bandwidth
from msseg.settings import KERNELS


def test_agrees_with_scikit_learn():
    points, _ = blobs(1)
    theirs, ours = sklearn.cluster.MeanShift(bandwidth=1.5).fit(points), MeanShift(1.5).fit(points)
    assert same_partition(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(
        ours.cluster_centers_[ours.labels_], theirs.cluster_centers_[theirs.labels_], atol=0.05
    )
    assert estimate_bandwidth(points) == pytest.approx(sklearn.cluster.estimate_bandwidth(points))


@pytest.mark.parametrize(
    "options", [{}, {"solver": "or-fdms"}, {"bin_seeding": True, "assign": "vote"}]
)
def test_passes_the_estimator_checks(options):
    assert len(check_estimator(MeanShift(**options), on_skip=None)) > 40


def test_works_in_a_pipeline():
    points, truth = blobs(2)
    assert same_partition(
        make_pipeline(StandardScaler(), MeanShift(0.5)).fit_predict(points), truth
    )


@pytest.mark.parametrize("kernel", ["epanechnikov", "gaussian"])
def test_scores_match_scikit_learn(kernel):
    points, weights = blobs(0)[0], np.random.default_rng(0).uniform(1, 2, 300)
    expected = sklearn.neighbors.KernelDensity(bandwidth=0.8, kernel=kernel)
    expected.fit(points, sample_weight=weights)
    model = MeanShift(0.8, kernel=kernel).fit(points, sample_weight=weights)
    np.testing.assert_allclose(
        model.score_samples(points + 0.1), expected.score_samples(points + 0.1)
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_density_integrates_to_one(kernel):
    grid = np.mgrid[-6:7:0.05, -6:7:0.05].reshape(2, -1).T
    scores = MeanShift(1.3, kernel=kernel).fit([[0, 0], [1, 0.5]]).score_samples(grid)
    assert np.exp(scores).sum() * 0.05**2 == pytest.approx(1, abs=2e-3)
