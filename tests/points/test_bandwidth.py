import numpy as np
import pytest
import sklearn.cluster
import sklearn.neighbors
from scenes import blobs

from msseg import MeanShift, estimate_bandwidth


@pytest.mark.parametrize("points", [[[3.0]], [[1, 1]] * 9, [[0]] * 50 + [[4]] * 50])
def test_the_estimate_is_never_zero(points):
    assert estimate_bandwidth(points) > 0
    assert len(MeanShift().fit(points).cluster_centers_) == len(np.unique(points, axis=0))


def test_the_estimate_counts_a_weight_as_so_many_copies():
    points, truth = blobs(0, count=50)
    counts = np.where(truth == 0, 9, 1)
    copies = points.repeat(counts, axis=0)
    quantile = 0.5  # 93 of the 186 copies: a whole number, so nothing depends on rounding it
    expected = sklearn.cluster.estimate_bandwidth(copies, quantile=quantile)
    assert estimate_bandwidth(points, quantile, sample_weight=counts) == pytest.approx(expected)


def test_the_default_bandwidth_parts_many_blobs():
    points = np.repeat([[x, y] for x in (0, 9, 18) for y in (0, 9)], 80, axis=0)
    points = points + np.random.default_rng(0).normal(0, 0.7, points.shape)
    assert np.bincount(MeanShift().fit_predict(points)).tolist() == [80] * 6
