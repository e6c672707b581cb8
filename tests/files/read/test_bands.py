"""Several files as the bands of one scene, and the bands that previews show."""

from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from geotiffs import TRANSFORM, read_image, save
from rasterio.enums import ColorInterp, Resampling
from scenes import HOLE, RGB

from msseg.errors import InputError
from msseg.files.formats import TIFF
from msseg.files.previews import with_view
from msseg.files.read import warping
from msseg.files.read.bands import probe_bands
from msseg.files.read.gdal import KeptTiles
from msseg.files.reading import Reading
from msseg.files.write.images import write_image
from msseg.image.source import Picture
from msseg.tiling.boxes import Blocks
from msseg.tiling.workers import Workers

pytestmark = pytest.mark.usefixtures("cli")  # for its fresh folder
SIZE = 60, 96


def save_band(name, factor, **options):
    values = np.random.default_rng(factor).integers(1, 9000, np.floor_divide(SIZE, factor), "u2")
    transform = rasterio.Affine(30 * factor, 0, TRANSFORM.c, 0, -30 * factor, TRANSFORM.f)
    save(name, values, **{"transform": transform} | options)
    return values


def test_coarser_bands_are_resampled_as_gdal_does_in_any_window(monkeypatch):
    monkeypatch.setattr(warping, "CELL", (16, 40))
    names = ["60m.tif", "10m.tif", "20m.tif"]
    for name, factor in zip(names, (6, 1, 2), strict=True):
        save_band(name, factor)
    scene = probe_bands(names, Reading()).read()
    pixels = scene.pixels()
    for band, name in enumerate(names):
        with rasterio.open(name) as file:
            expected = file.read(1, out_shape=SIZE, resampling=Resampling.nearest)
        np.testing.assert_array_equal(pixels[..., band], expected)
    assert scene.scene().valid is None
    assert scene.metadata.names(3) == ["60m", "10m", "20m"]
    np.testing.assert_array_equal(scene.pixels(slice(7, 33), slice(41, 42)), pixels[7:33, 41:42])


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_each_band_has_its_own_nodata_and_extent(dtype):
    save("a.tif", np.where(HOLE, 7, 9).astype(dtype), nodata=7)
    coarse = np.full((32, 40), 7, np.uint8)
    coarse[:2] = 9
    save("b.tif", coarse, nodata=9, transform=rasterio.Affine(60, 0, 5e5, 0, -60, 4e6))
    scene = probe_bands(["a.tif", "b.tif"], Reading()).read().scene()
    expected = ~HOLE
    expected[:4] = expected[:, 80:] = False
    np.testing.assert_array_equal(scene.valid, expected)
    assert (scene.valid_pixels() == (9, 7)).all()  # No nodata is blended in.


def test_a_band_in_another_crs_and_a_choice_of_bands():
    save("rgb.tif", RGB)
    degrees = rasterio.Affine(0.01, 0, 14.9, 0, -0.01, 36.2)
    save("height.tif", np.full((20, 30), 5, np.int16), crs="EPSG:4326", transform=degrees)
    scene = probe_bands(["height.tif", "rgb.tif"], Reading(bands=(4, 2, 1))).read()
    expected = np.dstack([RGB[..., 2], RGB[..., 0], np.full(RGB.shape[:2], 5)])
    np.testing.assert_array_equal(scene.pixels(), expected)
    assert scene.metadata.names(3) == ["rgb 3", "rgb 1", "height"]


def test_thin_windows_decode_a_tile_once():
    decoded = []

    def window(*box):
        decoded.append(box)
        return Picture(RGB[box])

    kept = KeptTiles(window, Blocks(RGB.shape[:2], (32, 40)), tile_bytes=32 * 40 * 3)
    for top in range(0, 60, 5):
        box = slice(top, top + 5), slice(7, 90)
        np.testing.assert_array_equal(kept(*box).pixels, RGB[box])
    assert len(decoded) == 6


def test_names_stay_text():
    names = ["a&b <c>", 'd&amp; "é"']
    for name in names:
        iio.imwrite(f"{name}.png", RGB[..., 0])
    scene = probe_bands([f"{name}.png" for name in names], Reading()).read()
    write_image(Path("out.tif"), TIFF, scene, Workers())
    assert read_image("out.tif", Reading()).metadata.names(2) == names
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning), rasterio.open("out.tif") as file:
        assert list(file.descriptions) == names


def test_files_that_are_no_bands_of_one_scene():
    save_band("a.tif", 1)
    save_band("next.tif", 1, transform=rasterio.Affine(30, 0, 5e5 + 30 * 96, 0, -30, 4e6))
    save_band("tile.tif", 1, transform=rasterio.Affine(30, 0, 5e5 + 30 * 87, 0, -30, 4e6))
    save_band("zone.tif", 1, crs="EPSG:32618")
    iio.imwrite("small.png", RGB[:9])
    for names, words in (
        (["a.tif", "next.tif"], "next.tif: it does not overlap a.tif"),
        (["a.tif", "tile.tif"], "gdalbuildvrt"),
        (["a.tif", "zone.tif"], "does not overlap"),
        (["a.tif", "in.png"], "only one"),
        (["in.png", "small.png"], "no georeferencing"),
        (["a.tif", "missing.tif"], "missing.tif: no such file"),
    ):
        with pytest.raises(InputError, match=words):
            probe_bands(names, Reading()).read()


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (["Blue", "green", "red edge", "b4_red", "near infra red"], (3, 1, 0)),
        (["T18_B01", "T18_B02_10m", "T18_B03_10m", "T18_B04_10m"], (3, 2, 1)),
        ([f"LC08_L2SP_SR_B{number}" for number in (2, 3, 4, 5)], (2, 1, 0)),
        ([f"LE07_L2SP_SR_B{number}" for number in (2, 3, 4, 5)], None),
    ],
)
def test_previews_show_the_bands_that_are_named_as_colours(names, shown):
    save("scene.tif", np.ones((4, 4, len(names)), np.uint16))
    with rasterio.open("scene.tif", "r+") as file:
        file.descriptions = names
    assert with_view(read_image("scene.tif", Reading())).metadata.view.bands == shown


@pytest.mark.parametrize("name", ["scene.tif", "scene.vrt"])
def test_previews_show_the_bands_that_are_marked_as_colours(name, cli):
    save("scene.tif", RGB[..., [2, 1, 0, 0]], photometric="minisblack", alpha="unspecified")
    with rasterio.open("scene.tif", "r+") as file:
        file.colorinterp = [ColorInterp[each] for each in ("blue", "green", "red", "undefined")]
    rasterio.shutil.copy("scene.tif", "scene.vrt", driver="VRT")
    cli(f"segment {name} -o out.png")
    assert np.abs(iio.imread("out.png").astype(int) - RGB).mean() < 10
