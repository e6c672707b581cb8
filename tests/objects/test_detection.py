import io
import pickle

import imageio.v3 as iio
import numpy as np
import pytest
from PIL import Image
from scenes import ROOT
from scipy import ndimage
from skimage import measure

from msseg import find_objects
from msseg.api.inputs import take_image
from msseg.errors import InputError, SettingError
from msseg.image.axes import Layout
from msseg.image.scene import Scene
from msseg.objects.pipeline import find_in_scene
from msseg.objects.plan import plan_objects
from msseg.objects.sample import SAMPLE_PIXELS
from msseg.settings import ObjectSettings
from msseg.tiling.boxes import Blocks, bounded, size_of
from msseg.tiling.stitching import Store
from msseg.tiling.workers import Threads, Workers

# In radii. The first two overlap, and the last is cut by the image's side.
CENTRES = [(3, 3), (3, 4.8), (3.5, 10), (8, 2.5), (8.5, 7), (9, 11.5), (13, 4), (15.6, 9)]
LEVELS = np.array([0, 1, 1, 0.9, 0.25, 1.2, 1, 0.8, 1])


def balls(size, centres, radius, steps=1):
    places = np.moveaxis(np.indices(size), 0, -1) * steps
    distances = np.array([np.linalg.norm(places - centre, axis=-1) for centre in centres])
    return (distances.argmin(axis=0) + 1) * (distances.min(axis=0) < radius)


def noise(size, deviation=1.0):
    return np.random.default_rng(0).normal(0, deviation, size)


def field(radius=9):
    truth = balls((16 * radius, 14 * radius), np.array(CENTRES) * radius, radius)
    return ndimage.gaussian_filter(LEVELS[truth], radius / 12) + noise(truth.shape, 0.02), truth


def vignette(size):
    rows, columns = np.indices(size) / max(size)
    return np.exp(-((rows - 0.4) ** 2 + (columns - 0.6) ** 2) / 0.3)


def assert_found(labels, truth, overlap=0.75):
    assert labels.max() == truth.max()
    for number in range(1, truth.max() + 1):
        true = truth == number
        found = labels == np.bincount(labels[true]).argmax()
        assert (true & found).sum() > overlap * (true | found).sum(), number


def planned(image, mask=None, axes=None, **wanted):
    place = take_image(image, {"axes": axes, "mask": mask}, Workers.of(None))
    plan = plan_objects(place.image.layout, place.read, ObjectSettings(**wanted), place.workers)
    return place.read(), plan


@pytest.mark.parametrize("radius", [4, 9, 40])
def test_touching_and_dim_objects_of_any_size(radius):
    image, truth = field(radius)
    assert_found(find_objects(image), truth, 0.65 if radius < 5 else 0.8)
    assert planned(image)[1].diameter == pytest.approx(2 * radius, rel=0.25)


def test_labels_are_connected_and_in_raster_order():
    labels = find_objects(iio.imread(ROOT / "sample_images" / "ihc.png")[:200, :200], diameter=16)
    assert labels.dtype == np.int32
    assert labels.max() > 10
    assert np.array_equal(labels, measure.label(labels, connectivity=1))


def test_coins():
    assert find_objects(iio.imread(ROOT / "sample_images" / "coins.png")).max() == 24


def test_the_sample_of_textured_nuclei():
    image = iio.imread(ROOT / "sample_images" / "nuclei.tif")
    # Twelve whole nuclei, one of which is dividing and has two parts. The sides cut the others,
    # some to slivers that may be missed.
    assert find_objects(image, exclude_border=True).max() == 13
    assert find_objects(image).max() == pytest.approx(26, abs=1)


def test_the_docstring_example():
    rows, columns = np.ogrid[:100, :100]
    assert find_objects(np.hypot(rows - 50, abs(columns - 50) - 9) < 10).max() == 2


@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (1e12, 0), (3, 1e9), (-1, 5)])
def test_gain_offset_and_sign_change_nothing(gain, offset):
    image, _ = field()
    assert np.mean(find_objects(gain * image + offset) != find_objects(image)) < 1e-3


def test_a_dim_field_with_uneven_light_and_hot_pixels():
    image, truth = field()
    image = (30000 + 60 * image + 50 * vignette(image.shape)).astype(np.uint16)
    image[5, 60] = image[110, 100] = 30600
    assert_found(find_objects(image), truth)


def test_glaring_dust_does_not_set_the_scale():
    image, _ = field()
    image[50:52, 60:62] = 1000
    assert planned(image)[1].diameter == pytest.approx(18, rel=0.25)


@pytest.mark.parametrize("kind", ["specks", "vivid neighbours"])
@pytest.mark.parametrize("radius", [20, 40])
def test_small_bright_things_do_not_set_the_scale(kind, radius):
    size = (12 * radius, 12 * radius)
    centres = (np.array([*np.ndindex(4, 4)]) * 3 + 1.5) * radius
    image = 1.0 * (balls(size, centres, radius) > 0)
    if kind == "specks":
        offsets = np.array([(-0.5, -0.3), (0.5, -0.3), (0, 0.55), (0, -0.05)]) * radius
        image += 3 * (balls(size, (centres[:, None] + offsets).reshape(-1, 2), radius / 8) > 0)
    else:
        image += 8 * (balls(size, centres[:5] + 1.5 * radius, radius / 3) > 0)
    image += noise(size, 0.05)
    assert planned(image)[1].diameter == pytest.approx(2 * radius, rel=0.25)


def test_a_crowd_of_small_objects_is_no_noise():
    rows, columns = np.indices((120, 120)) % 12 - 6
    assert find_objects((np.hypot(rows, columns) < 3) + noise((120, 120), 0.1)).max() == 100


@pytest.mark.parametrize("period", [12, 20])
def test_a_packed_lattice_is_no_noise(period):
    rows, columns = np.indices((10 * period, 10 * period)) % period - (period - 1) / 2
    discs = np.hypot(rows, columns) < 0.455 * period  # They cover 65% of the image.
    assert find_objects(discs + noise(discs.shape, 0.1), dark=False).max() == 100


def test_a_dark_nucleolus_belongs_to_its_nucleus():
    image, truth = field()
    image[balls(truth.shape, [np.array(CENTRES[4]) * 9], 4) > 0] = 0.3
    assert_found(find_objects(image), truth, 0.85)


def test_stained_and_fluorescent_colours():
    image, truth = field()
    image = np.minimum(2 * image, 1)  # Faint stain is taken for tissue.
    stained = (np.array([235, 210, 230]) - image[..., None] * [130, 140, 50]).astype(np.uint8)
    assert planned(stained)[1].is_stained
    assert_found(find_objects(stained), truth, 0.7)
    blue = (20 + image[..., None] * [0, 0, 150]).astype(np.uint8)
    assert_found(find_objects(blue), truth)


def test_channels_count_alike_unless_chosen():
    image, truth = field()
    is_upper = np.arange(len(image))[:, None] < 50
    channels = np.array([image * is_upper, 500 * image * ~is_upper])
    assert_found(find_objects(channels, axes="cyx"), truth)
    assert find_objects(channels, axes="cyx", bands=[1]).max() == 3


def as_jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image.astype(np.uint8)).save(file, "JPEG", quality=60)
    return np.array(Image.open(file))


EMPTY = {
    "flat": lambda size: np.full(size, 7),
    "white noise": noise,
    "smooth noise": lambda size: ndimage.gaussian_filter(noise(size), 1.5),
    "photons": lambda size: np.random.default_rng(0).poisson(500 * vignette(size)),
    "uneven light": lambda size: 100 * vignette(size) + noise(size),
    "jpeg": lambda size: as_jpeg(60 + 100 * vignette(size) + noise(size, 5)),
    "invalid": lambda size: np.full(size, np.nan),
}


@pytest.mark.parametrize("kind", EMPTY)
@pytest.mark.parametrize("diameter", [None, 12])
def test_an_empty_field_has_no_objects(kind, diameter):
    assert not find_objects(EMPTY[kind]((256, 256)), diameter=diameter).any()


@pytest.mark.parametrize("size", [(1, 1), (1, 40), (40, 2), (5, 5)])
def test_tiny_images(size):
    assert np.array_equal(find_objects(noise(size)), np.zeros(size))


def test_dark_chooses_between_two_kinds_of_object():
    image, truth = field()
    both = np.hstack([image, -image])
    for dark, half in (False, np.s_[:, : image.shape[1]]), (True, np.s_[:, image.shape[1] :]):
        labels = find_objects(both, dark=dark)
        assert labels.max() == truth.max()
        assert np.mean((labels[half] > 0) == (truth > 0)) > 0.98


def test_limits_discard_objects():
    image, _ = field()
    labels = find_objects(image)
    sizes = np.bincount(labels.ravel())
    is_cut = labels == labels.max()
    inner = labels * ~is_cut
    assert np.array_equal(find_objects(image, exclude_border=True), inner)
    assert np.array_equal(find_objects(image, min_size=sizes[-1] + 1), inner)
    assert np.array_equal(find_objects(image, max_size=sizes[-1]), is_cut)
    in_units = find_objects(image, spacing="2um", max_size=f"{4 * sizes[-1]}um2")
    assert np.array_equal(in_units, is_cut)


def test_invalid_pixels_are_ground_and_hide_nothing_else():
    image, truth = field()
    mask = np.ones(image.shape, bool)
    mask[130:] = False
    labels = find_objects(image, mask=mask)
    assert_found(labels, truth * (truth < 8))
    assert not labels[~mask].any()
    assert np.array_equal(find_objects(np.where(mask, image, np.nan)), labels)
    assert np.array_equal(find_objects(np.where(mask, image, -9999), nodata=-9999), labels)


def test_frames_share_a_plan_and_count_from_one():
    image, truth = field()
    labels = find_objects([image, noise(image.shape, 0.02), image[::-1]], axes="tyx")
    assert_found(labels[0], truth)
    assert not labels[1].any()
    assert_found(labels[2], truth[::-1])


def test_a_volume_with_long_voxels():
    centres = [(18, 15, 15), (18, 15, 29.5), (14, 45, 20), (24, 42, 48)]
    truth = balls((19, 64, 64), centres, 8, steps=(2, 1, 1))
    image = ndimage.gaussian_filter(1.0 * (truth > 0), 0.6) + noise(truth.shape, 0.05)
    assert_found(find_objects(image, axes="zyx", spacing=(2, 1, 1)), truth, 0.7)


def test_a_lone_plane_is_a_picture():
    image, _ = field()
    labels = find_objects(image[None], axes="zyx", spacing=(5, 1, 1), exclude_border=True)
    assert np.array_equal(labels[0], find_objects(image, exclude_border=True))


@pytest.mark.parametrize("radius", [5, 7])
def test_blocks_and_threads_change_no_label(radius, tmp_path):
    image = np.tile(field(radius)[0], (5, 5))
    image += vignette(image.shape) + noise(image.shape, 0.02)
    mask = np.ones(image.shape, bool)
    mask[:170, :160] = False
    whole = find_objects(image, mask=mask, exclude_border=True, threads=1)
    assert whole.max() > 100
    assert np.array_equal(find_objects(image, mask=mask, exclude_border=True, threads=3), whole)
    scene, plan = planned(image, mask, exclude_border=True)
    store = Store(Blocks(image.shape, (151, 139)), tmp_path)
    plan = pickle.loads(pickle.dumps(plan))
    tiled = find_in_scene(scene.part, plan, store, Threads(Workers(2)))
    assert tiled.count == whole.max()
    assert np.array_equal(tiled.window(), whole)


def test_blocks_of_a_volume_join():
    truth = balls((24, 40, 40), [(12, 12, 12), (11, 28, 25)], 7)
    image = (truth > 0) + noise(truth.shape, 0.05)
    scene, plan = planned(image, axes="zyx")
    tiled = find_in_scene(
        scene.part, plan, Store(Blocks(image.shape, (12, 27, 24))), Threads(Workers(1))
    )
    assert_found(tiled.window(), truth)
    assert np.array_equal(tiled.window(), find_objects(image, axes="zyx"))


def test_a_slide_is_planned_from_a_bounded_sample():
    image = field()[0].astype(np.float32)
    layout = Layout((300_000, 200_000), frames=3)
    pixels_read = []

    def read(*box):
        _, rows, columns = box = bounded(box, layout.shape)
        pixels_read.append(np.prod(size_of(box)))
        window = image.take(range(rows.start, rows.stop), 0, mode="wrap")
        window = window.take(np.arange(columns.start, columns.stop) % image.shape[1], 1)
        return Scene(window[None, ..., None])

    plan = plan_objects(layout, read, ObjectSettings(), Workers(1))
    assert plan.diameter == pytest.approx(18, rel=0.25)
    assert sum(pixels_read) <= SAMPLE_PIXELS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"diameter": 0}, "diameter must be a positive number"),
        ({"diameter": "3um"}, "needs the true size of a pixel"),
        ({"dark": "yes"}, "dark must be True, False or None"),
        ({"min_size": 9, "max_size": 8}, "less than min_size"),
        ({"max_size": "big"}, "max_size must be a positive area or volume"),
        ({"bands": [2]}, "there is no band 2"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises((SettingError, InputError), match=message):
        find_objects(np.zeros((9, 9)), **options)
