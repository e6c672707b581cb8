import numpy as np
import oracle
import pytest
import skimage.measure
from scenes import HOLE, RGB, TRUTH, assert_well_formed, noise, photograph, texture
from scipy import ndimage

import msseg
from msseg.settings import GROUPINGS, SOLVERS


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("min_size", [1, 4, 20, 70])
def test_matches_the_oracle(grouping, min_size):
    image, valid = texture(3, (22, 27), 3, 4), np.random.default_rng(0).random((22, 27)) > 0.2
    options = {"mask": valid, "hs": 3, "hr": 7, "space": "raw"}
    modes = msseg.find_modes(image, **options)
    expected = oracle.group(modes.colour, modes.position, valid, 3, 7, grouping, min_size)
    np.testing.assert_array_equal(
        msseg.segment_image(image, grouping=grouping, min_size=min_size, **options), expected
    )


@pytest.mark.parametrize(("min_size", "regions"), [(9, 2), (10, 1)])
def test_a_patch_survives_its_own_size(min_size, regions):
    image = np.zeros((20, 20), np.uint8)
    image[5:8, 5:8] = 255
    assert msseg.segment_image(image, min_size=min_size).max() == regions


def test_noise_has_no_small_piece():
    noise = np.random.default_rng(0).integers(0, 256, (90, 70, 3), np.uint8)
    assert_well_formed(msseg.segment_image(noise), min_size=20)


def test_an_island_keeps_its_own_label():
    valid = np.ones((20, 20), bool)
    valid[2], valid[:2, 2:] = False, False
    labels = msseg.segment_image(np.zeros((20, 20), np.uint8), mask=valid)
    assert np.bincount(labels.ravel()).tolist() == [56, 4, 340]


@pytest.mark.parametrize("solver", SOLVERS)
def test_values_under_the_mask_change_nothing(solver):
    image, valid = texture(0, HOLE.shape, 4), ~HOLE
    spoilt = np.where(valid[..., None], image, 1e30)
    for function in msseg.segment_image, msseg.filter_image:
        first, second = (function(a, mask=valid, solver=solver)[valid] for a in (image, spoilt))
        np.testing.assert_array_equal(first, second)
    assert (msseg.filter_image(spoilt, mask=valid, solver=solver)[HOLE] == 1e30).all()


def test_opposite_edges_do_not_meet():
    image = np.zeros((20, 30), np.uint8)
    image[:, 5:-5] = 200
    assert msseg.segment_image(image)[0, [0, 10, -1]].tolist() == [1, 2, 3]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (9, 7, 3)])
@pytest.mark.parametrize("hs", [1e-6, 8, 1000])
def test_a_constant_image_is_one_region(solver, shape, hs):
    image = np.full(shape, 77, np.uint8)
    assert (msseg.segment_image(image, hs=hs, solver=solver) == 1).all()
    np.testing.assert_array_equal(
        msseg.filter_image(image, hs=hs, solver=solver), image, strict=True
    )


def test_a_thin_line_survives_filtering():
    image = np.full((30, 30, 3), 220, np.uint8)
    image[:, 14] = image[np.arange(30), np.arange(30)] = (20, 0, 90)
    np.testing.assert_array_equal(msseg.filter_image(image), image)


@pytest.mark.parametrize("seed", range(40))
def test_odd_shapes_types_and_masks(seed):
    random = np.random.default_rng(seed)
    shape, dtype = (
        random.integers(1, 40, 2),
        random.choice(["?", "u1", "i1", ">u2", "i4", "u8", "f2", "f4", "f8"]),
    )
    image = texture(seed, shape, random.choice([1, 3, 4])).astype(dtype)[::-1]
    valid, min_size = random.random(shape) < random.choice([0, 0.5, 0.9, 1]), random.integers(1, 30)
    options = {"mask": valid, "solver": random.choice(SOLVERS), "hs": random.uniform(0.5, 12)}
    image.flags.writeable = False
    labels = msseg.segment_image(image, min_size=min_size, **options)
    assert_well_formed(labels, valid, min_size)
    assert msseg.region_table(labels, image)["area"].sum() == valid.sum()
    filtered = msseg.filter_image(image, **options)
    assert (filtered.shape, filtered.dtype.name) == (image.shape, image.dtype.name)
    np.testing.assert_array_equal(filtered[~valid], image[~valid])


def test_nan_nodata_and_masked_arrays_are_masks():
    expected = msseg.segment_image(RGB, mask=~HOLE)
    hole = HOLE[..., None].repeat(3, 2)
    np.testing.assert_array_equal(msseg.segment_image(np.where(hole, np.nan, RGB)), expected)
    np.testing.assert_array_equal(msseg.segment_image(RGB * ~hole, nodata=0), expected)
    np.testing.assert_array_equal(msseg.segment_image(np.ma.MaskedArray(RGB, hole)), expected)


def test_the_table_matches_scikit_image():
    image = photograph("astronaut", 1)[:300, :100]
    labels = msseg.segment_image(image)
    table = msseg.region_table(labels, image)
    names = "label", "area", "centroid", "bbox", "intensity_mean", "intensity_std"
    expected = skimage.measure.regionprops_table(labels, image, names)
    perimeters = table.pop("perimeter")
    first_columns = list(table.values())[: len(expected)]
    np.testing.assert_allclose(first_columns, list(expected.values()), atol=1e-9)
    for label in 1, 2, labels.max():
        inside = np.pad(labels == label, 1)
        assert (
            perimeters[label - 1] == np.diff(inside, axis=0).sum() + np.diff(inside, axis=1).sum()
        )


@pytest.mark.parametrize(
    ("image", "options", "words"),
    [
        (np.zeros(5), {}, "rows, columns"),
        (np.zeros((0, 5)), {}, "no pixels"),
        (np.zeros((2, 2), complex), {}, "real numbers"),
        (np.zeros((1, 1, 600)), {"axes": "yxc"}, "limit"),
        (np.zeros((2, 2, 4)), {"space": "luv"}, "1 or 3 bands"),
        (TRUTH, {"mask": HOLE.T}, "mask's shape"),
        (TRUTH, {"range": 5}, "range"),
        (TRUTH, {"nodata": (0, 0)}, "nodata"),
        (TRUTH, {"hs": np.nan}, "hs"),
        (TRUTH, {"solver": "fast"}, "solver"),
    ],
)
def test_bad_arguments_are_named(image, options, words):
    with pytest.raises(ValueError, match=words):
        msseg.segment_image(image, **options)


def test_the_table_leaves_out_invalid_pixels():
    table = msseg.region_table(np.ones((2, 2), int), [[1, 1], [1, np.nan]])
    assert (table["area"].tolist(), table["mean_1"].tolist()) == ([3], [1])


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_region_leaks_through_a_soft_edge(solver):
    disc = np.hypot(*(np.indices((240, 240)) - 120)) < 70
    blend = ndimage.gaussian_filter(disc.astype(float), 20)[..., None]
    image = np.uint8(blend * [200, 40, 30] + (1 - blend) * [40, 130, 50] + noise((240, 240, 3)))
    labels = msseg.segment_image(image, solver=solver)
    colours = msseg.find_modes(image, solver=solver).colour
    means = np.array([colours[labels == n].mean(0) for n in range(1, labels.max() + 1)])
    assert (np.linalg.norm(means[labels - 1] - colours, axis=2) > 3 * 6).mean() < 0.005


@pytest.mark.parametrize("seed", range(4))
def test_a_clear_sky_is_a_few_bands_from_side_to_side(seed):
    height = np.linspace(0, 1, 500)[:, None, None]
    sky = height * [170, 195, 230] + (1 - height) * [70, 120, 200] + 3 * noise((500, 300, 3), seed)
    labels = msseg.segment_image(np.uint8(sky))
    assert 3 <= labels.max() <= 9
    assert len(np.unique(labels[:, 0])) == len(np.unique(labels[:, -1])) == labels.max()


def test_smooth_terrain_is_divided_along_its_contours():
    heights = 900 + 4000 * ndimage.gaussian_filter(noise((400, 400)), 60)
    labels = msseg.segment_image(heights)
    assert np.bincount(labels.ravel()).max() < 0.3 * labels.size
    assert 10 < labels.max() < 100
    assert msseg.region_table(labels, heights)["std_1"].max() < 0.05 * np.ptp(heights)


@pytest.mark.parametrize("bands", [1, 4, 13])
def test_a_flat_field_on_the_face_of_a_cube_is_one_region(bands):
    field = 3 + 0.5 * noise((80, 80, bands))
    assert msseg.segment_image(field, space="raw", hr=6).max() == 1


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("min_size", [21, 500, 10**15])
def test_a_large_minimum_size_holds(min_size, grouping):
    labels = msseg.segment_image(photograph(step=4), min_size=min_size, grouping=grouping)
    assert_well_formed(labels, min_size=min_size)
