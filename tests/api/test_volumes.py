"""Volumes, time series and units, on arrays."""

import numpy as np
import oracle
import pytest
import skimage.measure
from scenes import RGB, assert_well_formed, photograph, texture

import msseg
from msseg.settings import GROUPINGS, KERNELS, SOLVERS

SPACINGS = [(2.3, 1, 1), (0.61, 1.37, 1)]


def ball(z_step, radius=20, noise=4):
    z, y, x = np.ogrid[-32:32:z_step, -32:32, -32:32]
    inside = np.sqrt((z + 0.3) ** 2 + y**2 + x**2) < radius
    return np.random.default_rng(0).normal(60 + 100 * inside, noise)


def points_of(volume, valid, spacing, hs, hr):
    return np.column_stack([np.argwhere(valid) * spacing / hs, volume[valid] / hr])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("bands", "hs"), [(1, 2.57), (3, 4.71)])
@pytest.mark.parametrize("spacing", SPACINGS)
def test_modes_match_the_oracle(kernel, bands, hs, spacing):
    volume, hr = texture(bands, (6, 9, 19), bands), 8.1
    valid = np.random.default_rng(1).random(volume.shape[:3]) > 0.15
    options = {"hs": hs, "hr": hr, "kernel": kernel, "space": "raw", "spacing": spacing}
    modes = msseg.find_modes(volume, axes="zyxc", mask=valid, **options)
    points = points_of(volume, valid, spacing, hs, hr)
    ends, steps, in_doubt = oracle.climb(
        points, np.ones(len(points)), kernel, 3, oracle.FLOAT32_ROUNDING
    )
    found = np.hstack([modes.position[valid] * spacing / hs, modes.colour[valid] / hr])
    assert in_doubt.mean() < 0.2
    np.testing.assert_allclose(found[~in_doubt], ends[~in_doubt], rtol=0, atol=3e-5)
    np.testing.assert_array_equal(modes.iterations[valid][~in_doubt], steps[~in_doubt])


@pytest.mark.parametrize("spacing", SPACINGS)
def test_dynamic_rounds_match_the_oracle(spacing):
    volume, valid = texture(0, (11, 9, 13), 1), np.ones((11, 9, 13), bool)
    options = {"hs": 3.17, "hr": 9, "kernel": "biweight", "space": "raw", "spacing": spacing}
    modes = msseg.find_modes(volume, axes="zyxc", solver="dms", max_iter=3, **options)
    points = points_of(volume, valid, spacing, 3.17, 9)
    for _ in range(3):
        points += oracle.step(points, points, np.ones(len(points)), "biweight", 3)[0]
    found = np.hstack([modes.position[valid] * spacing / 3.17, modes.colour[valid] / 9])
    np.testing.assert_allclose(found, points, rtol=0, atol=3e-5)


@pytest.mark.parametrize("solver", ["ms", "fdms"])
@pytest.mark.parametrize("hs", [8, 30])
def test_pools_in_a_volume_are_near_the_exact_search(solver, hs):
    volume = texture(0, (14, 30, 34), 1)
    options = {"axes": "zyxc", "spacing": (2, 1, 1), "hs": hs, "space": "raw", "solver": solver}
    exact, pooled = (msseg.find_modes(volume, search=s, **options) for s in ("exact", "pooled"))
    assert np.median(abs(exact.colour - pooled.colour)) < 0.6
    assert pooled.visits < exact.visits / 5


@pytest.mark.parametrize("solver", ["ms", "fdms"])
@pytest.mark.parametrize(("search", "hs"), [("exact", 8), ("pooled", 8), ("pooled", 30)])
def test_a_volume_of_one_slice_is_a_picture(solver, search, hs):
    image = photograph(step=4)
    options = {"solver": solver, "search": search, "hs": hs}
    flat = msseg.find_modes(image, **options)
    deep = msseg.find_modes(image[None], axes="zyxc", spacing=(3, 1, 1), **options)
    np.testing.assert_array_equal(deep.colour[0], flat.colour)
    np.testing.assert_array_equal(deep.position[0], np.pad(flat.position, [(0, 0), (0, 0), (1, 0)]))
    labels = msseg.segment_image(image[None], axes="zyxc", **options)
    np.testing.assert_array_equal(labels[0], msseg.segment_image(image, **options))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("z_step", [1, 4])
def test_a_noisy_ball_is_one_region(solver, z_step):
    volume = ball(z_step)
    grid = {"axes": "zyx", "spacing": f"{z_step},1,1um"}
    labels = msseg.segment_image(volume, solver=solver, **grid)
    assert_well_formed(labels, min_size=20)
    assert labels.max() == 2
    table = msseg.region_table(labels, volume, **grid)
    assert table["volume_um3"][1] == pytest.approx(4 / 3 * np.pi * 20**3, rel=0.05)


def test_a_volume_table_agrees_with_scikit_image():
    volume = texture(0, (9, 20, 24), 1)[..., 0]
    labels = skimage.measure.label(volume > 50, connectivity=1)
    table = msseg.region_table(labels, volume, axes="zyx", spacing="2,0.5,0.25um")
    names = "area", "centroid", "bbox"
    theirs = skimage.measure.regionprops_table(labels, None, names, spacing=(2, 0.5, 0.25))
    np.testing.assert_allclose(table["volume_um3"], theirs["area"])
    for number, axis in enumerate(["plane", "row", "col"]):
        np.testing.assert_allclose(table[f"centroid_{axis}_um"], theirs[f"centroid-{number}"])
        np.testing.assert_array_equal(table[f"max_{axis}"], theirs[f"bbox-{3 + number}"])
    brick = msseg.region_table(
        np.ones((2, 3, 4), int), np.ones((2, 3, 4)), axes="zyx", spacing="5,2,1m"
    )
    assert brick["surface_m2"].tolist() == [2 * (10 * 6 + 10 * 4 + 6 * 4)]


@pytest.mark.parametrize("axes", ["TCZYX", "xyzct", "cztyx"])
def test_results_have_the_axes_of_the_input(axes):
    series = np.stack([texture(seed, (5, 20, 24), 2) for seed in range(3)])
    order = ["tzyxc".index(axis) for axis in axes.lower()]
    turned = series.transpose(order)
    expected = msseg.filter_image(series, axes="tzyxc").transpose(order)
    np.testing.assert_array_equal(msseg.filter_image(turned, axes=axes), expected)
    labels = msseg.segment_image(series, axes="tzyxc").transpose([n for n in order if n < 4])
    np.testing.assert_array_equal(msseg.segment_image(turned, axes=axes), labels)


@pytest.mark.parametrize("grouping", GROUPINGS)
def test_frames_are_treated_alone_under_one_range(grouping):
    series = np.stack([texture(seed, (40, 50), 1)[..., 0] * (1 + seed) for seed in range(3)])
    shared = tuple(msseg.find_modes(series, axes="tyx").range[0])
    mask = np.ones((40, 50), bool)
    mask[:5] = False
    options = {"range": shared, "mask": mask, "grouping": grouping}
    labels = msseg.segment_image(series, axes="tyx", **options)
    for frame, own in zip(series, labels, strict=True):
        np.testing.assert_array_equal(own, msseg.segment_image(frame, **options))
    table = msseg.region_table(labels, series, axes="tyx")
    assert np.bincount(table["frame"]).tolist() == labels.max(axis=(1, 2)).tolist()


@pytest.mark.parametrize("shape", [(3, 120, 150), (60, 70, 70), (2, 3, 20, 20)])
def test_an_ambiguous_array_is_refused(shape):
    with pytest.raises(msseg.MssegError, match="give axes"):
        msseg.segment_image(np.zeros(shape))


@pytest.mark.parametrize("shape", [(3, 120, 16), (40, 30, 16)])
def test_bands_last_need_no_axes(shape):
    assert msseg.segment_image(np.zeros(shape), hs=1).shape == shape[:2]


@pytest.mark.parametrize(
    ("hs", "spacing", "pixels"),
    [
        ("3um", "0.5um", 6),
        ("3 µm", "500,500nm", 6),
        ("30m", "10,10m", 3),
        ("12.5%", None, 8),
        ("5", None, 5),
    ],
)
def test_hs_in_units(hs, spacing, pixels):
    assert msseg.find_modes(RGB, hs=hs, spacing=spacing).hs == pixels


@pytest.mark.parametrize(
    ("size", "spacing", "pixels"),
    [("192um2", "0.5um", 768), ("7.68ha", "10m", 768), ("12.5%", None, 768), ("770m²", "1m", 770)],
)
def test_min_size_in_units(size, spacing, pixels):
    labels = msseg.segment_image(RGB, min_size=size, spacing=spacing)
    np.testing.assert_array_equal(labels, msseg.segment_image(RGB, min_size=pixels))
    assert labels.max() == (5 if pixels <= 768 else 4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"hs": "3um"}, "add spacing"),
        ({"hs": "3um", "spacing": (1, 1)}, "add spacing"),
        ({"hs": "3um2"}, "such as 8, 3um"),
        ({"hs": "3 parsecs"}, "such as 8, 3um"),
        ({"hs": "1km", "spacing": "1um"}, "limited to 1024"),
        ({"min_size": "5um", "spacing": "1um"}, "such as 20, 50um2"),
        ({"min_size": "5um3", "spacing": "1um"}, "an area"),
        ({"spacing": "1,0um"}, "positive step"),
        ({"spacing": (1, 1), "axes": "zyx"}, "along Z"),
        ({"axes": "zyy"}, "once each"),
        ({"axes": "yx"}, "names 2 axes"),
        ({"axes": "zyx", "merge": 0.4}, "not volumes.*regions or scale"),
    ],
)
def test_what_cannot_be_resolved_is_refused(options, words):
    with pytest.raises(msseg.MssegError, match=words):
        msseg.segment_image(RGB, **options)
