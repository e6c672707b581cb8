import numpy as np
import pytest
from scenes import blobs, same_partition

from msseg import MeanShift
from msseg.settings import SOLVERS


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("bin_seeding", [False, True])
def test_finds_blobs_far_from_the_origin(solver, dimensions, bin_seeding):
    points, truth = blobs(0, dimensions=dimensions)
    model = MeanShift(1.5, solver, bin_seeding=bin_seeding).fit(points + 1e9)
    assert same_partition(model.labels_, truth)
    np.testing.assert_array_equal(model.predict(points + 1e9), model.labels_)
    np.testing.assert_allclose(
        model.cluster_centers_[model.labels_[:3], 0] - 1e9, [0, 6, 12], atol=0.3
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_saddle_joins_a_mode_but_a_remote_group_does_not(solver):
    points = np.concatenate(
        [np.linspace(-0.2, 0.2, 100), np.linspace(3.8, 4.2, 100), [1.9, 50, 50.1]]
    )
    labels = MeanShift(1, solver).fit_predict(points[:, None])
    assert labels[[0, 100, 200, 201, 202]].tolist() == [0, 1, 0, 2, 2]


def test_votes_follow_the_windows_rather_than_distance():
    ramp = 10 * np.random.default_rng(0).random(3000) ** 0.4
    points = np.concatenate([ramp, np.linspace(-2.2, -1.8, 500)])[:, None]
    near, voted = (
        MeanShift(1.5, bin_seeding=True, assign=how).fit_predict(points)
        for how in ("nearest", "vote")
    )
    assert same_partition(voted, np.arange(3500) < 3000)
    assert not same_partition(near, voted)


def test_given_seeds():
    points, truth = blobs(0)
    model = MeanShift(1.5, seeds=[[0, 0], [12, 12], [99, 99]]).fit(points)
    assert same_partition(model.labels_[truth != 1], truth[truth != 1])
    assert len(model.cluster_centers_) == 2
    with pytest.raises(ValueError, match="no point lies within"):
        MeanShift(1, seeds=[[99, 99]]).fit(points)


def test_a_small_tight_cluster_stays_unless_too_small():
    random = np.random.default_rng(0)
    points = np.vstack([random.normal(0, 1, (5000, 2)), random.normal((8, 0), 0.1, (20, 2))])
    assert np.bincount(MeanShift(2).fit_predict(points)).tolist() == [5000, 20]
    assert not MeanShift(1, min_size=10).fit_predict([[0], [5], [9]]).any()
