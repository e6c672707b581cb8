import itertools

import numpy as np
import oracle
import pytest
from scenes import photograph, texture

import msseg
from msseg.settings import KERNELS, Solving
from msseg.solvers.cloud import Cloud
from msseg.solvers.dynamic import Steps, has_converged, run_rounds, stretch_factors
from msseg.solvers.shifts import Geometry
from msseg.tiling.workers import Workers

DYNAMIC = "dms", "fdms", "or-fdms"


def run(points, weights=1.0, **options):
    solving, cloud = Solving(**options), Cloud.of(points, weights)
    return run_rounds(cloud, Geometry.of_points(cloud, solving), solving, Workers())


def oracle_rounds(points, weights, solver, kernel, spatial, rounding, beta=None):
    cell = np.array([0.5, 0.25]) * Solving(kernel=kernel).reach
    return oracle.dynamic_rounds(points, weights, solver, kernel, spatial, cell, rounding, beta)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("solver", "beta"), [*((solver, None) for solver in DYNAMIC), ("or-fdms", 1.5)]
)
def test_points_follow_the_oracle_round_by_round(kernel, solver, beta):
    random = np.random.default_rng(0)
    points, weights = random.normal(0, [3, 1, 0.3], (400, 3)), random.uniform(1, 5, 400)
    rounds = oracle_rounds(points, weights, solver, kernel, 3, oracle.FLOAT64_ROUNDING, beta)
    for count in range(1, 5):
        found = run(points, weights, solver=solver, kernel=kernel, beta=beta, max_iter=count)
        expected = next(rounds)
        assert not expected.in_doubt
        np.testing.assert_allclose(
            found.cloud.positions.T[found.owners], expected.positions, atol=1e-5
        )
        assert found.cloud.weights.sum() == pytest.approx(weights.sum())


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("solver", DYNAMIC)
def test_images_follow_the_oracle_round_by_round(kernel, solver):
    hs = 4.317  # With a rounder one, means of whole pixels fall exactly on the cells' edges.
    hr = 9.0
    options = {"hs": hs, "hr": hr, "space": "raw", "solver": solver, "kernel": kernel}
    compared = []
    for seed in range(8):
        image = texture(seed, (14, 19), 3)
        valid = np.random.default_rng(seed).random(image.shape[:2]) > 0.1
        points = oracle.pixel_points(image, valid, hs, hr)
        rounds = oracle_rounds(
            points, np.ones(len(points)), solver, kernel, 2, oracle.FLOAT32_ROUNDING
        )
        for count in 1, 2, 3:
            expected = next(rounds)
            if expected.in_doubt:
                break
            modes = msseg.find_modes(image, mask=valid, max_iter=count, **options)
            found = np.hstack([modes.position[valid] / hs, modes.colour[valid] / hr])
            np.testing.assert_allclose(found, expected.positions, rtol=0, atol=2e-5)
            compared.append(count)
    assert compared.count(3) > 4, "most images should reach the last round free of doubt"


@pytest.mark.parametrize(
    ("mean", "longest", "clump_counts", "stops"),
    [
        pytest.param(0.001, 0.009, [100, 99], True, id="no point moves"),
        pytest.param(0.001, 0.011, [100, 99], False, id="one moves, before gathering"),
        pytest.param(0.009, 0.9, [100, 50], True, id="few move, and half coincide"),
        pytest.param(0.009, 0.9, [100, 51], False, id="few move, and under half coincide"),
        pytest.param(0.009, 0.9, [100, 60, 50], True, id="gathering counts from the start"),
        pytest.param(0.011, 0.9, [100, 50], False, id="many move"),
        pytest.param(0.009, 0.9, [100] * 13, True, id="few move in round 12"),
        pytest.param(0.009, 0.9, [100] * 12, False, id="few move in round 11"),
        pytest.param(0.1, 0.24, [100, 40, 40], True, id="clusters creep"),
        pytest.param(0.1, 0.24, [100, 40, 41], True, id="clusters creep, and one splits"),
        pytest.param(0.1, 0.26, [100, 40, 40], False, id="a cluster still strides"),
        pytest.param(0.1, 0.24, [100, 40, 39], False, id="clusters still merge"),
        pytest.param(0.1, 0.24, [100, 60, 60], False, id="creep before gathering"),
    ],
)
def test_each_clause_of_the_stop_rule(mean, longest, clump_counts, stops):
    assert has_converged(Steps(mean=mean, longest=longest), clump_counts, tol=0.01) == stops


@pytest.mark.parametrize("solver", DYNAMIC)
def test_runs_stop_in_the_same_round_as_the_oracle(solver):
    reasons = set()
    for seed, kernel, tol in itertools.product(range(4), KERNELS, [0.002, 0.03]):
        random = np.random.default_rng(seed)
        points = random.normal(0, [3, 1, 0.3], (100, 3))
        weights = random.lognormal(0, 1, 100)
        rounds = oracle_rounds(points, weights, solver, kernel, 3, oracle.FLOAT64_ROUNDING)
        count, reason = oracle.rounds_until_converged(rounds, len(points), tol)
        assert run(points, weights, solver=solver, kernel=kernel, tol=tol).rounds == count
        reasons.add(reason)
    assert reasons == {"still", "mostly still", "creeping"}


@pytest.mark.parametrize("solver", DYNAMIC)
def test_well_spaced_points_do_not_stop_in_round_one(solver):
    points = np.indices((40, 40)).reshape(2, -1).T * 0.6
    assert run(points, solver=solver).rounds > 3


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("solver", DYNAMIC)
def test_flat_halves_keep_their_contrast(solver, kernel):
    image = np.full((48, 64, 3), 100, np.uint8)
    image[:, 32:] = 125
    result = msseg.filter_image(image, solver=solver, kernel=kernel, max_iter=1000)
    assert abs(result.astype(int) - image).max() <= 1


@pytest.mark.parametrize("solver", DYNAMIC)
def test_a_flat_sky_is_one_region_or_superpixels(solver):
    sky = np.random.default_rng(0).normal([120, 160, 220], 1.5, (80, 80, 3)).astype(np.uint8)
    assert msseg.segment_image(sky, solver=solver).max() == 1
    assert msseg.segment_image(sky, solver=solver, grouping="modes").max() > 5


def test_a_flat_dimension_divides_nothing_by_zero():
    assert stretch_factors(np.array([0.0, 4, 4]), np.array([0.0, 4, 2])).tolist() == [1, 1.5, 1]
    assert stretch_factors(np.array([1.0, 4]), np.array([0.0, 4])).tolist() == [1, 2]
    assert stretch_factors(np.zeros(2), np.zeros(2)).tolist() == [1, 1]


def test_merging_saves_visits_and_changes_little():
    plain, fast = (msseg.find_modes(photograph("chelsea"), solver=s) for s in ("dms", "fdms"))
    assert fast.visits < plain.visits / 2
    assert np.linalg.norm(fast.colour - plain.colour, axis=2).mean() < 0.25


def test_visits_grow_with_the_points_despite_a_remote_one():
    def visits(side):
        points = np.random.default_rng(0).uniform(0, side, (10 * side * side, 2))
        points[0] = 1e15
        return run(points, solver="dms", max_iter=1).visits

    assert visits(60) < 12 * visits(20)
