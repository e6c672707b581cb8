"""The value range: what hr means for an image."""

import io

import numpy as np
import pytest
import skimage.data
import tifffile
from geotiffs import save
from PIL import Image
from scenes import GREY, RGB, TRUTH, discs, found, noise, photograph, same_partition, texture
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

import msseg

COINS = photograph("coins")
DISCS = discs()


def width(image, **options):
    return np.diff(msseg.find_modes(image, hs=1, max_iter=1, **options).range).mean()


def agreement(first, second):
    return adjusted_rand_score(*(msseg.segment_image(image).ravel() for image in (first, second)))


@pytest.mark.parametrize("dimming", [1, 3, 7])
@pytest.mark.parametrize("name", ["coffee", "coins"])
@pytest.mark.parametrize(
    "convert",
    [lambda a: a * np.uint16(257), lambda a: a / 255, np.float64, np.int64],
    ids=["16 bits", "0..1", "0..255", "int"],
)
def test_the_forms_of_a_picture_agree(convert, name, dimming):
    image = photograph(name, 3) // dimming
    np.testing.assert_array_equal(msseg.segment_image(convert(image)), msseg.segment_image(image))


@pytest.mark.parametrize("seed", range(12))
def test_gain_and_offset_change_no_region(seed):
    random = np.random.default_rng(seed)
    bands = random.choice([1, 2, 4])
    image = texture(seed, (70, 90), bands, random.uniform(0, 3)).round(seed % 3)
    gain = 10 ** random.uniform(-9, 9, bands)
    changed = (image + random.uniform(-3000, 3000, bands)) * gain
    np.testing.assert_array_equal(msseg.segment_image(changed), msseg.segment_image(image))


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("name", ["chelsea", "coins"])
def test_no_gain_is_a_cliff(name, dtype):
    image = photograph(name, 5) / 255
    tops = np.geomspace(0.05 if dtype == np.float32 else 200, 65535, 150)
    widths = [width((image * top).astype(dtype)) / top for top in tops]
    assert abs(np.diff(np.log(widths))).max() < 1.5 * np.log(tops[1] / tops[0])


@pytest.mark.parametrize("gain", [1 / 255, 0.37, 1234.5])
def test_a_gain_keeps_noise_of_under_one_level(gain):
    image = np.round(9.3 + 4 * (DISCS > 0) + 0.4 * noise(DISCS.shape))
    assert width(np.float32(image * gain)) == pytest.approx(gain * width(image), rel=1e-4)


def test_no_offset_is_a_cliff_in_colour():
    image = photograph("chelsea", 5) * 4.0
    widths = [width(image + offset) for offset in np.sinh(np.linspace(-3, 9, 200)) * 100]
    assert abs(np.diff(np.log(widths))).max() < 0.25
    assert max(widths[0], widths[-1]) < 2 * np.ptp(image)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", ["chelsea", "coins"])
def test_small_changes_leave_the_range(name, seed):
    random = np.random.default_rng(seed)
    image = photograph(name) * np.uint16(random.choice([4, 16, 64]))
    changed = image + random.integers(0, 2, image.shape, np.uint16)
    changed[tuple(random.integers(0, 100, (2, 3)))] = 0, 65535, 65535
    assert width(changed) == pytest.approx(width(image), rel=0.08)


KINDS = {
    "photograph": photograph("coins", 1),
    "texture": skimage.data.gravel()[:200, :200],
    "dark colours": photograph("chelsea") // 8,
    "drawing": np.uint8(DISCS),
    "dim nuclei": np.uint16(500 + 30 * (DISCS > 0) + 10 * noise(DISCS.shape)),
    "noise of under a level": np.uint8(2.5 + 40 * (DISCS == 9) + 0.35 * noise(DISCS.shape)),
}


@pytest.mark.parametrize("factor", range(2, 7))
@pytest.mark.parametrize("name", KINDS)
def test_repeating_the_pixels_leaves_the_range(name, factor):
    enlarged = KINDS[name].repeat(factor, axis=0).repeat(factor, axis=1)
    assert width(enlarged[1:, factor - 1 :]) == pytest.approx(width(KINDS[name]), rel=0.1)


@pytest.mark.parametrize("name", KINDS)
def test_a_dither_leaves_the_range(name):
    image = np.float64(KINDS[name])
    assert width(image + 0.02 * noise(image.shape)) == pytest.approx(width(image), rel=0.1)


@pytest.mark.parametrize("image", [COINS, photograph()], ids=np.ndim)
def test_repeating_the_pixels_leaves_the_automatic_hr(image):
    forms = image, image.repeat(3, axis=0).repeat(3, axis=1)
    plain, enlarged = (msseg.find_modes(form, hs=1, hr="auto", max_iter=1).hr for form in forms)
    assert enlarged == plain


def test_each_band_has_its_own_pitch():
    coarse = 600 * TRUTH[::2, ::2] + 10 * noise((32, 48), 1)
    scene = np.dstack([300 * TRUTH + 10 * noise(TRUTH.shape), np.kron(coarse, np.ones((2, 2)))])
    assert same_partition(msseg.segment_image(scene), TRUTH)


@pytest.mark.parametrize("density", [0.01, 0.03, 0.1])
def test_a_crowded_map_of_classes_is_not_noise(density):
    is_empty = np.random.default_rng(0).random((120, 120)) > density
    nearest = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    classes = np.random.default_rng(1).integers(1, 12, is_empty.shape, np.uint8)[*nearest]
    np.testing.assert_array_equal(msseg.filter_image(classes), classes)


@pytest.mark.parametrize("name", ["astronaut", "chelsea", "coffee"])
def test_standardised_colours_stay_near_their_values(name):
    image = np.float32((photograph(name) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    filtered = msseg.filter_image(image)
    assert abs(filtered - image).max() < np.ptp(image) / 3
    assert image.min() - 0.1 < filtered.min() < filtered.max() < image.max() + 0.1


@pytest.mark.parametrize("hr", [6, "auto"])
@pytest.mark.parametrize("image", [COINS, photograph(), texture(0, (70, 90), 5)], ids=np.ndim)
def test_a_band_that_never_changes_changes_no_region(image, hr):
    opaque = np.dstack([image, np.full(image.shape[:2], 255, image.dtype)])
    labels = msseg.segment_image(image, hr=hr)
    np.testing.assert_array_equal(msseg.segment_image(opaque, hr=hr), labels)
    np.testing.assert_array_equal(msseg.filter_image(opaque)[..., -1], 255)


def test_a_band_that_changes_in_one_small_place_counts():
    image = np.full((2000, 1500, 4), 200, np.uint8)
    image[-6:, 700:706, 3] = 0
    image[:6, :6, :3] = 0
    assert msseg.segment_image(image).max() == 3


def test_automatic_hr_keeps_fields_apart_in_many_bands():
    spectra = noise((6, 16), 1)
    scene = spectra[TRUTH] * 3 + noise((*TRUTH.shape, 16))
    assert same_partition(msseg.segment_image(scene, hr="auto"), TRUTH)


def test_dust_comes_to_count_by_degrees():
    widths = []
    for count in range(0, 6000, 100):
        image = 400 + 700 * (DISCS > 0) + 25 * noise(DISCS.shape)
        image.flat[np.random.default_rng(0).permutation(image.size)[:count]] = 65535
        widths.append(width(image))
    assert abs(np.diff(np.log(widths))).max() < 0.3


@pytest.mark.parametrize("factor", [4, 16, 64])
def test_fewer_bits_in_sixteen_keep_their_regions_and_their_ceiling(factor):
    image = photograph("astronaut", 4)
    deep = image * np.uint16(factor)
    assert msseg.segment_image(deep).max() == pytest.approx(msseg.segment_image(image).max(), 0.15)
    assert msseg.filter_image(deep).max() < 256 * factor


@pytest.mark.parametrize("name", ["astronaut", "chelsea", "coffee", "ihc"])
def test_an_ordinary_colour_picture_runs_from_black_to_white(name):
    assert msseg.find_modes(photograph(name), max_iter=1).range.tolist() == [[0, 255]] * 3


@pytest.mark.parametrize("colour", [1, [1, 1, 1], [0.3, 1, 0.5]], ids=["grey", "as RGB", "green"])
@pytest.mark.parametrize(("side", "glare"), [(8, 0), (20, 900), (30, 900)])
def test_dust_hides_no_nuclei(side, glare, colour):
    image = 400 + 700 * (DISCS > 0)[..., None] * colour + 15 * noise((*DISCS.shape, 1))
    image[:side, :side] = 65535 - glare * abs(noise((side, side, 1)))
    assert found(msseg.segment_image(np.uint16(image)), DISCS) > 0.95


@pytest.mark.parametrize("bands", [1, 3])
def test_bright_nuclei_hide_no_dim_ones(bands):
    image = 6 + np.where(DISCS % 16 == 1, 200, 10 * (DISCS > 0)) + 0.8 * noise(DISCS.shape)
    assert found(msseg.segment_image(np.dstack([np.uint8(image)] * bands)), DISCS) == 1


@pytest.mark.parametrize("contrast", [3, 5])
def test_objects_just_above_the_noise_are_found(contrast):
    labels = msseg.segment_image(contrast * (DISCS > 0) + noise(DISCS.shape))
    assert (labels.max(), found(labels, DISCS) > 0.9) == (DISCS.max() + 1, True)


def test_texture_that_fills_the_frame_is_not_noise():
    assert msseg.segment_image(skimage.data.gravel()[:200, :200]).max() > 100


@pytest.mark.parametrize(("band", "contrast"), [(2, 45), (0, 30), (1, 20)])
def test_dim_nuclei_of_one_colour_are_found(band, contrast):
    image = 12 + 3 * noise((*DISCS.shape, 3))
    image[..., band] += contrast * (DISCS > 0)
    assert found(msseg.segment_image(np.uint8(image.clip(0))), DISCS) == 1


@pytest.mark.parametrize(("filler", "offset"), [(255, 0), (65535, 0), (0, 7000)])
def test_a_map_of_classes_keeps_them_beside_a_filler(filler, offset):
    classes = np.pad(np.uint16(TRUTH + offset), 12, constant_values=filler)
    assert same_partition(msseg.segment_image(classes), classes)


@pytest.mark.parametrize(("period", "side"), [(2, 1), (3, 1), (4, 1), (4, 2), (8, 5), (16, 8)])
@pytest.mark.parametrize("levels", [(0, 1), (0, 255), (200, 40)])
def test_a_fine_pattern_is_not_noise(period, side, levels):
    dots = (np.indices((96, 96)) % period < side).all(axis=0)
    labels = msseg.segment_image(np.uint8(levels)[dots * 1], min_size=1)
    assert labels.max() == 1 + (96 // period) ** 2


def test_sparse_objects_set_the_range():
    truth = discs(600, 300, 8)
    image = 100 + 5000 * (truth > 0) + noise(truth.shape) * np.where(truth, 50, 5)
    assert same_partition(msseg.segment_image(image), truth)


def test_the_flanks_of_clean_blobs_do_not_set_the_range():
    blobs = ndimage.gaussian_filter(np.float64(discs(300, 150, 1) > 0), 4)
    assert width(blobs) > blobs.max() / 4


@pytest.mark.parametrize("gain", [1e-25, 1, 1e25])
def test_the_endless_tail_of_a_gaussian_does_not_set_the_range(gain):
    squares = np.square(np.indices((300, 300)) - 150).sum(axis=0)
    assert width(gain * np.exp(-squares / 60)) > gain / 4


def as_jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(np.uint8(image)).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize(
    "well",
    [
        *(np.uint8(mean + s * noise((200, 200))) for mean in (9.5, 9.8, 10) for s in (0.3, 0.4, 1)),
        *(np.uint16(500 + 12 * noise((100, 100, bands))) for bands in (1, 3, 4, 13)),
        np.uint8(9.5 + noise((100, 100, 3))),
        np.random.default_rng(0).poisson(0.5, (200, 200)),
        noise((200, 200)).clip(0),
        ndimage.zoom(noise((100, 100)), 2, order=1),
        *(as_jpeg(120 + s * noise((200, 200)), 75) for s in (1, 1.5, 2, 5)),
        as_jpeg(20 + 3 * noise((200, 200)), 50),
        as_jpeg(245 + noise((200, 200, 3)), 90),
        as_jpeg(235 + 2 * noise((200, 200, 3)), 75),
        np.uint8((3 + 2 * noise((200, 200, 3))).clip(0)),
    ],
)
def test_noise_alone_is_one_region(well):
    assert msseg.segment_image(well).max() == 1


@pytest.mark.parametrize("filler", [0, 65535])
@pytest.mark.parametrize("margin", [1, 7, 90])
def test_an_undeclared_border_changes_nothing_inside(margin, filler):
    heights = np.uint16(7000 + 300 * TRUTH + 20 * noise(TRUTH.shape))
    labels = msseg.segment_image(np.pad(heights, margin, constant_values=filler))
    assert same_partition(labels, np.pad(TRUTH, margin))


def test_radar_keeps_water_from_land():
    water = np.indices((200, 200))[1] < 80
    power = np.where(water, 0.005, 0.1) * np.random.default_rng(0).gamma(20, 1 / 20, water.shape)
    power[40:46, 100:106], power[150:153, 150:153] = 35, 20_000
    assert found(msseg.segment_image(power), water) == 1


def test_more_bands_of_one_scene_make_no_finer_regions():
    few, many = (msseg.segment_image(np.dstack([COINS] * bands)).max() for bands in (2, 13))
    assert many == pytest.approx(few, rel=0.25)


def test_a_band_of_low_contrast_counts_as_much():
    faint = 9000 + 0.01 * (TRUTH + 0.02 * noise(TRUTH.shape))
    assert same_partition(msseg.segment_image(np.dstack([faint, 1e4 * (TRUTH == 1)])), TRUTH)


def test_the_range_is_found_in_a_sliver_of_valid_pixels():
    image = np.full((3000, 1500), np.nan, np.float32)
    image[1503:1511, 700:720] = np.repeat([5.0, 5.001], 10)
    assert msseg.segment_image(image).max() == 2


def test_every_part_of_a_large_image_is_sampled():
    for rows in slice(0, 150), slice(1400, 1550), slice(-150, None):
        image = np.zeros((3000, 400), np.uint16)
        image[rows] = 1000
        assert width(image) == pytest.approx(1000)


@pytest.mark.parametrize("gap", [np.nan, -9999])
def test_a_dead_band_is_left_out_and_kept(gap, cli):
    live = np.float32(texture(0, (40, 50), 2))
    save("dead.tif", np.insert(live, 1, gap, axis=2), nodata=gap)
    said = cli("segment dead.tif --labels l.npy --table t.csv -o p.tif --overlay o.png").err
    assert said.count("band 2 has no valid pixel") == 1
    np.testing.assert_array_equal(np.load("l.npy"), msseg.segment_image(live))
    assert np.isnan(np.genfromtxt("t.csv", delimiter=",", names=True)["mean_2"]).all()
    np.testing.assert_array_equal(tifffile.imread("p.tif")[..., 1], gap)
    cli("filter dead.tif -o f.tif --tile 16")
    expected = np.insert(msseg.filter_image(live), 1, gap, axis=2)
    np.testing.assert_array_equal(tifffile.imread("f.tif"), expected)
    cli("cluster dead.tif -o c.tif")


def test_a_dead_band_of_an_array_is_left_out(caplog):
    image = np.ma.MaskedArray(np.dstack([RGB, GREY]), np.broadcast_to([0, 0, 0, 1], (64, 96, 4)))
    assert same_partition(msseg.segment_image(image), TRUTH)
    assert "band 4 has no valid pixel" in caplog.text


def test_a_band_with_one_valid_pixel_is_not_dead():
    image = np.dstack([GREY, np.full(GREY.shape, np.nan)])
    image[-1, -1, 1] = 3
    assert np.count_nonzero(msseg.segment_image(image)) == 1


def test_grey_that_is_saved_as_rgb_is_scaled_as_grey():
    assert width(np.dstack([COINS] * 3)) == pytest.approx(width(COINS), rel=0.05)


@pytest.mark.parametrize("bands", [1, 3])
def test_a_preview_shows_an_ordinary_grey_picture_as_it_is(bands, cli):
    np.save("grey.npy", np.dstack([COINS] * bands))
    cli("segment grey.npy --overlay o.npy --regions 1")
    np.testing.assert_array_equal(np.load("o.npy")[..., 1], COINS)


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
