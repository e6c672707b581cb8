import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from geotiffs import read_image
from PIL import Image
from scenes import GREY, HOLE, RGB, TRUTH, same_partition, texture

from msseg.files.reading import Reading

DEEP = RGB.astype(np.uint16) * 200 + 7
ALPHA = np.where(HOLE, 0, 255).astype(np.uint8)
BANDS = np.dstack([DEEP, GREY])
CMYK = np.dstack([255 - RGB, 0 * GREY])
COLOURS = np.uint8([RGB[label == TRUTH][0] for label in range(1, 6)])
COLORMAP = np.pad(COLOURS.T.astype(np.uint16) * 257, ((0, 0), (0, 251)))
INDICES = np.uint8(TRUTH - 1)
GEOTAGS = [(33550, 12, 3, (30, 30, 0)), (33922, 12, 6, (0, 0, 0, 5e5, 4e6, 0))]
LINEAR = imagecodecs.cms_profile(
    "rgb",
    whitepoint=[0.3127, 0.329, 1],
    primaries=[0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1],
    gamma=1.0,
)
LIGHT = ((RGB / 255 + 0.055) / 1.055) ** 2.4


def pillow(pixels, form, mode=None, palette=False, **options):
    def save(path):
        image = (
            Image.fromarray(pixels)
            if mode is None
            else Image.frombytes(mode, (96, 64), pixels.tobytes())
        )
        if palette:
            image.putpalette(COLOURS.tobytes())
        image.save(path, form, **options)

    return save


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def raw(data):
    return lambda path: path.write_bytes(data)


# How to write each form, the pixels that it holds, and whether it has the hole.
FORMS = {
    "16-bit colour PNG": (raw(imagecodecs.png_encode(DEEP)), DEEP, False),
    "16-bit grey PNG": (pillow(np.uint16(GREY) * 200, "PNG"), np.uint16(GREY) * 200, False),
    "RGBA PNG": (pillow(np.dstack([RGB, ALPHA]), "PNG"), RGB, True),
    "grey and alpha PNG": (pillow(np.dstack([GREY, ALPHA]), "PNG"), GREY, True),
    "keyed PNG": (pillow(RGB, "PNG", transparency=(225, 225, 235)), RGB, True),
    "palette PNG": (pillow(INDICES, "PNG", palette=True, transparency=3), RGB, True),
    "1-bit PNG": (pillow(HOLE, "PNG"), 255 - ALPHA, False),
    "ICC PNG": (
        pillow(np.uint8(LIGHT * 255 + 0.5), "PNG", icc_profile=LINEAR),
        np.uint8(LIGHT * 255 + 0.5),
        False,
    ),
    "10-bit AVIF": (
        raw(imagecodecs.avif_encode(np.uint16(RGB) * 4, 100, bitspersample=10)),
        np.uint16(np.rint(RGB * (4 * 65535 / 1023))),
        False,
    ),
    "GIF": (pillow(INDICES, "GIF", palette=True), RGB, False),
    "BMP": (pillow(RGB, "BMP"), RGB, False),
    "WebP": (pillow(RGB, "WEBP", lossless=True), RGB, False),
    "CMYK JPEG": (pillow(CMYK, "JPEG", "CMYK", quality=100), RGB, False),
    "phone JPEG": (
        pillow(
            RGB,
            "MPO",
            save_all=True,
            append_images=[Image.new("RGB", (8, 8))],
            quality=100,
            subsampling=0,
        ),
        RGB,
        False,
    ),
    "16-bit PPM": (raw(b"P6 96 64 65535\n" + DEEP.astype(">u2").tobytes()), DEEP, False),
    "12-bit PGM": (raw(b"P5 96 64 4095\n" + GREY.astype(">u2").tobytes()), np.uint16(GREY), False),
    "big-endian TIFF": (tiff(DEEP, byteorder=">", compression="lzw"), DEEP, False),
    "planar TIFF": (
        tiff(np.moveaxis(BANDS, 2, 0), planarconfig="separate", photometric="minisblack"),
        BANDS,
        False,
    ),
    "ImageJ channels": (
        tiff(np.moveaxis(BANDS, 2, 0), imagej=True, metadata={"axes": "CYX"}),
        BANDS,
        False,
    ),
    "bands as pages": (tiff(np.dstack([DEEP, DEEP])), np.dstack([DEEP, DEEP]), False),
    "palette TIFF": (tiff(INDICES, colormap=COLORMAP), RGB, False),
    "inverted TIFF": (tiff(255 - GREY, photometric="miniswhite"), GREY, False),
    "inverted 1-bit TIFF": (tiff(HOLE, photometric="miniswhite"), ALPHA, False),
    "CMYK TIFF": (tiff(CMYK, photometric="separated"), RGB, False),
    "16-bit ICC TIFF": (
        tiff(np.uint16(LIGHT * 65535 + 0.5), iccprofile=LINEAR),
        np.uint16(LIGHT * 65535 + 0.5),
        False,
    ),
    "premultiplied TIFF": (
        tiff(np.dstack([RGB // 2, ALPHA // 255 * 128]), extrasamples=[1], photometric="rgb"),
        RGB,
        True,
    ),
    "nodata TIFF": (
        tiff(np.where(HOLE, -9999, np.int16(GREY)), extratags=[(42113, 2, 0, "-9999")]),
        np.int16(GREY),
        True,
    ),
    "NaN TIFF": (tiff(np.where(HOLE, np.nan, GREY)), GREY * 1.0, True),
    "infrared called alpha": (
        tiff(np.dstack([RGB, GREY]), extratags=GEOTAGS),
        np.dstack([RGB, GREY]),
        False,
    ),
    "a deep band called alpha": (tiff(BANDS, photometric="rgb"), BANDS, False),
    "OME without a scale": (tiff(GREY, ome=True, metadata={"PhysicalSizeX": 0.0}), GREY, False),
    "GeoTIFF with alpha": (tiff(np.dstack([RGB, ALPHA]), extratags=GEOTAGS), RGB, True),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_read_and_kept(name, cli):
    save, pixels, has_hole = FORMS[name]
    save(Path("form"))
    cli("segment form --labels labels.npy --overlay overlay.png -o painted.jpg")
    cli("filter form -o filtered.tif")
    valid, labels = ~(HOLE & has_hole), np.load("labels.npy")
    assert same_partition(labels, HOLE if "1-bit" in name else TRUTH)
    np.testing.assert_array_equal(labels > 0, valid)
    tolerance = 2 * any(word in name for word in ("JPEG", "premul"))
    for file in "form", "filtered.tif":
        scene = read_image(file, Reading()).scene()
        assert (scene.pixels.dtype, scene.valid_count) == (pixels.dtype, valid.sum())
        np.testing.assert_allclose(
            scene.pixels[valid] * 1.0, np.atleast_3d(pixels)[valid], atol=tolerance + 1e-4
        )


@pytest.mark.parametrize("form", ["PNG", "TIFF"])
@pytest.mark.parametrize(("orientation", "turn"), list(enumerate([0, 3, 1, 5, 2, 6, 4], 2)))
def test_orientation(form, orientation, turn, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).transpose(Image.Transpose(turn)).save(tmp_path / "turned", form, exif=exif)
    np.testing.assert_array_equal(
        read_image(str(tmp_path / "turned"), Reading()).scene().pixels, RGB
    )


@pytest.mark.parametrize("form", ["PNG", "GIF", "WEBP", "TIFF"])
def test_several_images_need_a_page(form, cli, refused):
    Image.fromarray(RGB).save(
        "two", form, save_all=True, append_images=[Image.fromarray(255 - RGB)], lossless=True
    )
    refused("sweep two -o out.png", "--page")
    refused("filter two -o out.npy --page 3", "no page 3")
    cli("filter two -o out.npy --page 2")
    np.testing.assert_array_equal(np.load("out.npy")[..., :3], 255 - RGB)


@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"ome": True}, {"imagej": True, "truncate": True}]
)
def test_a_page_of_a_stack_keeps_its_channels(options, tmp_path):
    stack = np.random.default_rng(0).integers(0, 999, (2, 3, 4, 20, 30), np.uint16)
    tifffile.imwrite(
        tmp_path / "stack.tif",
        stack,
        metadata={"axes": "TZCYX"},
        photometric="minisblack",
        **options,
    )
    pixels = read_image(str(tmp_path / "stack.tif"), Reading(page=5)).scene().pixels
    np.testing.assert_array_equal(pixels, np.moveaxis(stack[1, 1], 0, 2))


def test_plain_pages_keep_their_order_and_their_own_tags(tmp_path):
    with tifffile.TiffWriter(tmp_path / "pages.tif") as file:
        file.write(INDICES, colormap=COLORMAP[::-1], metadata=None)
        file.write(GREY[:40], metadata=None)
        file.write(INDICES, colormap=COLORMAP, metadata=None)
        file.write(GREY[:40], extratags=[(274, 3, 1, 3)], metadata=None)
    for page, pixels in enumerate([RGB[..., ::-1], GREY[:40], RGB, np.rot90(GREY[:40], 2)], 1):
        scene = read_image(str(tmp_path / "pages.tif"), Reading(page=page)).scene()
        np.testing.assert_array_equal(scene.pixels.squeeze(), pixels)


def test_bands_can_name_the_alpha(cli, refused):
    Image.fromarray(np.dstack([RGB, ALPHA])).save("rgba.png")
    cli("filter rgba.png -o out.npy --bands 4,1")
    np.testing.assert_array_equal(np.load("out.npy"), np.dstack([ALPHA, RGB[..., 0]]))
    assert "mean_3,std_3" in cli("segment rgba.png --table - --bands 3").out
    refused("filter rgba.png -o x.tif --bands 5", "no band 5")


def test_a_mask_file(cli, refused):
    Image.fromarray(~HOLE).save("mask.png")
    cli("segment in.png --mask mask.png --labels labels.npy")
    np.testing.assert_array_equal(np.load("labels.npy") == 0, HOLE)
    Image.fromarray(HOLE.T).save("mask.png")
    refused("filter in.png --mask mask.png -o x.png", "64 × 96")


@pytest.mark.parametrize("form", ["PNG", "JPEG", "TIFF", "WEBP", "GIF", "BMP", "PPM"])
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 0.9])
def test_partial_copies_are_refused(form, share, refused):
    Image.fromarray(np.uint8(texture(0, (60, 70), 3))).save("cut", form)
    data = Path("cut").read_bytes()
    Path("cut").write_bytes(data[: int(len(data) * share)])
    refused("filter cut -o out.png", "msseg: cut: ")


def test_a_huge_image_is_refused_from_its_header(refused):
    data = bytearray(Path("in.png").read_bytes())
    data[16:24] = struct.pack(">II", 90_000, 90_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("huge.png").write_bytes(data)
    refused("filter huge.png -o out.png", "over the limit")


@pytest.mark.parametrize("name", ["imageio:chelsea.png", "file:///in.png", "a.zip/in.png"])
def test_a_path_is_only_a_local_file(name, refused):
    refused(f"filter {name} -o out.png", "no such file")


def test_complex_values_are_named(refused):
    tifffile.imwrite("a.tif", np.ones((8, 8), np.complex64))
    refused("filter a.tif -o b.tif", "complex values")
