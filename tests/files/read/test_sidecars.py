"""What lies beside a scene or beneath it: sidecars, masks, sparse blocks and a VRT's parts."""

import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from geotiffs import TRANSFORM, save
from PIL import Image
from scenes import GREY, HOLE, RGB, TRUTH

WORLD = "30\n0\n0\n-30\n500015\n3999985\n"
TILINGS = pytest.mark.parametrize("tiling", ["", "--tile 40"])


def gaps(cli, line):
    cli(f"segment {line} --labels labels.npy")
    return np.load("labels.npy") == 0


@pytest.mark.parametrize(
    ("name", "world"),
    [("a.png", "a.pgw"), ("a.JPG", "a.JGW"), ("a.tif", "a.tfw"), ("a.bmp", "a.wld")],
)
def test_a_world_file_places_the_outputs(name, world, cli):
    Image.fromarray(RGB).save(name)
    Path(world).write_text(WORLD)
    cli(f"segment {name} --labels labels.tif")
    with rasterio.open("labels.tif") as file:
        assert file.transform == TRANSFORM


@pytest.mark.parametrize("has_palette", [False, True])
def test_an_aux_file_gives_the_crs_and_nodata(has_palette, cli):
    image = Image.fromarray(np.uint8(TRUTH))
    if has_palette:
        image.putpalette(range(0, 252, 14))
    image.save("map.png")
    Path("map.png.aux.xml").write_text(
        "<PAMDataset><SRS>EPSG:32633</SRS><GeoTransform>5e5,30,0,4e6,0,-30</GeoTransform>"
        '<PAMRasterBand band="1"><NoDataValue>4</NoDataValue></PAMRasterBand></PAMDataset>'
    )
    cli("segment map.png --labels labels.tif")
    with rasterio.open("labels.tif") as file:
        assert (file.crs.to_epsg(), file.transform) == (32633, TRANSFORM)
        np.testing.assert_array_equal(file.read(1) == 0, HOLE)


def test_without_gdal_a_sidecar_is_named(cli, monkeypatch):
    Path("in.pgw").write_text(WORLD)
    monkeypatch.setitem(sys.modules, "rasterio", None)
    said = cli("segment in.png --labels labels.tif").err
    assert "in.pgw is not read" in said
    assert ".[geo]" in said


@TILINGS
def test_a_mask_in_a_file_of_its_own(tiling, cli):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        save("scene.tif", RGB, mask=~HOLE)
    assert Path("scene.tif.msk").exists()
    np.testing.assert_array_equal(gaps(cli, f"scene.tif {tiling}"), HOLE)


def test_a_mask_must_lie_on_the_scene(cli, refused):
    save("scene.tif", RGB)
    save("zone.tif", np.uint8(~HOLE), crs="EPSG:32634")
    refused("segment scene.tif --mask zone.tif --labels x.tif", "does not overlap")
    Image.fromarray(~HOLE).save("mask.png")
    Path("mask.pgw").write_text(WORLD)
    np.testing.assert_array_equal(gaps(cli, "scene.tif --mask mask.png"), HOLE)


@pytest.mark.parametrize("name", ["mask.tif", "mask.png", "bits.tif"])
def test_the_values_of_a_mask_count_and_not_its_colours(name, cli):
    mask = Image.fromarray(np.uint8(~HOLE))
    mask.putpalette([255, 255, 255, 0, 0, 0])
    mask.save(name)
    tifffile.imwrite("bits.tif", ~HOLE, photometric="miniswhite")
    np.testing.assert_array_equal(gaps(cli, f"in.png --mask {name}"), HOLE)


@TILINGS
@pytest.mark.parametrize(
    ("dtype", "nodata"), [("f4", np.finfo("f4").min), ("f4", np.nan), ("f8", -9999), ("u2", 65535)]
)
def test_blocks_that_were_never_written_are_nodata(dtype, nodata, tiling, cli):
    layout = {"tiled": True, "blockxsize": 32, "blockysize": 32, "sparse_ok": True}
    place = "EPSG:32633", TRANSFORM
    with rasterio.open(
        "s.tif", "w", "GTiff", 64, 64, 1, *place, np.dtype(dtype), nodata, **layout
    ) as file:
        file.write(np.full((1, 32, 32), 250, dtype), window=((0, 32), (32, 64)))
    expected = np.kron([[True, False], [True, True]], np.ones((32, 32), bool))
    np.testing.assert_array_equal(gaps(cli, f"s.tif {tiling}"), expected)


@TILINGS
@pytest.mark.parametrize(("kind", "dtype"), [("Float32", "f4"), ("Int16", "i2")])
def test_a_vrt_keeps_each_band_s_type_nodata_and_name(kind, dtype, tiling, cli):
    save("red.tif", np.where(HOLE, 0, GREY), nodata=0)
    save("height.tif", np.where(TRUTH == 1, -9999, TRUTH * -300).astype(dtype), nodata=-9999)
    bands = "".join(
        f'<VRTRasterBand dataType="{kind}" band="{number}">'
        f"<Description>{name} &amp; co</Description>"
        f"<NoDataValue>{nodata}</NoDataValue><SimpleSource><SourceFilename>{name}.tif"
        "</SourceFilename><SourceBand>1</SourceBand></SimpleSource></VRTRasterBand>"
        for number, kind, name, nodata in ((1, "Byte", "red", 0), (2, kind, "height", -9999))
    )
    place = "<GeoTransform>5e5,30,0,4e6,0,-30</GeoTransform>"
    Path("s.vrt").write_text(
        f'<VRTDataset rasterXSize="96" rasterYSize="64">{place}{bands}</VRTDataset>'
    )
    expected = HOLE | (TRUTH == 1)
    np.testing.assert_array_equal(gaps(cli, f"s.vrt -o out.tif {tiling}"), expected)
    with rasterio.open("out.tif") as file:
        assert (file.dtypes[0], file.descriptions) == (np.dtype(dtype), ("red & co", "height & co"))
        np.testing.assert_array_equal(file.read(2)[~expected], TRUTH[~expected] * -300)
        np.testing.assert_array_equal(~file.read_masks().all(axis=0), expected)
