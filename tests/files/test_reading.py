"""What holds for every reader: a header comes first, and --series, --axes and --page count."""

import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import rasterio.shutil
import tifffile
import zarr
from PIL import ImageFile

from msseg import read_image
from msseg.errors import InputError
from msseg.files.read.images import probe_image
from msseg.files.reading import Header, Reading

POSITIONS = np.random.default_rng(0).integers(1, 255, (3, 4, 20, 30), np.uint8)
BANDS = np.moveaxis(POSITIONS[0, :3], 0, 2)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_positions(name, positions=POSITIONS):
    if name.endswith(".zarr"):
        store = zarr.create_group(name, zarr_format=2)
        for number, volume in enumerate(positions):
            image = store.create_group(str(number))
            image.create_array("0", data=volume[None, None])
            image.attrs["multiscales"] = [{"datasets": [{"path": "0"}]}]
        return
    with tifffile.TiffWriter(name, ome=True) as file:
        for volume in positions:
            file.write(volume, photometric="minisblack", metadata={"axes": "ZYX"})


def save_bands(name):
    iio.imwrite("bands.png", BANDS)
    if name == "bands.vrt":
        rasterio.shutil.copy("bands.png", name, driver="VRT")
    elif name == "bands.tif":
        tifffile.imwrite(name, BANDS)
    elif name == "bands.npy":
        np.save(name, BANDS)


def test_a_header_needs_no_pixels(monkeypatch):
    save_bands("bands.png")
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    with probe_image("bands.png", Reading()) as probe:
        assert probe.header == Header((20, 30), 3, np.dtype("u1"), has_windows=False)


@pytest.mark.parametrize("name", ["plate.ome.tif", "plate.zarr"])
def test_series_chooses_among_separate_images(name):
    save_positions(name)
    for number, volume in enumerate(POSITIONS, 1):
        np.testing.assert_array_equal(read_image(name, series=number).pixels, volume)
    np.testing.assert_array_equal(read_image(name, series=2, page=3).pixels, POSITIONS[1, 2])
    with pytest.raises(InputError, match=r"3 separate images.*series"):
        read_image(name)
    with pytest.raises(InputError, match="no series 4: the file holds 3"):
        read_image(name, series=4)


@pytest.mark.parametrize("name", ["bands.png", "bands.vrt", "bands.tif", "bands.npy"])
def test_other_files_have_one_series(name):
    save_bands(name)
    np.testing.assert_array_equal(read_image(name, series=1).pixels, BANDS)
    with pytest.raises(InputError, match="no series 2: the file holds 1"):
        read_image(name, series=2)


@pytest.mark.parametrize("masks", [slice(None), slice(1, 2)])
def test_a_mask_follows_the_series_or_holds_for_all(masks, cli):
    save_positions("plate.ome.tif")
    is_chosen = POSITIONS > 100
    save_positions("mask.ome.tif", np.uint8(is_chosen[masks]))
    cli("segment plate.ome.tif --series 2 --mask mask.ome.tif --min-size 1 --labels out.npy")
    np.testing.assert_array_equal(np.load("out.npy") > 0, is_chosen[1])


@pytest.mark.parametrize("axis", "zt")
@pytest.mark.parametrize("name", ["bands.png", "bands.vrt", "bands.tif", "bands.npy"])
def test_bands_may_be_planes_or_frames(name, axis):
    save_bands(name)
    image = read_image(name, axes="yx" + axis)
    assert image.axes == axis + "yx"
    np.testing.assert_array_equal(image.pixels, POSITIONS[0, :3])
    plane = read_image(name, axes="yx" + axis, page=2)
    np.testing.assert_array_equal(plane.pixels, POSITIONS[0, 1])


def test_bands_as_planes_are_read_by_windows(cli):
    save_bands("bands.vrt")
    cli("segment bands.vrt --axes zyx --tile 16 --labels tiled.npy")
    cli("segment bands.png --axes yxz --labels whole.npy")
    np.testing.assert_array_equal(np.load("tiled.npy"), np.load("whole.npy"))


@pytest.mark.parametrize("axes", ["xy", "xyc", "cxy", "zyxc", "tzyx"])
@pytest.mark.parametrize("name", ["bands.png", "bands.vrt"])
def test_axes_that_do_not_fit_are_refused(name, axes):
    save_bands(name)
    with pytest.raises(InputError, match="axes"):
        read_image(name, axes=axes)


def test_axes_may_not_turn_a_georeferenced_scene():
    tifffile.imwrite("map.tif", BANDS, extratags=[(33550, "d", 3, (10, 10, 0), True)])
    assert read_image("map.tif", axes="yxz").axes == "zyx"
    with pytest.raises(InputError, match="off its place on the map"):
        read_image("map.tif", axes="xyc")


def test_a_photograph_needs_no_library_for_maps(cli):
    iio.imwrite("a.jpg", BANDS)
    Path("b.jpg").touch()
    script = """if True:
        import sys
        from msseg.cli import run
        assert run("filter a.jpg -o b.jpg -f -q".split()) == 0
        assert not {"rasterio", "tifffile", "shapely", "imagecodecs"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    "options", [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"keep_rgb": True}]
)
def test_a_photograph_has_the_pixels_that_pillow_gives(options, progressive):
    noise = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)
    iio.imwrite("a.jpg", noise, progressive=progressive, **options)
    np.testing.assert_array_equal(read_image("a.jpg").pixels, iio.imread("a.jpg"))
