import numpy as np
import pytest
import skimage.color
from scenes import GREY, photograph, texture

import msseg
from msseg.features.space import Space


def luv(bands, white=255.0):
    return Space("luv", np.zeros(bands), np.full(bands, white))


def test_luv_matches_scikit_image():
    colours = np.random.default_rng(0).integers(0, 256, (50, 50, 3), np.uint8)
    features = np.moveaxis(luv(3).to_features(colours), 0, 2)
    np.testing.assert_allclose(features, skimage.color.rgb2luv(colours), atol=0.02)


def test_grey_is_lightness():
    grey = np.arange(256, dtype=np.uint8)[:, None]
    np.testing.assert_allclose(
        luv(1).to_features(grey)[0], luv(3).to_features(grey.repeat(3, 1))[0], atol=1e-4
    )


def test_every_eight_bit_colour_round_trips():
    for red in range(256):
        colours = np.moveaxis(np.uint8([np.full((256, 256), red), *np.indices((256, 256))]), 0, 2)
        assert np.array_equal(round_trip(colours), colours)


def round_trip(pixels):
    space = luv(pixels.shape[2], float(np.iinfo(pixels.dtype).max))
    return space.to_pixels(space.to_features(pixels).astype(np.float32), pixels)


def test_every_sixteen_bit_grey_round_trips():
    greys = np.arange(65536, dtype=np.uint16).reshape(256, 256, 1)
    assert np.array_equal(round_trip(greys), greys)


def test_values_beyond_the_range_are_not_clipped():
    image = GREY * 10.0 - 500
    np.testing.assert_allclose(msseg.filter_image(image, range=(-100, 100)), image, atol=0.01)


def test_automatic_hr_follows_the_noise():
    quiet, noisy = (
        msseg.find_modes(texture(0, (60, 60), 3, noise), hr="auto", space="raw").hr
        for noise in (2, 6)
    )
    assert 2 < noisy / quiet < 3.5
    assert msseg.segment_image(np.full((30, 30), 9, np.uint8), hr="auto").max() == 1


def test_automatic_hr_ignores_turns_padding_and_empty_bands():
    image = photograph("chelsea")
    forms = image, np.rot90(image), np.pad(image, ((0, 0), (400, 0), (0, 0)))
    upright, turned, padded = (msseg.find_modes(form, hr="auto", max_iter=1).hr for form in forms)
    assert upright == turned == pytest.approx(padded, rel=0.05)
    bands = np.random.default_rng(0).normal(100, 5, (60, 60, 4))
    bands[:, 30:, 0] += 200
    assert msseg.segment_image(bands, hr="auto").max() == 2


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("white", [255.0, 300.0, 90.0])
def test_eight_bit_levels_are_the_rounded_floats(bands, white):
    """The first two whites have a table of levels, and the last is too dark for one."""
    random = np.random.default_rng(1)
    features = np.float32(random.uniform(-60, 60, (bands, 100_000)))
    features[0] = random.uniform(-5, 110, 100_000)
    space = luv(bands, white)
    floats = space.to_pixels(features, np.full((100_000, bands), -1.0))
    levels = space.to_pixels(features, np.zeros((100_000, bands), np.uint8))
    np.testing.assert_array_equal(levels, floats.round().clip(0, 255))
