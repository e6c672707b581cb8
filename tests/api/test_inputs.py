import numpy as np
import pytest
from scenes import HOLE, RGB, TRUTH, assert_well_formed, texture

import msseg
from msseg.settings import SOLVERS


@pytest.mark.parametrize("solver", SOLVERS)
def test_values_under_the_mask_change_nothing(solver):
    image, valid = texture(0, HOLE.shape, 4), ~HOLE
    spoilt = np.where(valid[..., None], image, 1e30)
    for function in msseg.segment_image, msseg.filter_image:
        first, second = (function(a, mask=valid, solver=solver)[valid] for a in (image, spoilt))
        np.testing.assert_array_equal(first, second)
    assert (msseg.filter_image(spoilt, mask=valid, solver=solver)[HOLE] == 1e30).all()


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
