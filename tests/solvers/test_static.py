import numpy as np
import oracle
import pytest
from scenes import photograph, texture

import msseg
from msseg.settings import KERNELS, SOLVERS
from msseg.solvers import search as bandwidths


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bands", [1, 3, 4, 13])
@pytest.mark.parametrize("hs", [0.6, 2.5, 4.7, 9.3])
def test_matches_the_oracle(kernel, bands, hs):
    image, hr = texture(bands, (17, 29), bands), 8.1 * bands**0.5
    valid = np.random.default_rng(1).random(image.shape[:2]) > 0.15
    modes = msseg.find_modes(image, mask=valid, hs=hs, hr=hr, kernel=kernel, space="raw")
    points = oracle.pixel_points(image, valid, hs, hr)
    ends, steps, in_doubt = oracle.climb(
        points, np.ones(len(points)), kernel, 2, oracle.FLOAT32_ROUNDING
    )
    found = np.hstack([modes.position[valid] / hs, modes.colour[valid] / hr])
    assert in_doubt.mean() < 0.1
    np.testing.assert_allclose(found[~in_doubt], ends[~in_doubt], rtol=0, atol=2e-5)
    np.testing.assert_array_equal(modes.iterations[valid][~in_doubt], steps[~in_doubt])
    assert np.isnan(modes.colour[~valid]).all()


def test_no_search_outlasts_max_iter():
    image = texture(0, (17, 29), 3)
    free, limited = (msseg.find_modes(image, space="raw", max_iter=n) for n in (100, 3))
    assert free.iterations.max() > 3
    np.testing.assert_array_equal(limited.iterations, np.minimum(free.iterations, 3))


def test_the_last_step_counts():
    modes = msseg.find_modes(np.array([[0.0, 1.0]]), space="raw", tol=10)
    assert modes.colour.ravel().tolist() == [0.5, 0.5]
    assert modes.iterations.tolist() == [[1, 1]]


@pytest.mark.parametrize("solver", SOLVERS)
def test_threads_change_no_bit(solver):
    first, second = (
        msseg.find_modes(photograph(step=1)[:250], solver=solver, threads=n) for n in (1, 5)
    )
    assert first.colour.tobytes() == second.colour.tobytes()
    assert first.position.tobytes() == second.position.tobytes()
    assert first.visits == second.visits


@pytest.mark.parametrize("solver", ["ms", "fdms"])
@pytest.mark.parametrize("hs", [3.5, 9.5])
def test_vector_width_changes_no_bit(solver, hs, monkeypatch):
    results = []
    for lanes in 8, 16:
        monkeypatch.setattr(bandwidths, "native_lanes", lambda lanes=lanes: lanes)
        results.append(msseg.find_modes(photograph(step=5), solver=solver, hs=hs).colour.tobytes())
    assert results[0] == results[1]
