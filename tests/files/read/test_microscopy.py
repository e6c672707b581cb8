"""ImageJ's and OME's TIFFs, and scanned slides."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from geotiffs import assert_tiles_change_nothing, read_image
from PIL import Image
from scenes import GREY, RGB, TRUTH, photograph, same_partition, texture

from msseg.files.read.images import open_image
from msseg.files.reading import Reading
from msseg.files.write import tiff as tiff_writing

RAMP = np.arange(256, dtype=np.uint8)
GREEN, RED = np.array([0 * RAMP, RAMP, 0 * RAMP]), np.array([RAMP, 0 * RAMP, 0 * RAMP])
CHANNELS = np.moveaxis(RGB, 2, 0) * np.uint16(9)
APERIO = "Aperio Image Library v12\r\n96x64|AppMag = 20|MPP = 0.2500"


@pytest.mark.parametrize(
    "look",
    [
        {"colormap": GREEN * np.uint16(256)},
        {"colormap": np.array([RAMP[::-1]] * 3) * np.uint16(256)},
        {"photometric": "miniswhite"},
    ],
)
def test_a_colour_table_changes_no_value(look, cli):
    description = tifffile.imagej_description(GREY.shape)
    tifffile.imwrite("cells.tif", GREY, description=description, metadata=None, **look)
    cli("filter cells.tif -o out.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), GREY, strict=True)


@pytest.mark.parametrize("tiling", ["", "--tile 40"])
def test_imagej_channels_stay_channels(tiling, cli):
    stack = np.array([0 * GREY + 90, GREY, GREY // 2])
    fields = {"axes": "CYX", "unit": "um", "Labels": ["a", "<b>&", "c"], "LUTs": [RED, GREEN, RED]}
    options = {"imagej": True, "resolution": (4, 2), "colormap": RED * np.uint16(256)}
    tifffile.imwrite("cells.tif", stack, metadata=fields, **options)
    cli(f"filter cells.tif -o out.tif --bands 2,1,3 {tiling}")
    with tifffile.TiffFile("out.tif") as result:
        assert result.series[0].axes == "CYX"
        assert result.pages.first.get_resolution("micrometer") == pytest.approx((4, 2))
        np.testing.assert_array_equal(result.asarray(), stack[[1, 0, 2]])
        assert (result.imagej_metadata["unit"], result.pages.first.predictor) == ("cm", 1)
        assert result.imagej_metadata["Labels"] == ["<b>&", "a", "c"]
        np.testing.assert_array_equal(result.imagej_metadata["LUTs"], [GREEN, RED, RED])


def ome_pixels(name):
    with tifffile.TiffFile(name) as file:
        return tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]


@pytest.mark.parametrize("name", ["out.ome.tif", "out.tif"])
def test_each_ome_series_keeps_its_own_size_and_names(name, cli):
    with tifffile.TiffWriter("two.ome.tif") as file:
        for size, unit, names in (0.325, "µm", "abc"), (650, "nm", ["DAPI", 'λ<"&', "Cy5"]):
            fields = {"axes": "CYX", "Channel": {"Name": list(names)}}
            fields |= {f"PhysicalSize{axis}": size for axis in "XY"}
            fields |= {f"PhysicalSize{axis}Unit": unit for axis in "XY"}
            file.write(CHANNELS, photometric="minisblack", metadata=fields)
    cli(f"segment two.ome.tif --page 2 -o {name} --labels labels.ome.tif")
    np.testing.assert_array_equal(tifffile.imread(name), CHANNELS)
    assert [channel["Name"] for channel in ome_pixels(name)["Channel"]] == ["DAPI", 'λ<"&', "Cy5"]
    for output in name, "labels.ome.tif":
        for axis in "XY":
            assert ome_pixels(output)[f"PhysicalSize{axis}"] == 650
            assert ome_pixels(output)[f"PhysicalSize{axis}Unit"] == "nm"


@pytest.mark.parametrize("pixels", [RGB, np.dstack([RGB, GREY]), np.dstack([GREY] * 5)])
def test_any_image_can_be_written_as_ome(pixels, cli):
    np.save("in.npy", pixels)
    cli("filter in.npy -o out.ome.tif")
    np.testing.assert_array_equal(read_image("out.ome.tif", Reading()).scene().pixels, pixels)


def test_a_tiff_has_strips_unless_it_is_too_large_for_imagej(cli, monkeypatch):
    cli("segment in.png --labels small.tif --tile 32")
    monkeypatch.setattr(tiff_writing, "IMAGEJ_PIXELS", 1000)
    cli("segment in.png --labels large.tif")
    for name, is_tiled in ("small.tif", False), ("large.tif", True):
        with tifffile.TiffFile(name) as file:
            assert file.pages.first.is_tiled == is_tiled
            np.testing.assert_array_equal(file.asarray(), TRUTH)


def save_slide(tiles=RGB, **options):
    with tifffile.TiffWriter("slide.svs") as file:
        plain = {"description": "Aperio Image Library v12", "metadata": None}
        file.write(tiles, tile=(32, 32), description=APERIO, metadata=None, **options)
        file.write(RGB[::8, ::8], **plain)
        file.write(RGB[::4, ::4], tile=(16, 16), **plain)
        file.write(RGB[:20, :20], subfiletype=1, **plain)


def test_a_slide_is_one_image_with_a_pixel_size(cli):
    save_slide(compression="zlib")
    assert_tiles_change_nothing(cli, "", "--tile 40", "slide.svs")
    with tifffile.TiffFile("tiled/l.tif") as file:
        assert file.pages.first.get_resolution("micrometer") == pytest.approx((4, 4))
        np.testing.assert_array_equal(file.asarray(), TRUTH)


@pytest.mark.parametrize("tiling", ["", "--tile 40"])
def test_a_slide_in_ycbcr_jpeg_2000_has_its_colours(tiling, cli):
    stored = np.asarray(Image.fromarray(RGB).convert("YCbCr"))
    tiles = (
        imagecodecs.jpeg2k_encode(stored[y : y + 32, x : x + 32], codecformat="j2k", mct=False)
        for y in (0, 32)
        for x in (0, 32, 64)
    )
    save_slide(tiles, shape=RGB.shape, dtype="u1", compression=33003, photometric="rgb")
    cli(f"filter slide.svs -o out.npy {tiling}")
    np.testing.assert_allclose(np.load("out.npy") * 1.0, RGB, atol=3)


@pytest.mark.parametrize("options", [{"ome": True, "subifds": 1}, {}])
def test_a_pyramid_is_one_image(options, cli):
    is_ome = options.get("ome", False)
    with tifffile.TiffWriter("pyramid.tif", ome=is_ome) as file:
        shared = {"tile": (16, 16), "metadata": {} if is_ome else None}
        file.write(RGB, subifds=options.get("subifds"), **shared)
        file.write(RGB[::2, ::2], **shared)
    cli("segment pyramid.tif --labels l.npy --tile 40")
    assert same_partition(np.load("l.npy"), TRUTH)


@pytest.mark.parametrize("seed", range(24))
def test_any_window_of_any_layout_is_that_of_the_whole(seed, tmp_path):
    random = np.random.default_rng(seed)
    pixels = texture(seed, (50, 70), [1, 2, 5][seed % 3]).astype(random.choice(["u1", "i2", "f4"]))
    layout = [{"tile": (16, 32)}, {"rowsperstrip": 7}, {}, {"compression": "lzw"}][seed % 4]
    is_planar = seed // 12 and pixels.shape[2] > 1
    tifffile.imwrite(
        tmp_path / "any.tif",
        np.moveaxis(pixels, 2, 0) if is_planar else pixels.squeeze(),
        photometric="minisblack",
        planarconfig=None if pixels.shape[2] == 1 else "separate" if is_planar else "contig",
        byteorder=str(random.choice(["<", ">"])),
        **layout,
    )
    source = open_image(str(tmp_path / "any.tif"), Reading(), by_windows=True)
    rows, columns = (
        slice(*sorted(random.choice(side + 1, 2, False).tolist())) for side in (50, 70)
    )
    np.testing.assert_array_equal(source.window(rows, columns).pixels, pixels[rows, columns])
    np.testing.assert_array_equal(source.scene().pixels, pixels)


def test_a_jpeg_tile_that_ends_early_is_refused(refused):
    data = bytes(imagecodecs.jpeg_encode(photograph()[:64, :64].copy()))
    tiles = iter([data[: len(data) * 3 // 4] + b"\xff\xd9"])
    tifffile.imwrite("cut.tif", tiles, shape=(64, 64, 3), dtype="u1", tile=(64, 64), compression=7)
    refused("filter cut.tif -o out.png", "cut short")
