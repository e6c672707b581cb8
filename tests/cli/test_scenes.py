"""Band files in, smooth outlines out."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import imageio.v3 as iio
import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from geotiffs import assert_tiles_change_nothing, save
from scenes import RGB, texture

import msseg
from msseg.errors import SettingError

BANDS = ["blue.tif", "green.tif", "red.tif", "heat.tif"]
SCENE = " ".join(BANDS) + " --as-bands"


@pytest.fixture
def band_files(cli):
    for name, band in zip(BANDS, (2, 1, 0), strict=False):
        save(name, 40 * np.uint16(RGB[..., band]) + 1, nodata=0)
    coarse = rasterio.Affine(120, 0, 5e5, 0, -120, 4e6)
    save("heat.tif", 30 * np.uint16(RGB[::4, ::4, 0]), transform=coarse)


def test_band_files_equal_one_file(cli, band_files):
    image = msseg.read_image(BANDS, as_bands=True)
    save("scene.tif", image.pixels)
    assert_tiles_change_nothing(cli, "", "--tile 40", SCENE)
    msseg.segment_file("scene.tif", table="one.csv")
    msseg.segment_file(BANDS, table="many.csv", as_bands=True)
    assert len({Path(name).read_text() for name in ("one.csv", "many.csv", "whole/t.csv")}) == 1
    with rasterio.open("whole/p.tif") as file:
        assert file.descriptions == ("blue", "green", "red", "heat")
    cli(f"sweep {SCENE} --hs 4 --hr 6 --show 4 -o sheet.png")


def test_band_files_are_inputs(refused, band_files):
    refused(f"filter {SCENE} -f -o heat.tif", "never overwritten", 2)
    refused("filter . --as-bands -o out.tif", "name the band files", 2)
    refused("sweep red.tif blue.tif -o out.png", "--as-bands", 2)
    with pytest.raises(SettingError, match="as_bands=True"):
        msseg.read_image(BANDS)


def test_show_counts_the_bands_of_the_file(cli, refused, band_files):
    for name, options in {"named": "", "chosen": "--show 3,2,1", "turned": "--show 1,2,3"}.items():
        cli(f"filter {SCENE} {options} -o {name}.gif")
    named, chosen, turned = (iio.imread(f"{name}.gif") for name in ("named", "chosen", "turned"))
    np.testing.assert_array_equal(named, chosen)
    assert np.abs(named.astype(int) - turned[..., ::-1]).mean() < 2
    refused(f"filter {SCENE} --bands 2,3 --show 1 -o x.jpg", "--bands leaves it out")
    refused("filter in.png --show 1,1,4 -o x.jpg", "the image has 3")
    refused("filter in.png --show 1,2 -o x.jpg", "three bands", 2)


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.svg"])
def test_smooth_outlines_are_the_same_in_tiles(name, cli):
    save("scene.tif", texture(0, (70, 90), 3, 0), crs="+proj=sinu +lon_0=11")  # with no EPSG code
    cli(f"segment scene.tif --smooth 1 --polygons whole/{name}")
    cli(f"segment scene.tif --smooth 1 --polygons tiled/{name} --tile 40")
    assert Path("whole", name).read_bytes() == Path("tiled", name).read_bytes()
    if name != "a.svg":
        assert shapely.coverage_is_valid(shapely.from_wkb(pyogrio.raw.read(f"whole/{name}")[2]))


def test_svg_has_the_painted_colours_and_needs_no_gdal(cli):
    iio.imwrite("dark.png", RGB // 5)
    code = (
        "import sys; sys.modules.update(rasterio=None, pyogrio=None); import msseg; "
        "msseg.segment_file('dark.png', 'painted.png', polygons='a.svg', classes=3)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    fills = {path.get("fill") for path in ElementTree.parse("a.svg").findall(".//{*}path")}
    assert len(ElementTree.parse("a.svg").findall("{*}g/{*}g")) == 3
    painted = iio.imread("painted.png").reshape(-1, 3)
    assert fills == {"#" + colour.tobytes().hex() for colour in painted}


def test_outlines_that_cannot_be_made(refused):
    np.save("film.npy", np.stack([RGB, RGB]))
    refused("segment film.npy --axes tyxc --polygons a.svg", "--page")
    refused("segment in.png --smooth 1 --labels a.tif", "add --polygons", 2)
    refused("segment in.png --smooth nan --polygons a.svg", "from 0 to", 2)
