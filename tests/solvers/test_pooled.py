import numpy as np
import oracle
import pytest
from scenes import photograph, texture

import msseg
from msseg.features.space import Space, to_planes
from msseg.settings import KERNELS, SOLVERS, Solving
from msseg.solvers import following, pools
from msseg.solvers import search as bandwidths
from msseg.solvers.search import Bandwidths
from msseg.tiling.boxes import whole
from msseg.tiling.workers import Workers

HR = 9.0


def pooled_texture(shape, bands, hs):
    image = texture(bands, shape, bands)
    valid = np.random.default_rng(1).random(shape) > 0.15
    planes = to_planes(image, valid, Space("raw", np.zeros(bands), np.ones(bands)), Workers())
    widths = Bandwidths(hs, HR, (1.0,) * len(shape), Solving())
    return image, valid, planes, widths, pools.pool_pixels(planes, widths, False, Workers(2))


CASES = [((23, 38), 3, 8), ((23, 38), 1, 5), ((30, 21), 3, 28), ((9, 14, 17), 1, 8)]


@pytest.mark.parametrize(("shape", "bands", "hs"), CASES)
def test_pools_match_the_oracle(shape, bands, hs):
    image, valid, _, widths, found = pooled_texture(shape, bands, hs)
    expected = oracle.pools(image, valid, np.array(pools.cell_size(widths)), 0.8 * HR)
    table = found.table[:, found.table[-1] > 0].T
    spatial = len(shape)
    np.testing.assert_allclose(table[:, spatial:], expected[:, spatial:], atol=1e-4)
    np.testing.assert_allclose(table[:, :spatial], expected[:, :spatial], atol=1 / 8 + 1e-5)


@pytest.mark.parametrize(("shape", "bands", "hs"), CASES)
def test_pixels_follow_as_in_the_oracle(shape, bands, hs):
    image, valid, planes, widths, found = pooled_texture(shape, bands, hs)
    modes = following.PoolModes.zeros(found, bands, False)
    modes.colours[:] = np.random.default_rng(0).normal(50, 2, modes.colours.shape)
    result = following.follow_pools(planes, whole(shape), found, modes, widths, Workers(2))
    is_pool = found.table[-1] > 0
    known = found.table.T[is_pool], modes.colours.T[is_pool], pools.cell_size(widths), HR
    expected = [oracle.follow(place, image[*place], *known) for place in np.argwhere(valid)]
    np.testing.assert_allclose(np.moveaxis(result.colours, -2, -1)[valid], expected, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        *({"kernel": kernel} for kernel in KERNELS),
        *({"kernel": kernel, "hs": 25 / Solving(kernel=kernel).reach} for kernel in KERNELS),
        *({"solver": solver} for solver in SOLVERS[1:]),
    ],
    ids=str,
)
def test_it_is_near_the_exact_search_for_far_less_work(options):
    image = photograph("chelsea", step=1)[100:220, 100:260]
    exact, pooled = (msseg.find_modes(image, search=s, **options) for s in ("exact", "pooled"))
    errors = np.linalg.norm(exact.colour - pooled.colour, axis=2)
    assert errors.mean() < 1.2
    assert np.median(errors) < 0.6
    assert np.median(np.linalg.norm(exact.position - pooled.position, axis=2)) < exact.hs / 2
    assert pooled.visits < exact.visits / 3


def test_the_work_hardly_grows_with_hs():
    image = photograph(step=1)
    narrow, wide = (msseg.find_modes(image, hs=hs, search="pooled").visits for hs in (32, 128))
    assert wide < 2 * narrow


@pytest.mark.parametrize("hs", [5, 8, 40])
@pytest.mark.parametrize("solver", ["ms", "fdms"])
def test_threads_and_vector_width_change_no_bit(solver, hs, monkeypatch):
    results = []
    for lanes, threads in (8, 1), (16, 3):
        monkeypatch.setattr(bandwidths, "native_lanes", lambda lanes=lanes: lanes)
        options = {"solver": solver, "hs": hs, "threads": threads}
        modes = msseg.find_modes(photograph()[:197, :283], search="pooled", **options)
        results.append((modes.colour.tobytes(), modes.position.tobytes()))
    assert results[0] == results[1]


@pytest.mark.parametrize("hs", [8, 64])
def test_a_line_of_one_pixel_stays(hs):
    image = np.random.default_rng(0).normal(150, 1, (200, 200, 3))
    rows = np.arange(200)
    image[rows, rows // 2 + 31] = image[77] = 120
    is_line = image[..., 0] == 120
    result = msseg.filter_image(np.uint8(image), hs=hs, search="pooled")
    np.testing.assert_array_equal(result[..., 0] < 135, is_line)
    assert (result[is_line] == 120).all()


@pytest.mark.parametrize("hs", [8, 32])
def test_a_gradient_shows_no_grid(hs):
    rows, columns = np.indices((400, 400))
    slope = 0.5 / hs
    options = {"hs": hs, "space": "raw", "search": "pooled"}
    result = msseg.filter_image(slope * (rows + 2 * columns), **options)[120:-120, 120:-120]
    np.testing.assert_allclose(np.diff(result, axis=0), slope, rtol=0.05)
    np.testing.assert_allclose(np.diff(result, axis=1), 2 * slope, rtol=0.05)


@pytest.mark.parametrize("solver", ["ms", "fdms"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (5, 3)])
def test_tiny_and_empty_images(shape, solver):
    image = np.full(shape, 7.0)
    for hs in 0.5, 8, 300:
        options = {"search": "pooled", "solver": solver, "hs": hs}
        np.testing.assert_allclose(msseg.filter_image(image, **options), image, rtol=1e-6)
        assert not msseg.segment_image(image, mask=image < 0, **options).any()
