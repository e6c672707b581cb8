"""Tell formats apart by their first bytes, and damaged files from whole ones.

A sound JPEG or PNG file may hold pixel data that end early. Decoders fill in the rest without a
word, so we look for that ourselves.
"""

import codecs
import contextlib
import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError, MssegError
from msseg.files.formats import GEOJSON, GEOPACKAGE, SHAPEFILE, TABLES, Format

# How Pillow, tifffile, imagecodecs, rasterio and numpy report bad data.
DAMAGE = (OSError, ValueError, RuntimeError, SyntaxError, EOFError)
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
GZIP_MAGIC = b"\x1f\x8b"
SHAPEFILE_MAGIC = b"\0\0\x27\x0a"
SQLITE_MAGIC = b"SQLite format 3\0"
NPY_MAGIC = b"\x93NUMPY"
# The everyday formats, each with enough of its header to be found amid other data.
IMAGE_MAGIC = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM.{13}\0\0\0|P[1-6fF]\s+[\d#]", re.DOTALL
)
AVIF_MAGIC = re.compile(rb"....ftyp.{0,44}avi[fs]", re.DOTALL)
HEIC_MAGIC = re.compile(rb"....ftyp(he[iv]|(mif1|msf1)(?!.{0,40}avi[fs]))", re.DOTALL)
JPEG_2000_MAGIC = (b"\0\0\0\x0cjP  ", b"\xffO\xffQ")
GEOJSON_MAGIC = re.compile(rb'\s*(\[\s*)?\{\s*["}]|\[\s*\]\s*$')

_CONTAINER = (
    "holds many arrays, and is not read: save one as a TIFF, with gdal_translate or Fiji, "
    "or pass its array to msseg in Python"
)
_NOT_READ = "which is not read: save it as TIFF or PNG"
# Sound files that are of no use to us, and what to say of each. The first that matches counts.
OTHER_KINDS = {
    rb"CDF[\x01\x02\x05]": f"netCDF {_CONTAINER}",
    rb"\x89HDF": f"HDF5 or netCDF-4 {_CONTAINER}",
    rb"\x0e\x03\x13\x01": f"HDF4 {_CONTAINER}",
    rb"ENVI\s": "this is the header of an ENVI scene: name the file of data beside it",
    rb"....ftypcrx|FUJIFILMCCD|IIRO|IIU\0": f"this is a camera's raw file, {_NOT_READ}",
    rb"....ftypM4A|RIFF....WAVE|ID3|fLaC": "this is a sound recording, and not an image",
    rb"....(ftyp|moov|mdat|wide)|RIFF....AVI |\x1aE\xdf\xa3|OggS|FLV\x01|\0\0\x01[\xb3\xba]": (
        "this is a video, which is not read: save its frames as images, with ffmpeg for example"
    ),
    rb"ZISRAWFILE|\xda\xce\xbe\x0a|p\0\0\0....\*": (
        "this is a microscope's own format (CZI, ND2 or LIF): save it as OME-TIFF, with Fiji"
    ),
    rb".{128}DICM": "this is DICOM, which is not read: save it as NIfTI or TIFF",
    rb"SQLite format 3": "this database or GeoPackage holds no raster; polygons may be a --mask",
    rb"%PDF": f"this is a PDF document, {_NOT_READ}",
    rb".*<svg": f"this is an SVG drawing, {_NOT_READ}",
    rb"8BPS": f"this is a Photoshop document, {_NOT_READ}",
    rb"\xff\x0a|\0\0\0\x0cJXL ": f"this is JPEG XL, {_NOT_READ}",
    rb"v/1\x01": f"this is OpenEXR, {_NOT_READ}",
    rb"PK\x03\x04|\x1f\x8b": "this is an archive: unpack it",
}
CUT_SHORT = "the file is cut short: some of its pixels are missing"
# libjpeg's words for lost data. Its other warnings are of harmless oddities.
JPEG_LOSSES = ("premature end", "bad huffman code", "instead of rst")


def has_own_reader(file: BinaryIO) -> bool:
    """Whether a file is an image or an array that is read without GDAL."""
    start = file.read(256)
    file.seek(0)
    is_picture = any(magic.match(start) for magic in (IMAGE_MAGIC, AVIF_MAGIC, HEIC_MAGIC))
    return is_picture or start.startswith((*TIFF_MAGIC, NPY_MAGIC)) or is_nifti(file)


def other_kind(start: bytes) -> str | None:
    """What to tell the user of a file that no reader takes."""
    found = (words for magic, words in OTHER_KINDS.items() if re.match(magic, start, re.DOTALL))
    return next(found, None)


def holds_points(file: BinaryIO) -> bool:
    """Whether a file is a table or a flat array, rather than an image."""
    start = file.read(256)
    if start.startswith(NPY_MAGIC):
        file.seek(8)
        shape = np.lib.format.read_array_header_1_0(file)[0]
        file.seek(0)
        return len(shape) <= 2
    file.seek(0)
    if has_own_reader(file) or start.startswith(JPEG_2000_MAGIC) or is_vrt(start):
        return False
    path = Path(str(getattr(file, "name", "")))
    if path.suffix.lower() not in TABLES and os.path.isfile(path):
        from msseg.files.read.gdal import driver_of

        if driver_of(path) not in (None, "XYZ"):  # GDAL's name for a table of points on a grid
            return False
    if start.startswith((b"PK\3\4", b"\xd0\xcf")):
        raise InputError("this is a workbook or an archive: save the table as CSV")
    is_text = start.isascii() and b"\0" not in start  # A column may be named ID3, say.
    return is_text or start.startswith(GZIP_MAGIC) or not other_kind(start)


def is_nifti(file: BinaryIO) -> bool:
    start = file.read(4096)
    file.seek(0)
    if start.startswith(GZIP_MAGIC):
        with contextlib.suppress(zlib.error):
            start = zlib.decompressobj(wbits=31).decompress(start, 348)
    return start[344:348] == b"n+1\0" or start[4:8] == b"n+2\0"


def is_vrt(start: bytes) -> bool:
    return start.lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith(b"<") and b"<VRTDataset" in start


def vector_format(name: str) -> Format | None:
    """The format of a file of polygons. A pipe stays unread."""
    if name == "-" or not os.path.isfile(name):
        return None
    try:
        with Path(name).open("rb") as file:
            start = file.read(256)
    except OSError:
        return None  # The reader of images will say why.
    if start.startswith(SQLITE_MAGIC) and start[68:70] == b"GP":
        return GEOPACKAGE
    if start.startswith(SHAPEFILE_MAGIC):
        return SHAPEFILE
    return GEOJSON if GEOJSON_MAGIC.match(start.removeprefix(codecs.BOM_UTF8)) else None


@contextlib.contextmanager
def decoding() -> Iterator[None]:
    """Turn a decoder's error into one line that passes its reason on."""
    try:
        yield
    except (MssegError, MemoryError):
        raise
    except NotImplementedError as error:
        raise InputError(f"this form of the file is not supported ({error})") from error
    except struct.error as error:  # Its reason speaks only of buffers.
        raise InputError("the file is damaged or cut short") from error
    except DAMAGE as error:
        if isinstance(error, OSError) and error.strerror and error.filename:
            raise InputError(error.strerror.lower()) from error
        reason = error.__cause__ or error
        raise InputError(f"the file is damaged or cut short ({reason})") from error
    except Exception as error:  # It may be the decoder's fault or ours, and not the file's.
        raise InputError(f"the file could not be decoded ({error!r})") from error


def is_unicode(path: Path) -> bool:
    return str(path).encode(errors="replace").decode() == str(path)


def decode_whole_jpeg(data: bytes, colours: str, **options: int) -> Array | None:
    """Refuses a file that has lost pixels. Gives None for a lesser flaw, which Pillow forgives."""
    import simplejpeg

    try:
        pixels: Array = simplejpeg.decode_jpeg(data, colours, strict=True, **options)
    except ValueError as error:
        if any(words in str(error).lower() for words in JPEG_LOSSES):
            raise InputError(CUT_SHORT) from error
        return None
    return pixels


def require_whole_jpeg(data: bytes) -> None:
    # The smallest grey version is the quickest, and still takes all the data.
    decode_whole_jpeg(data, "GRAY", min_height=1, min_width=1)


def require_whole_png(data: bytes) -> None:
    import imagecodecs

    try:
        imagecodecs.png_decode(data)
    except imagecodecs.PngError as error:
        if "not enough image data" in str(error).lower():
            raise InputError(CUT_SHORT) from error
