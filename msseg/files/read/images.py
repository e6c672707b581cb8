"""Open an image file by its content, whatever its name."""

import contextlib
import io
import itertools
import logging
import math
import re
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import numpy as np

from msseg.errors import InputError, dimensions
from msseg.files.formats import is_store
from msseg.files.magic import (
    GZIP_MAGIC,
    HEIC_MAGIC,
    IMAGE_MAGIC,
    JPEG_2000_MAGIC,
    NPY_MAGIC,
    TIFF_MAGIC,
    decoding,
    has_own_reader,
    is_nifti,
    is_vrt,
    other_kind,
)
from msseg.files.reading import Reading, read_npy
from msseg.files.safety.related import existing, world_files
from msseg.image.axes import leading_axes
from msseg.image.scene import MAX_PIXELS, require_size
from msseg.image.source import Held, Metadata, Picture, Source

MOST_FALSE_HEADERS = 100  # in a pipe; trying one costs a copy of the data


def open_file(name: str) -> BinaryIO:
    """A seekable file. The name `-` is standard input."""
    if name == "-":
        return io.BytesIO(sys.stdin.buffer.read())
    path = Path(name)
    return io.BytesIO(path.read_bytes()) if path.is_fifo() else path.open("rb")


def open_image(name: str, reading: Reading, opened: BinaryIO | None = None) -> Source:
    """With all its bands."""
    if is_store(name):
        from msseg.files.ome_zarr import read_zarr

        path = None
        with decoding():
            source = read_zarr(Path(name), reading)
    else:
        with decoding(), opened or open_file(name) as file:
            piped = file.getvalue() if isinstance(file, io.BytesIO) else None
            path = Path(name) if piped is None else None
            source = _decode(file, path, reading)
        if piped:
            _require_one_image(piped, source, reading)
    if reading.axes and leading_axes(reading.axes) and len(source.size) == 2 and not reading.page:
        raise InputError(f"the file holds no stack with the axes {reading.axes}")
    if path and (beside := mask_beside(path)):
        source = _with_validity(source, str(beside), reading)
    return source


def _with_validity(source: Source, name: str, reading: Reading) -> Source:
    """GDAL's mask in a file of its own, with one band for all or one for each."""
    # It is small beside its image, and is held as that is: whole, or read by windows.
    is_held = isinstance(source.window, Held)

    def admit(shape: tuple[int, ...], dtype: np.dtype, has_windows: bool, *_: int) -> bool:
        return has_windows and not is_held

    try:
        mask = open_image(name, Reading(values_only=True, threads=reading.threads, admit=admit))
    except InputError as error:
        raise InputError(f"the mask {name}: {error}") from error
    if mask.size != source.size[-2:]:
        sizes = dimensions(mask.size), dimensions(source.size[-2:])
        raise InputError(f"the mask {name} is {sizes[0]} pixels, but the image is {sizes[1]}")

    def window(*box: slice) -> Picture:
        picture = source.window(*box)
        valid = mask.window(*box[-2:]).samples.all(axis=-1)
        valid = np.broadcast_to(valid, picture.pixels.shape[:-1])
        return replace(picture, mask=valid if picture.mask is None else valid & picture.mask)

    return replace(source, window=window)


def _decode(file: BinaryIO, path: Path | None, reading: Reading) -> Source:
    start = file.read(256)
    file.seek(0)
    if not start:
        raise InputError("the file is empty")
    if not has_own_reader(file):
        return _decode_with_gdal(start, path, reading)
    if path:
        reading = replace(reading, sidecar=metadata_beside(path, start))
    if HEIC_MAGIC.match(start):
        from msseg.files.read.pillow import read_heic

        return read_heic(file, reading)
    if start.startswith(TIFF_MAGIC):
        from msseg.files.read.tiff import read_tiff

        return read_tiff(file, path, reading)
    if start.startswith(NPY_MAGIC):
        return read_npy(file, path, reading)
    if is_nifti(file):
        if path is None:
            raise InputError("NIfTI cannot be read from a pipe: name the file")
        from msseg.files.nifti import read_nifti

        return read_nifti(path, start.startswith(GZIP_MAGIC), reading)

    from PIL import UnidentifiedImageError

    from msseg.files.read.pillow import read_pillow

    try:
        return read_pillow(file, reading)
    except UnidentifiedImageError:
        raise InputError("the file's header is damaged or cut short") from None


def _decode_with_gdal(start: bytes, path: Path | None, reading: Reading) -> Source:
    from msseg.files.read.gdal import driver_of, read_gdal

    if path and (driver := driver_of(path)):
        return read_gdal(path, driver, reading)
    if start.startswith(JPEG_2000_MAGIC) or is_vrt(start):
        raise InputError("JPEG 2000 and VRT cannot be read from a pipe: name the file")
    message = "not an image in a known format"
    if not path:
        message += ", or in one that cannot be read from a pipe"
    elif not find_spec("rasterio"):
        message += ': for the formats of GDAL, run pip install ".[geo]" in a clone of msseg'
    raise InputError(other_kind(start) or message)


def _require_one_image(data: bytes, first: Source, reading: Reading) -> None:
    """A pipe may hold several files, one after another, and a decoder stops after the first.

    A second file begins where the data before and after are each a whole image. That is not so
    for a thumbnail, or for pixels that look like a header by chance.
    """

    def admit(shape: tuple[int, ...], *_: object) -> bool:
        require_size(shape, MAX_PIXELS)
        return False

    def pixels_in(part: bytes) -> int:
        with contextlib.suppress(InputError), decoding():
            return math.prod(_decode(io.BytesIO(part), None, replace(reading, admit=admit)).size)
        return 0

    header = IMAGE_MAGIC
    if not header.match(data):
        header = re.compile(re.escape(data[: 4 if data.startswith(TIFF_MAGIC) else 8]))
    for found in itertools.islice(header.finditer(data, 1), MOST_FALSE_HEADERS):
        before, after = data[: found.start()], data[found.start() :]
        # A phone appends smaller previews and depth maps to a JPEG, and lists them under MPF.
        least = math.prod(first.size) if b"MPF\0" in before else 1
        if pixels_in(after) >= least and pixels_in(before):
            raise InputError("the pipe holds several images: save them as files, and name those")


# JOINED The files beside an image that a GIS reads with it: world files, .aux.xml and .msk.


DRIVERS = {
    b"II": "GTiff",
    b"MM": "GTiff",
    b"\x89PNG": "PNG",
    b"\xff\xd8": "JPEG",
    b"GIF8": "GIF",
    b"BM": "BMP",
    b"P": "PNM",
    b"RIFF": "WEBP",
}


def mask_beside(path: Path) -> Path | None:
    return next(iter(existing(str(path), [".msk"])), None)


def metadata_beside(path: Path, start: bytes) -> Metadata | None:
    """What GDAL finds with the sidecars, if there are any. `start` is the image's first bytes."""
    driver = next((name for magic, name in DRIVERS.items() if start.startswith(magic)), None)
    notes = existing(str(path), [".aux.xml"])
    found = world_files(path) + notes
    if not (driver and found):
        return None
    if not find_spec("rasterio"):
        logging.getLogger("msseg").warning(
            "%s is not read, so its georeferencing or nodata is missed: "
            'run pip install ".[geo]" in a clone of msseg',
            found[0],
        )
        return None
    from msseg.files.read.gdal import describe

    metadata = describe(path, driver)
    # GDAL also reports a PNG's transparent colour as nodata, which we read as transparency.
    has_nodata = any(b"<NoDataValue" in note.read_bytes() for note in notes)
    return metadata if has_nodata else replace(metadata, nodata=None)
