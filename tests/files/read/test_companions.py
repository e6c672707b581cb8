"""Masks, labels and band files that belong to a stack."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from scenes import texture

import msseg

VOLUME = np.uint16(texture(0, (6, 14, 12), 1)[..., 0] * 40)  # zyx
LABELS = np.random.default_rng(0).integers(0, 5, VOLUME.shape, np.uint8)
AFFINE = np.array([[0, -2, 0, 90], [2, 0, 0, -120], [0, 0, 3, 7], [0, 0, 0, 1.0]])


def nifti(pixels, affine=AFFINE):
    return nibabel.Nifti1Image(pixels.T, affine)


def means_in(name):
    return np.genfromtxt(name, delimiter=",", names=True)["mean_1"]


def true_means(plane=slice(None)):
    return [VOLUME[plane][LABELS[plane] == label].mean() for label in range(1, 5)]


@pytest.mark.parametrize("seed", range(6))
def test_nifti_labels_and_masks_may_be_stored_in_any_order(seed, cli):
    random = np.random.default_rng(seed)
    turn = np.column_stack([random.permutation(3), random.choice([-1, 1], 3)])
    nibabel.save(nifti(VOLUME), "a.nii")
    nibabel.save(nifti(LABELS).as_reoriented(turn), "l.nii")
    cli("measure l.nii a.nii -o t.csv")
    np.testing.assert_allclose(means_in("t.csv"), true_means())
    cli("measure l.nii a.nii -o p.csv --page 2")
    np.testing.assert_allclose(means_in("p.csv"), true_means(1))
    cli("segment a.nii --mask l.nii --labels s.npy --hs 2 --tile 9")
    np.testing.assert_array_equal(np.load("s.npy") > 0, LABELS > 0)


def test_nifti_labels_that_lie_elsewhere_are_refused(cli, refused):
    nibabel.save(nifti(VOLUME), "a.nii")
    nibabel.save(nifti(LABELS, AFFINE + 4 * np.eye(4, k=3)), "far.nii")
    refused("measure far.nii a.nii -o t.csv", "elsewhere")
    nibabel.save(nifti(LABELS, np.eye(4)), "plain.nii")
    cli("measure plain.nii a.nii -o t.csv")
    np.testing.assert_allclose(means_in("t.csv"), true_means())


def test_a_page_of_nifti_keeps_its_own_place(cli):
    nibabel.save(nifti(VOLUME), "a.nii")
    cli("segment a.nii --page 3 --labels l.nii")
    assert nibabel.load("l.nii").affine[:3, 3].tolist() == [90, -120, 13]
    cli("measure l.nii a.nii --page 3 -o t.csv")


def test_zarr_keeps_its_translation(cli):
    np.save("a.npy", VOLUME)
    cli("filter a.npy --axes zyx --spacing 2,0.5,0.5um -o a.zarr")
    group = zarr.open_group("a.zarr")
    (image,) = group.attrs["multiscales"]
    steps = image["datasets"][0]["coordinateTransformations"]
    steps.append({"type": "translation", "translation": [4, 100, -200]})
    group.attrs["multiscales"] = [image]
    cli("segment a.zarr --labels l.zarr")
    (labels,) = zarr.open_group("l.zarr").attrs["multiscales"]
    assert labels["datasets"][0]["coordinateTransformations"] == steps


@pytest.mark.parametrize("axes", ["xyz", "zyx", "yzx"])
def test_plain_labels_have_the_axes_of_their_image(axes, cli):
    order = ["zyx".index(axis) for axis in axes]
    np.save("a.npy", VOLUME.transpose(order))
    np.save("l.npy", LABELS.transpose(order))
    cli(f"measure l.npy a.npy --axes {axes} -o t.csv")
    np.testing.assert_allclose(means_in("t.csv"), true_means())


def test_labels_beside_their_images_are_no_inputs(cli):
    Path("plate").mkdir()
    for number, name in enumerate("ab"):
        tifffile.imwrite(f"plate/{name}.tif", VOLUME[number])
        tifffile.imwrite(f"plate/{name}_cells.tif", LABELS[number])
    cli("measure 'plate/{stem}_cells.tif' plate -o t.csv")
    np.testing.assert_allclose(means_in("t.csv"), true_means(0) + true_means(1))


@pytest.mark.parametrize("options", ["", "--tile 9"])
@pytest.mark.parametrize("axes", ["ZYX", "TYX"])
def test_a_stack_for_each_channel_equals_one_file(axes, options, cli, refused):
    def save(name, pixels, axes):
        tifffile.imwrite(name, pixels, imagej=True, metadata={"axes": axes})

    save("a.tif", VOLUME, axes)
    save("b.tif", VOLUME[::-1], axes)
    save("both.tif", np.stack([VOLUME, VOLUME[::-1]], axis=1), axes[0] + "CYX")
    cli(f"filter a.tif b.tif --as-bands -o apart.tif {options}")
    cli("filter both.tif -o together.tif")
    apart, together = map(msseg.read_image, ["apart.tif", "together.tif"])
    assert apart.axes == together.axes
    np.testing.assert_array_equal(apart.pixels, together.pixels)
    tifffile.imwrite("flat.tif", VOLUME[0])
    refused("filter a.tif flat.tif --as-bands -o x.tif", "different kinds")


def test_frames_that_are_renamed_slices_have_no_step(cli):
    fields = {"axes": "TYX", "unit": "um"}
    tifffile.imwrite("a.tif", VOLUME, imagej=True, resolution=(4, 4), metadata=fields)
    cli("segment a.tif --axes zyx --table t.csv")
    assert "volume_um3" not in Path("t.csv").read_text()


@pytest.mark.parametrize("cut", ["--regions 1", "--superpixels 3"])
def test_a_blank_frame_has_no_regions(cut, cli):
    np.save("a.npy", (VOLUME + 1) * (np.arange(6) != 2)[:, None, None].astype(np.uint16))
    cli(f"segment a.npy --axes tyx --nodata 0 {cut} --labels l.npy")
    count = int(cut[-1])
    assert np.load("l.npy").max(axis=(1, 2)).tolist() == [count, count, 0, count, count, count]


SERIES = np.stack([VOLUME[:4]] * 4)  # tzyx, with as many frames as planes


def save_imagej(name, pixels, axes):
    tifffile.imwrite(name, pixels, imagej=True, metadata={"axes": axes})


@pytest.mark.parametrize("axes", ["TYX", "ZYX", "TZYX", "YX"])
@pytest.mark.parametrize("page", [None, 2, 7])
def test_a_mask_goes_by_the_names_of_its_axes(axes, page, cli):
    shape = [n if axis in axes else 1 for axis, n in zip("TZYX", SERIES.shape, strict=True)]
    mask = np.random.default_rng(0).integers(0, 2, shape, np.uint8)
    save_imagej("a.tif", SERIES, "TZYX")
    save_imagej("m.tif", mask.squeeze(), axes)
    expected = np.broadcast_to(mask > 0, SERIES.shape)
    if page:
        expected = expected[divmod(page - 1, 4)]
    np.testing.assert_array_equal(msseg.read_image("a.tif", mask="m.tif", page=page).mask, expected)


def test_labels_of_frames_hold_for_every_plane(cli):
    save_imagej("a.tif", SERIES, "TZYX")
    save_imagej("l.tif", np.uint8([np.full((14, 12), frame + 1) for frame in range(4)]), "TYX")
    cli("measure l.tif a.tif -o t.csv")
    table = np.genfromtxt("t.csv", delimiter=",", names=True)
    assert table["label"].tolist() == [1, 2, 3, 4] == (table["frame"] + 1).tolist()


def test_frames_are_not_laid_along_planes(cli, refused):
    save_imagej("a.tif", VOLUME, "ZYX")
    save_imagej("l.tif", LABELS, "TYX")
    refused("measure l.tif a.tif -o t.csv", "it has 6 frames, but the image has 6 planes: if")
    cli("measure l.tif a.tif -o t.csv --axes zyx")
    np.testing.assert_allclose(means_in("t.csv"), true_means())


@pytest.mark.parametrize("spare", [(0,), (1,), (0, 1), (3,), (0, 4)])
def test_plain_labels_may_have_spare_axes(spare, cli):
    save_imagej("a.tif", VOLUME, "ZYX")
    np.save("l.npy", np.expand_dims(LABELS, spare))
    cli("measure l.npy a.tif -o t.csv")
    np.testing.assert_allclose(means_in("t.csv"), true_means())
    table = msseg.region_table(np.load("l.npy"), VOLUME, axes="zyx")
    np.testing.assert_allclose(table["mean_1"], true_means())


def test_our_labels_fit_a_series_of_one_plane(cli):
    np.save("a.npy", VOLUME[:, None])
    (found,) = cli("segment a.npy --axes tzyx --labels l.tif --json").records
    (measured,) = cli("measure l.tif a.npy --axes tzyx -o t.csv --json").records
    assert measured["regions"] == found["regions"]


def test_a_page_of_a_vast_imagej_stack(cli):
    tifffile.imwrite("a.tif", VOLUME, imagej=True, truncate=True, metadata={"axes": "ZYX"})
    np.testing.assert_array_equal(msseg.read_image("a.tif", page=5).pixels, VOLUME[4])


def save_with_palette(name, numbers, colours):
    if name.endswith(".tif"):
        table = np.zeros((3, 256), np.uint16)
        table[:, : len(colours)] = 257 * np.transpose(colours)
        tifffile.imwrite(name, numbers, colormap=table)
    else:
        picture = Image.fromarray(numbers)
        picture.putpalette(np.uint8(colours).tobytes())
        picture.save(name)


@pytest.mark.parametrize(
    ("name", "ground", "classes"),
    [("m.tif", 0, [1, 2]), ("m.tif", 255, [1, 2]), ("m.png", 0, [1, 2]), ("m.png", 255, [2, 1])],
)
def test_codes_keep_their_numbers_and_drawings_go_by_colour(name, ground, classes, cli):
    tifffile.imwrite("a.tif", np.uint8([[50] * 20 + [200] * 20] * 30))
    numbers = np.zeros((30, 40), np.uint8)
    numbers[5:10, 5:10] = 1
    numbers[5:10, 30:35] = 2
    save_with_palette(name, numbers, [[ground] * 3, [0, 0, 255], [255, 0, 0]])
    cli(f"segment a.tif --markers {name} --class-map c.npy")
    assert np.load("c.npy")[0, [0, -1]].tolist() == classes


def test_every_lost_class_is_named(cli):
    pixels = np.uint8([[50] * 20 + [200] * 19 + [0]] * 30)
    numbers = np.zeros_like(pixels)
    numbers[5:10, 5:10] = 1
    numbers[20, [5, 30, 39]] = 3, 4, 7
    numbers[5:10, 30:35] = 2
    tifffile.imwrite("a.tif", pixels)
    tifffile.imwrite("m.tif", numbers)
    notes = cli("segment a.tif --nodata 0 --markers m.tif --class-map c.npy").err
    assert "class 7 is marked only on invalid pixels" in notes
    assert "each of the classes 3, 4 is outweighed" in notes
