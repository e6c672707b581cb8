import numpy as np
import oracle
import pytest
from scenes import photograph, texture

import msseg
from msseg.settings import KERNELS, Solving
from msseg.solvers.cloud import Cloud
from msseg.solvers.dynamic import settle
from msseg.solvers.relaxing import stretch_factors
from msseg.solvers.shifts import Geometry
from msseg.workers import Workers

DYNAMIC = "dms", "fdms", "or-fdms"


def run(points, weights=1.0, **options):
    solving, cloud = Solving(**options), Cloud.of(points, weights)
    return settle(cloud, Geometry.of(cloud, points.shape[1], 1, 1, solving), solving, Workers())


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("solver", "beta"), [*((solver, None) for solver in DYNAMIC), ("or-fdms", 1.5)]
)
def test_points_follow_the_oracle_round_by_round(kernel, solver, beta):
    random = np.random.default_rng(0)
    points, weights = random.normal(0, [3, 1, 0.3], (400, 3)), random.uniform(1, 5, 400)
    cell = np.array([0.5, 0.25]) * (3 if kernel == "gaussian" else 1)
    rounds = oracle.dynamic_rounds(points, weights, solver, kernel, 3, cell, beta)
    for count in range(1, 5):
        settled = run(points, weights, solver=solver, kernel=kernel, beta=beta, max_iter=count)
        np.testing.assert_allclose(
            settled.cloud.positions.T[settled.owners], next(rounds), atol=1e-5
        )
        assert settled.cloud.weights.sum() == pytest.approx(weights.sum())


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("solver", DYNAMIC)
def test_images_follow_the_oracle_round_by_round(kernel, solver):
    image, hs, hr = texture(0, (18, 23), 3), 4.3, 9.0
    valid = np.random.default_rng(1).random(image.shape[:2]) > 0.1
    points, cell = (
        oracle.pixel_points(image, valid, hs, hr),
        np.array([0.5, 0.25]) * Solving(kernel=kernel).reach,
    )
    rounds = oracle.dynamic_rounds(points, np.ones(len(points)), solver, kernel, 2, cell)
    for count in range(1, 4):
        modes = msseg.find_modes(
            image,
            mask=valid,
            hs=hs,
            hr=hr,
            space="raw",
            solver=solver,
            kernel=kernel,
            max_iter=count,
        )
        found = np.hstack([modes.position[valid] / hs, modes.colour[valid] / hr])
        assert np.quantile(abs(found - next(rounds)).max(1), 0.9) < 1e-3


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
