import numpy as np
import pytest
import skimage.color
from scenes import GREY, RGB, TRUTH, photograph, same_partition, texture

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


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype(np.uint16) * 257,
        lambda a: a / 255,
        lambda a: a.astype(float),
        lambda a: a.astype(int),
    ],
)
def test_types_give_the_same_regions(convert):
    image = photograph(step=3)
    np.testing.assert_array_equal(msseg.segment_image(convert(image)), msseg.segment_image(image))


@pytest.mark.parametrize(("factor", "white"), [(4, 1023), (16, 4095), (64, 16383)])
def test_fewer_bits_get_their_white_level(factor, white):
    image = RGB.astype(np.uint16) * factor
    image[5, 5] = 65535
    assert msseg.find_modes(image).range.tolist() == [[0, white]] * 3


@pytest.mark.parametrize(
    "image",
    [
        GREY.astype(np.uint16) // 4 + 300,
        GREY * 3.0 + 1500,
        GREY.astype(np.int16) - 100,
        GREY * 1e-7,
        GREY + 1e9,
    ],
)
def test_measurements_segment_by_default_despite_a_hot_pixel(image):
    image = image.copy()
    image[5, 5] *= 50
    assert same_partition(msseg.segment_image(image), TRUTH)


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


@pytest.mark.parametrize("convert", [np.uint8, lambda a: np.uint16(a * 257), lambda a: a / 255])
def test_very_dark_grey_is_stretched(convert):
    np.testing.assert_array_equal(msseg.segment_image(convert(TRUTH)), TRUTH)


def test_a_channel_of_noise_drowns_no_other():
    channels = np.random.default_rng(0).normal(np.dstack([TRUTH * 200, TRUTH * 0]) + 100, 5)
    np.testing.assert_array_equal(msseg.segment_image(np.uint16(channels)), TRUTH)


@pytest.mark.parametrize("marker", [-9999, np.finfo(np.float32).min])
def test_gaps_in_an_elevation_model(marker):
    heights = np.float32(np.where(TRUTH == 4, marker, TRUTH * 20.0 + 800))
    np.testing.assert_array_equal(msseg.segment_image(heights), TRUTH)
    np.testing.assert_array_equal(
        msseg.segment_image(heights, nodata=float(f"{marker:g}")) == 0, TRUTH == 4
    )


def test_automatic_hr_ignores_turns_padding_and_empty_bands():
    image = photograph("chelsea")
    forms = image, np.rot90(image), np.pad(image, ((0, 0), (400, 0), (0, 0)))
    upright, turned, padded = (msseg.find_modes(form, hr="auto", max_iter=1).hr for form in forms)
    assert upright == turned == pytest.approx(padded, rel=0.05)
    bands = np.random.default_rng(0).normal(100, 5, (60, 60, 4))
    bands[:, 30:, 0] += 200
    assert msseg.segment_image(bands, hr="auto").max() == 2
