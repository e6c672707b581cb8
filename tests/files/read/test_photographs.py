"""Profiles, phone formats, and files that only seem damaged or only seem whole."""

import io
import struct
import sys
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from geotiffs import read_image
from PIL import Image
from scenes import GREY, HOLE, RGB, TRUTH, photograph, same_partition

from msseg.features.profiles import to_srgb
from msseg.features.space import Space
from msseg.files.reading import Reading

ADOBE = imagecodecs.cms_profile("adobergb")
PRO_PHOTO = imagecodecs.cms_profile(
    "rgb",
    whitepoint=[0.3457, 0.3585, 1],
    primaries=[0.7347, 0.2653, 1, 0.1596, 0.8404, 1, 0.0366, 0.0001, 1],
    gamma=1.8,
)
VIVID = np.uint8([[0] * 3, [255, 0, 0], [235, 45, 40], [0, 255, 0], [110, 250, 70], [9, 9, 255]])


def encoded(pixels, form, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, form, **options)
    return file.getvalue()


def luv(profile):
    return Space("luv", np.zeros(3), np.full(3, 255.0), profile=profile)


@pytest.mark.parametrize("profile", [ADOBE, PRO_PHOTO], ids=["Adobe RGB", "ProPhoto"])
def test_features_are_the_colours_that_a_profile_means(profile):
    colours = np.random.default_rng(0).uniform(90, 150, (1, 500, 3)).astype(np.float32)
    plain = to_srgb(colours / 255, profile) * 255
    is_inside = plain.min(axis=2) > 0
    features = luv(profile).to_features(colours)[:, is_inside]
    np.testing.assert_allclose(features, luv(None).to_features(plain)[:, is_inside], atol=0.15)
    every = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    np.testing.assert_array_equal(
        luv(profile).to_pixels(luv(profile).to_features(every), every), every
    )


@pytest.mark.parametrize("source", ["PNG", "TIFF"])
@pytest.mark.parametrize("name", ["out.png", "out.tif", "out.webp"])
def test_a_wide_gamut_and_its_profile_are_kept(source, name, cli):
    Path("wide").write_bytes(encoded(VIVID[TRUTH], source, icc_profile=ADOBE))
    cli(f"filter wide -o {name} --hr 3")
    with Image.open(name) as result:
        assert result.info["icc_profile"] == ADOBE
        np.testing.assert_array_equal(result, VIVID[TRUTH])


def test_a_format_without_profiles_gets_srgb_or_nothing(cli, refused):
    Path("wide.png").write_bytes(encoded(RGB, "PNG", icc_profile=ADOBE))
    refused("filter wide.png -o out.bmp", "colour profile")
    cli("segment wide.png -o out.bmp")
    with Image.open("out.bmp") as result:
        np.testing.assert_array_equal(result, to_srgb(RGB, ADOBE))


def test_a_pgm_holds_only_grey(cli, refused):
    refused("filter in.png -o out.pgm", "only grey")
    refused("sweep in.png --hs 4 --hr 8 -o out.pgm", "only grey")
    Image.fromarray(GREY).save("grey.png")
    refused("segment grey.png --overlay out.pgm", "only grey")
    cli("filter grey.png -o out.pgm")
    assert Path("out.pgm").read_bytes().startswith(b"P5")


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("share", [0.6, 0.98])
def test_a_jpeg_whose_data_end_early_is_refused(share, options, refused):
    data = encoded(photograph(), "JPEG", **options)
    Path("cut.jpg").write_bytes(data[: int(share * len(data))] + b"\xff\xd9")
    refused("filter cut.jpg -o out.png", "cut short")


def chunk(name, content):
    crc = zlib.crc32(name + content)
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", crc)


@pytest.mark.parametrize("missing", [3 * 96 + 1, 20 * (3 * 96 + 1), 100])
def test_a_png_whose_data_end_early_is_refused(missing, refused):
    rows = np.pad(RGB.reshape(64, -1), ((0, 0), (1, 0))).tobytes()
    header = Path("in.png").read_bytes()[:33]
    data = header + chunk(b"IDAT", zlib.compress(rows[:-missing])) + chunk(b"IEND", b"")
    Path("cut.png").write_bytes(data)
    refused("filter cut.png -o out.png", "cut short")


def with_exif(content):
    data = encoded(RGB, "JPEG", quality=100, subsampling=0)
    return (
        data[:2]
        + b"\xff\xe1"
        + struct.pack(">H", len(content) + 8)
        + b"Exif\0\0"
        + content
        + data[2:]
    )


def old_style_jpeg():
    """A TIFF that points at a whole JPEG stream, as old scanners wrote it."""
    stream, start = encoded(RGB, "JPEG", quality=100, subsampling=0), 8 + 2 + 12 * 12 + 4
    tags = {256: 96, 257: 64, 258: 8, 259: 6, 262: 6, 273: start, 277: 3, 278: 64}
    tags |= {279: len(stream), 512: 1, 513: start, 514: len(stream)}
    entries = b"".join(struct.pack("<HHII", code, 4, 1, value) for code, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + stream


SOUND = {
    "old-style JPEG in TIFF": old_style_jpeg(),
    "a large profile": encoded(
        RGB, "PNG", icc_profile=imagecodecs.cms_profile("srgb") + bytes(2**22)
    ),
    "EXIF of junk": with_exif(b"not a TIFF header"),
    "EXIF cut short": with_exif(b"II*\0\x08\0\0\0\x09\0\x12\x01"),
    "EXIF of three bytes": with_exif(b"II*"),
    "bytes after a JPEG": encoded(RGB, "JPEG", quality=100, subsampling=0) + b"a film",
    "bytes before a JPEG's end": encoded(RGB, "JPEG", quality=100, subsampling=0)[:-2]
    + b"padding padding\xff\xd9",
}


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize("name", SOUND)
def test_an_odd_but_sound_file_is_read(name, tmp_path):
    (tmp_path / "odd").write_bytes(SOUND[name])
    pixels = read_image(str(tmp_path / "odd"), Reading()).scene().pixels
    np.testing.assert_allclose(pixels * 1.0, RGB, atol=3)


def test_a_png_that_ends_in_black_is_whole(cli):
    Image.fromarray(np.uint8(TRUTH < 3)).save("dark.png")
    assert "2 regions" in cli("segment dark.png --labels l.png").err


@pytest.mark.parametrize(
    ("start", "name"),
    [(b"CDF\1", "netCDF"), (b"\x89HDF\r\n\x1a\n", "HDF5"), (b"\x0e\3\x13\1", "HDF4")],
)
@pytest.mark.parametrize("command", ["filter", "cluster"])
def test_a_container_of_arrays_is_named(start, name, command, refused):
    Path("data.nc").write_bytes(start + bytes(500))
    refused(f"{command} data.nc -o out.npy", name)
    refused(f"{command} data.nc -o out.npy", "gdal_translate")


def save_heic(name, pixels, **options):
    Path(name).parent.mkdir(exist_ok=True)
    mode = "RGBA"[: pixels.shape[2]] + ";16" * (pixels.itemsize == 2)
    image = pillow_heif.from_bytes(mode, pixels.shape[1::-1], pixels.tobytes())
    image.save(name, quality=-1, chroma=444, **options)


def test_heic_keeps_its_depth_alpha_and_profile(cli):
    save_heic("phone/deep.HEIC", RGB * np.uint16(257), icc_profile=ADOBE)
    save_heic("phone/clear.heic", np.dstack([RGB, np.uint8(255 * ~HOLE)]))
    cli("segment phone -o {stem}.tif --labels {stem}.npy")
    assert same_partition(np.load("deep.npy"), TRUTH)
    np.testing.assert_array_equal(np.load("clear.npy") == 0, HOLE)
    with tifffile.TiffFile("deep.tif") as result:
        assert result.pages.first.iccprofile == ADOBE
        np.testing.assert_allclose(result.asarray() / 257, RGB, atol=1.5)


def test_heic_is_turned_upright(cli):
    exif = Image.Exif()
    exif[0x0112] = 6
    save_heic("turned.heic", np.rot90(RGB).copy(), exif=exif.tobytes())
    cli("segment turned.heic --labels l.npy")
    assert same_partition(np.load("l.npy"), TRUTH)


def test_heic_names_its_extra(refused, monkeypatch):
    save_heic("phone/a.heic", RGB)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    refused("filter phone -o {stem}.png", 'pip install ".[heic]"')
