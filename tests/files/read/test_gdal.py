"""The formats that only GDAL reads, files that are no images, and pipes."""

import io
import json
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.features
import rasterio.shutil
import tifffile
from geotiffs import OUTPUTS, TRANSFORM, assert_tiles_change_nothing, save
from PIL import Image
from rasterio.control import GroundControlPoint
from scenes import HOLE, RGB, TRUTH

import msseg
from msseg.files.previews import with_view
from msseg.files.read.gdal import files_of
from msseg.files.read.images import open_image
from msseg.files.reading import Reading
from msseg.files.safety.protection import parts_of
from msseg.files.safety.related import list_folder


@pytest.mark.parametrize("through_vrt", [False, True])
@pytest.mark.parametrize(("name", "driver"), [("s.dat", "ENVI"), ("s.img", "HFA")])
def test_other_formats_of_gdal(name, driver, through_vrt, cli):
    save(name, RGB, driver=driver)
    rasterio.shutil.copy(name, "s.vrt", driver="VRT")
    assert_tiles_change_nothing(cli, "", "--tile 32", "s.vrt" if through_vrt else name)
    with rasterio.open("whole/l.tif") as file:
        assert (file.crs.to_epsg(), file.transform) == (32633, TRANSFORM)
        np.testing.assert_array_equal(file.read(1), TRUTH)


@pytest.mark.parametrize("first", b"<{[")
def test_raw_data_may_begin_like_text(first, cli):
    pixels = np.full((64, 96, 1), first, np.uint8)
    save("s.dat", pixels, driver="ENVI")
    rasterio.shutil.copy("s.dat", "s.vrt", driver="VRT")
    np.testing.assert_array_equal(msseg.read_image("s.vrt", mask="s.dat").pixels.ravel(), first)


def test_the_files_of_an_input(cli):
    save("s.dat", RGB, driver="ENVI")
    rasterio.shutil.copy("s.dat", "inner.vrt", driver="VRT")
    Path("outer.vrt").write_text(Path("inner.vrt").read_text().replace("s.dat", "inner.vrt"))
    assert {"inner.vrt", "s.dat", "s.hdr"} <= {path.name for path in files_of(Path("outer.vrt"))}
    assert parts_of("in.png") == parts_of("absent") == []
    assert Path("s.dat") in list_folder(".", recursive=False)[0]


def test_envi_files_that_will_not_do(refused):
    save("s.dat", RGB, driver="ENVI")
    save("radar.dat", np.complex64(RGB), driver="ENVI")
    rasterio.shutil.copy("s.dat", "s.vrt", driver="VRT")
    Path("s.dat").write_bytes(Path("s.dat").read_bytes()[:-9])
    refused("filter s.dat -o x.tif", "cut short")
    refused("filter s.vrt -o x.tif", "cut short")
    refused("filter s.hdr -o x.tif", "name the file of data")
    refused("filter radar.dat -o x.tif", "complex values")


def test_a_service_is_no_input(refused):
    save("s.tif", RGB)
    rasterio.shutil.copy("s.tif", "s.vrt", driver="VRT")
    Path("s.tif").write_text("<GDAL_WMS></GDAL_WMS>")
    refused("filter s.tif -o x.tif", "not an image in a known format")
    refused("filter s.vrt -o x.tif", "held elsewhere")


def test_a_file_of_several_rasters(refused):
    for table in "ab":
        save("two.gpkg", RGB, driver="GPKG", raster_table=table, append_subdataset="YES")
    refused("filter two.gpkg -o x.tif", "holds 2 arrays")


@pytest.mark.parametrize("command", ["filter", "cluster"])
@pytest.mark.parametrize(
    ("start", "words"),
    [(b"\0\0\0\x20ftypisom", "video"), (b"RIFF\0\1\0\0AVI ", "video"), (b"ZISRAWFILE", "CZI")],
)
def test_a_sound_file_of_another_kind_is_named(start, words, command, refused):
    Path("file").write_bytes(start + bytes(500))
    refused(f"{command} file -o x.png", words)


def encoded(form, pixels=RGB, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, form, **options)
    return file.getvalue()


def piped(data, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    return open_image("-", Reading())


@pytest.mark.parametrize("form", ["PNG", "JPEG", "PPM", "BMP", "GIF", "WEBP", "TIFF", "AVIF"])
def test_a_pipe_holds_one_image(form, monkeypatch):
    assert piped(encoded(form), monkeypatch).size == TRUTH.shape
    with pytest.raises(msseg.MssegError, match="several images"):
        piped(3 * encoded(form), monkeypatch)


def test_thumbnails_in_a_pipe_are_no_images(monkeypatch):
    preview = Image.fromarray(RGB[::2, ::2])
    photo = encoded("MPO", save_all=True, append_images=[preview], comment=encoded("JPEG", RGB[:9]))
    assert piped(photo, monkeypatch).size == TRUTH.shape


def test_the_axes_of_an_animation(cli, refused):
    frames = [Image.fromarray(RGB[..., band]) for band in range(3)]
    frames[0].save("a.png", save_all=True, append_images=frames[1:])
    for axes in "tyx", "zyx", "cyx":
        report = json.loads(cli(f"filter a.png --axes {axes} -o {axes}.tif --json").out)
        assert set(report["axes"]) | {"c"} == set(axes) | {"c"}
        assert tifffile.imread(f"{axes}.tif").shape == (3, *TRUTH.shape)
    refused("filter a.png --axes xyz -o x.tif", "give tyx or zyx")


@pytest.mark.parametrize(("last", "shown"), [("B8A", (3, 2, 1)), ("B5", None)])
def test_short_band_names_are_those_of_sentinel_2_only_beside_8a(last, shown, cli):
    save("s.tif", np.ones((4, 4, 5), np.uint16))
    with rasterio.open("s.tif", "r+") as file:
        file.descriptions = "B1", "B2", "B3", "B4", last
    assert with_view(open_image("s.tif", Reading())).metadata.view.bands == shown


@pytest.mark.parametrize("tiling", ["", "--tile 40"])
def test_gdal_reads_back_the_georeferencing(cli, tiling):
    save("scene.tif", np.where(HOLE, -9999, TRUTH * 100).astype(np.int16), nodata=-9999)
    cli(f"segment scene.tif {OUTPUTS.format('out')} --boundaries out/b.tif {tiling}")
    cli(f"filter scene.tif -o out/f.tif {tiling}")
    for name, nodata in {"l": 0, "p": -9999, "f": -9999, "o": None, "b": None}.items():
        with rasterio.open(f"out/{name}.tif") as file:
            assert (file.crs.to_epsg(), file.transform, file.nodata) == (32633, TRANSFORM, nodata)
            assert file.compression
            assert file.block_shapes[0] == (256, 256)
            assert name == "b" or np.array_equal(file.dataset_mask() == 0, HOLE)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("s.vrt", {"driver": "VRT"}),
        ("s.jp2", {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100}),
    ],
)
def test_formats_that_need_gdal(name, options, cli):
    save("scene.tif", RGB)
    rasterio.shutil.copy("scene.tif", name, **options)
    assert_tiles_change_nothing(cli, "", "--tile 32", name)
    with rasterio.open("whole/l.tif") as file:
        assert (file.crs.to_epsg(), file.transform) == (32633, TRANSFORM)
        np.testing.assert_array_equal(file.read(1), TRUTH)


def test_a_vrt_names_local_files_only(refused):
    save("scene.tif", RGB)
    rasterio.shutil.copy("scene.tif", "s.vrt", driver="VRT")
    Path("s.vrt").write_text(Path("s.vrt").read_text().replace("scene.tif", "/vsizip/a.zip/b.tif"))
    refused("filter s.vrt -o x.tif", "not a local file")


def test_a_part_of_a_vrt_is_an_input(refused):
    save("scene.tif", RGB)
    rasterio.shutil.copy("scene.tif", "s.vrt", driver="VRT")
    refused("filter s.vrt -f -o scene.tif", "never overwritten", 2)


def test_lerc_keeps_its_gaps(cli):
    save("scene.tif", np.float32(np.where(HOLE, np.nan, TRUTH * 99)), compress="lerc")
    cli("segment scene.tif --labels l.npy")
    np.testing.assert_array_equal(np.load("l.npy") == 0, HOLE)


@pytest.mark.parametrize(("option", "gap"), [("", 4), ("--nodata 2", 2)])
def test_a_palette_added_later_and_its_nodata(option, gap, cli):
    save("scene.tif", np.uint8(TRUTH), nodata=4)
    with rasterio.open("scene.tif", "r+") as file:
        file.write_colormap(1, {n: tuple(RGB[n == TRUTH][0]) for n in range(1, 6)})
    cli(f"filter scene.tif -o out.png {option}")
    result = iio.imread("out.png")
    np.testing.assert_array_equal(result[..., :3][gap != TRUTH], RGB[gap != TRUTH])
    np.testing.assert_array_equal(result[..., 3] == 0, gap == TRUTH)


@pytest.mark.parametrize("name", ["scene.tif", "scene.vrt"])
def test_control_points_and_band_scales_are_kept(name, cli):
    points = [
        GroundControlPoint(r, c, 5e5 + 30 * c, 4e6 - 30 * r) for r, c in ((0, 0), (64, 0), (0, 96))
    ]
    save("scene.tif", RGB, transform=None, gcps=points)
    with rasterio.open("scene.tif", "r+") as file:
        file.scales = 0.5, 2, 4
    rasterio.shutil.copy("scene.tif", "scene.vrt", driver="VRT")
    cli(f"segment {name} --bands 3,1 -o out.tif --polygons out.gpkg")
    with rasterio.open("out.tif") as file:
        assert (file.scales, len(file.gcps[0])) == ((4, 0.5), 3)
    assert pyogrio.read_info("out.gpkg")["total_bounds"] == pytest.approx(
        (5e5, 4e6 - 1920, 5e5 + 2880, 4e6)
    )
