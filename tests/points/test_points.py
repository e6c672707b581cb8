import imageio.v3 as iio
import numpy as np
import oracle
import pytest
import sklearn.cluster
import sklearn.neighbors
from scenes import blobs, same_partition
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from msseg import MeanShift, estimate_bandwidth
from msseg.settings import KERNELS, SOLVERS, Solving
from msseg.solvers.shifts import KernelDensity
from msseg.tiling.workers import Workers


@pytest.mark.parametrize("kernel", KERNELS)
def test_climbing_matches_the_oracle(kernel):
    random = np.random.default_rng(0)
    points, weights = random.normal(0, 2, (300, 3)), random.uniform(1, 3, 300)
    ends = KernelDensity(points, weights, Solving(kernel=kernel), 300, Workers()).climb(points).ends
    expected, _, in_doubt = oracle.climb(points, weights, kernel, 3, oracle.FLOAT64_ROUNDING)
    assert not in_doubt.any()
    np.testing.assert_allclose(ends, expected, atol=1e-5)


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


@pytest.mark.parametrize("solver", ["ms", "fdms"])
def test_a_vast_outlier_spoils_no_bins(solver):
    points = np.vstack([blobs(0)[0], [[-3.4e38] * 2]])
    assert np.bincount(MeanShift(1.5, solver, bin_seeding=True).fit_predict(points)).tolist() == [
        100,
        100,
        100,
        1,
    ]


def test_a_small_tight_cluster_stays_unless_too_small():
    random = np.random.default_rng(0)
    points = np.vstack([random.normal(0, 1, (5000, 2)), random.normal((8, 0), 0.1, (20, 2))])
    assert np.bincount(MeanShift(2).fit_predict(points)).tolist() == [5000, 20]
    assert not MeanShift(1, min_size=10).fit_predict([[0], [5], [9]]).any()


def test_values_under_a_mask_are_never_used():
    points = np.ma.masked_equal([[0, 0], [1, 1], [-9999, 1]], -9999)
    model = MeanShift(2).fit(points[:2])
    for call in MeanShift().fit, estimate_bandwidth, model.predict, model.score_samples:
        with pytest.raises(ValueError, match="point 3 is masked"):
            call(points)
    with pytest.raises(ValueError, match="weight 3 is masked"):
        MeanShift().fit(points.data, sample_weight=points[:, 0])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("pixel_type", [np.uint8, np.float32])  # packed into one key, and not
def test_an_image_s_colours_weigh_as_much_as_their_pixels(solver, pixel_type, cli):
    colours = pixel_type([[100] * 3, [110] * 3, [200] * 3])
    image = colours.repeat([90, 10, 20], axis=0).reshape(10, 12, 3)
    iio.imwrite("greys.tif", image)
    line = f"cluster greys.tif -o out.tif --space raw --bandwidth 40 --solver {solver} --json"
    (facts,) = cli(line).records
    assert facts["sizes"] == [100, 20]
    np.testing.assert_allclose(facts["modes"], [[101] * 3, [200] * 3], atol=0.5)


def test_the_default_bandwidth_parts_many_blobs():
    points = np.repeat([[x, y] for x in (0, 9, 18) for y in (0, 9)], 80, axis=0)
    points = points + np.random.default_rng(0).normal(0, 0.7, points.shape)
    assert np.bincount(MeanShift().fit_predict(points)).tolist() == [80] * 6
