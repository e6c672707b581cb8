import errno
import os
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import GREY, HOLE, RGB, TRUTH


def test_many_labels_read_back_exactly(cli, refused):
    iio.imwrite("board.png", np.uint8(np.indices((300, 300)).sum(0) % 2 * 255))
    refused("segment board.png --min-size 1 --labels labels.png -o painted.png", ".tif or .npy")
    for name, read in ("labels.tif", iio.imread), ("labels.npy", np.load):
        cli(f"segment board.png --min-size 1 --labels {name}")
        np.testing.assert_array_equal(read(name).ravel(), np.arange(1, 90_001))


@pytest.mark.parametrize("extension", ["png", "tif", "webp", "bmp", "ppm", "PNG"])
def test_lossless_outputs(cli, extension):
    cli(f"segment in.png -o new/p.{extension} --labels labels.png --overlay overlay.{extension}")
    np.testing.assert_array_equal(iio.imread(f"new/p.{extension}"), RGB)
    np.testing.assert_array_equal(iio.imread("labels.png"), np.uint16(TRUTH), strict=True)
    changed = (iio.imread(f"overlay.{extension}") != RGB).any(axis=2)
    assert np.flatnonzero(changed[5]).tolist() == [47]


@pytest.mark.parametrize(
    ("pixels", "words"), [(GREY * 0.5, "float64"), (np.dstack([GREY] * 5), "5 bands")]
)
def test_lossy_conversions_are_for_previews_only(pixels, words, cli, refused):
    np.save("in.npy", pixels)
    refused("filter in.npy -o out.png", words)
    cli("filter in.npy -o out.jpg")
    preview = np.atleast_3d(iio.imread("out.jpg"))[..., 0]
    assert preview[HOLE].mean() > 100 + preview[TRUTH == 3].mean() * 0.5


@pytest.mark.parametrize("extension", ["png", "tif", "jpg"])
def test_resolution_is_kept_and_gps_is_not(cli, extension):
    exif = Image.Exif()
    exif.get_ifd(0x8825)[1] = "N"
    Image.fromarray(RGB).save("camera.jpg", dpi=(300, 150), exif=exif)
    cli(f"filter camera.jpg -o out.{extension}")
    with Image.open(f"out.{extension}") as result:
        assert result.info["dpi"] == pytest.approx((300, 150), abs=0.02)
        assert not result.getexif().get_ifd(0x8825)


def test_a_microscope_keeps_its_scale(cli):
    tifffile.imwrite("cells.tif", GREY, imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    cli("filter cells.tif -o out.tif")
    with tifffile.TiffFile("out.tif") as result:
        assert result.pages.first.get_resolution("micrometer") == pytest.approx((4, 4))


def test_partial_alpha_is_kept(cli):
    iio.imwrite("soft.png", np.dstack([RGB, GREY]))
    cli("filter soft.png -o out.png")
    np.testing.assert_array_equal(iio.imread("out.png"), np.dstack([RGB, GREY]))


@pytest.mark.parametrize("command", ["filter", "segment"])
def test_a_mean_never_becomes_nodata(cli, command):
    np.save("in.npy", np.int16(np.indices((20, 20)).sum(0) % 2 * 2 - 1))
    cli(f"{command} in.npy -o out.npy --nodata 0 --space raw")
    assert (abs(np.load("out.npy")) == 1).all()


def test_a_full_disk_leaves_everything_as_it_was(refused, monkeypatch):
    def fill_up(path, *_):
        path.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("msseg.files.tables.regions.write_table", fill_up)
    Path("old.png").write_text("old")
    refused("segment in.png -f -o old.png --table t.csv", "cannot write t.csv: no space left")
