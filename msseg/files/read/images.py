"""Open an image file by its content, whatever its name, with the sidecars that a GIS would read."""

import contextlib
import io
import itertools
import logging
import math
import re
import sys
from collections.abc import Iterator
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
from msseg.files.reading import Probe, Reading, probe_npy
from msseg.files.safety.related import existing, world_files
from msseg.image.axes import leading_axes
from msseg.image.source import Held, Metadata, Picture, Source

MOST_FALSE_HEADERS = 100  # in a pipe; trying one costs a copy of the data
# GDAL's names for our own formats, by their first bytes. It reads their sidecars for us.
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


def open_file(name: str) -> BinaryIO:
    """A seekable file. The name `-` is standard input."""
    if name == "-":
        return io.BytesIO(sys.stdin.buffer.read())
    path = Path(name)
    return io.BytesIO(path.read_bytes()) if path.is_fifo() else path.open("rb")


def open_image(name: str, reading: Reading, by_windows: bool = False) -> Source:
    """Both steps at once, for a file that needs no memory set aside."""
    with probe_image(name, reading) as probe:
        return probe.read(by_windows or probe.header.frames > 1)


@contextlib.contextmanager
def probe_image(name: str, reading: Reading, opened: BinaryIO | None = None) -> Iterator[Probe]:
    """The image, with all its bands, can be read until the block ends."""
    path: Path | None = None
    piped: bytes | None = None

    def finished(source: Source) -> Source:
        if piped:
            _require_one_image(piped, source, reading)
        if leading_axes(reading.axes or "") and len(source.size) == 2 and not reading.page:
            raise InputError(f"the file holds no stack with the axes {reading.axes}")
        if path and (masks := existing(str(path), [".msk"])):
            return _with_validity(source, str(masks[0]), reading)
        return source

    with contextlib.ExitStack() as files:
        with decoding():
            if is_store(name):
                from msseg.files.ome_zarr import probe_zarr

                probe = probe_zarr(Path(name), reading)
            else:
                file = files.enter_context(opened or open_file(name))
                piped = file.getvalue() if isinstance(file, io.BytesIO) else None
                path = Path(name) if piped is None else None
                probe = _probe_file(file, path, reading, files)
        yield probe.then(finished)


def _probe_file(
    file: BinaryIO, path: Path | None, reading: Reading, files: contextlib.ExitStack
) -> Probe:
    """A reader leaves what it opens in `files`, to be closed once the image has been read."""
    start = file.read(256)
    file.seek(0)
    if not start:
        raise InputError("the file is empty")
    is_ours = has_own_reader(file)
    if path and is_ours:
        reading = replace(reading, sidecar=_metadata_beside(path, start))
    if start.startswith(TIFF_MAGIC):
        from msseg.files.read.tiff import probe_tiff

        return probe_tiff(file, path, reading, files)
    reading.series_index(1)  # No other format holds several.
    if not is_ours:
        return _probe_with_gdal(start, path, reading)
    if HEIC_MAGIC.match(start):
        from msseg.files.read.pillow import probe_heic

        return probe_heic(file, reading)
    if start.startswith(NPY_MAGIC):
        return probe_npy(file, path, reading)
    if is_nifti(file):
        if path is None:
            raise InputError("NIfTI cannot be read from a pipe: name the file")
        from msseg.files.nifti import probe_nifti

        return probe_nifti(path, start.startswith(GZIP_MAGIC), reading)

    from PIL import UnidentifiedImageError

    from msseg.files.read.pillow import probe_pillow

    try:
        return probe_pillow(file, reading, files)
    except UnidentifiedImageError:
        raise InputError("the file's header is damaged or cut short") from None


def _probe_with_gdal(start: bytes, path: Path | None, reading: Reading) -> Probe:
    from msseg.files.read.gdal import driver_of, probe_gdal

    if path and (driver := driver_of(path)):
        return probe_gdal(path, driver, reading)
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

    def pixels_in(part: bytes) -> int:
        with contextlib.suppress(InputError), decoding(), contextlib.ExitStack() as files:
            return math.prod(_probe_file(io.BytesIO(part), None, reading, files).read().size)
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


def _with_validity(source: Source, name: str, reading: Reading) -> Source:
    """GDAL's mask in a file of its own, with one band for all or one for each."""
    # It is small beside its image, and is held as that is: whole, or read by windows.
    is_held = isinstance(source.window, Held)
    try:
        mask = open_image(name, Reading(values_only=True, threads=reading.threads), not is_held)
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


def _metadata_beside(path: Path, start: bytes) -> Metadata | None:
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
