"""Tell formats apart by their first bytes, and damaged files from whole ones."""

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

from msseg.errors import InputError, MssegError
from msseg.files.formats import GEOJSON, GEOPACKAGE, SHAPEFILE, Format

# How Pillow, tifffile, imagecodecs, rasterio and numpy report bad data.
DAMAGE = (OSError, ValueError, RuntimeError, SyntaxError, EOFError)
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
GZIP_MAGIC = b"\x1f\x8b"
SHAPEFILE_MAGIC = b"\0\0\x27\x0a"
NPY_MAGIC = b"\x93NUMPY"
IMAGE_MAGIC = re.compile(
    rb"\x89PNG|\xff\xd8|GIF8|RIFF|BM....\0|P[1-6fF]\s+[\d#]|....ftyp", re.DOTALL
)
HEIC_MAGIC = re.compile(rb"....ftyp(he[iv]|(mif1|msf1)(?!.{0,40}avi[fs]))", re.DOTALL)
CONTAINERS = {b"CDF\1": "netCDF", b"CDF\2": "netCDF", b"CDF\5": "netCDF"}
CONTAINERS |= {b"\x89HDF": "HDF5 or netCDF-4", b"\x0e\x03\x13\x01": "HDF4"}
GDAL_DRIVERS = {
    b"\0\0\0\x0cjP  ": "JP2OpenJPEG",
    b"\xffO\xffQ": "JP2OpenJPEG",
    b"<VRTDataset": "VRT",
}


def holds_points(file: BinaryIO) -> bool:
    """Whether a file is a table or a flat array, rather than an image."""
    start = file.read(256)
    refuse_containers(start)
    is_image = bool(start.startswith(TIFF_MAGIC) or IMAGE_MAGIC.match(start) or gdal_driver(start))
    if start.startswith(NPY_MAGIC):
        file.seek(8)
        is_image = len(np.lib.format.read_array_header_1_0(file)[0]) > 2
    file.seek(0)
    if start.startswith((b"PK\3\4", b"\xd0\xcf")):
        raise InputError("this is a workbook or an archive: save the table as CSV")
    return not (is_image or is_nifti(file))


def is_nifti(file: BinaryIO) -> bool:
    start = file.read(4096)
    file.seek(0)
    if start.startswith(GZIP_MAGIC):
        with contextlib.suppress(zlib.error):
            start = zlib.decompressobj(wbits=31).decompress(start, 348)
    return start[344:348] == b"n+1\0" or start[4:8] == b"n+2\0"


def refuse_containers(start: bytes) -> None:
    if name := CONTAINERS.get(start[:4]):
        raise InputError(
            f"{name} holds many arrays, and is not read: save one as a TIFF, with gdal_translate "
            "or Fiji, or pass its array to msseg in Python"
        )


def gdal_driver(start: bytes) -> str | None:
    """The driver for a file that only GDAL reads."""
    if start.startswith(b"<?xml"):
        start = start.partition(b"?>")[2].lstrip()
    return next((name for magic, name in GDAL_DRIVERS.items() if start.startswith(magic)), None)


def vector_format(name: str) -> Format | None:
    """The format of a file of polygons. A pipe stays unread."""
    if name == "-" or not os.path.isfile(name):
        return None
    try:
        with Path(name).open("rb") as file:
            start = file.read(256)
    except OSError:
        return None  # The reader of images will say why.
    if start.startswith(b"SQLite format 3\0") and start[68:70] == b"GP":
        return GEOPACKAGE
    if start.startswith(SHAPEFILE_MAGIC):
        return SHAPEFILE
    return GEOJSON if start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{") else None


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
