"""Open an image file by its content, whatever its name."""

import io
import sys
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from msseg.axes import UnknownAxesError, leading_axes
from msseg.errors import InputError
from msseg.files.formats import is_store
from msseg.files.magic import (
    GZIP_MAGIC,
    HEIC_MAGIC,
    NPY_MAGIC,
    TIFF_MAGIC,
    decoding,
    gdal_driver,
    is_nifti,
    refuse_containers,
)
from msseg.files.read.arrays import read_npy
from msseg.files.read.sidecars import mask_beside, metadata_beside
from msseg.files.reading import Reading
from msseg.files.source import Held, Picture, Source
from msseg.files.stacks import plane_of
from msseg.wording import dimensions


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
            path = None if isinstance(file, io.BytesIO) else Path(name)
            source = _decode(file, path, reading)
    if reading.axes and leading_axes(reading.axes) and len(source.size) == 2 and not reading.page:
        raise InputError(f"the file holds no stack with the axes {reading.axes}")
    if path and (beside := mask_beside(path)):
        source = _with_validity(source, str(beside), reading)
    return source


def open_beside(source: Source, name: str, reading: Reading) -> Source:
    """An image that belongs to `source`, such as its mask. It may lack the first axes of that.

    If it does not say what its axes are, they are those of `source`. If `source` is one page of a
    stack, the same page is taken from it.
    """
    page = reading.page
    takes_stacks = len(source.size) > 2 or bool(page)
    reading = replace(reading, page=None, takes_stacks=takes_stacks, partner=source)
    try:
        beside = open_image(name, reading)
    except UnknownAxesError as unknown:
        standard = ("tzyx" if page else source.metadata.leading + "yx")[-len(unknown.shape) :]
        stored = (source.metadata.array_axes or "").replace("c", "")
        axes = stored if len(stored) == len(standard) else standard
        beside = open_image(name, replace(reading, axes=axes))
    if page and len(beside.size) > 2:
        return plane_of(beside, Reading(page=page).page_index(beside.layout.planes))
    return beside


def read_mask(source: Source, name: str, reading: Reading) -> Source:
    try:
        return open_beside(source, name, replace(reading, values_only=True)).without_dead_bands()
    except InputError as error:
        raise InputError(f"the mask {name}: {error}") from error


def require_same_size(mask: Source, name: str, source: Source) -> None:
    if mask.size != source.size[-len(mask.size) :]:
        sizes = dimensions(mask.size), dimensions(source.size)
        raise InputError(f"the mask {name} is {sizes[0]} pixels, but the image is {sizes[1]}")


def _with_validity(source: Source, name: str, reading: Reading) -> Source:
    """GDAL's mask in a file of its own, with one band for all or one for each."""
    # It is small beside its image, and is held as that is: whole, or read by windows.
    is_held = isinstance(source.window, Held)
    mask = read_mask(
        source, name, Reading(threads=reading.threads, admit=lambda *a: a[2] and not is_held)
    )
    require_same_size(mask, name, source)

    def window(*box: slice) -> Picture:
        picture = source.window(*box)
        valid = mask.window(*box[-len(mask.size) :]).samples.all(axis=-1)
        valid = np.broadcast_to(valid, picture.pixels.shape[:-1])
        return replace(picture, mask=valid if picture.mask is None else valid & picture.mask)

    return replace(source, window=window)


def _decode(file: BinaryIO, path: Path | None, reading: Reading) -> Source:
    start = file.read(256)
    file.seek(0)
    if not start:
        raise InputError("the file is empty")
    refuse_containers(start)
    if path:
        reading = replace(reading, sidecar=metadata_beside(path, start))
    if HEIC_MAGIC.match(start):
        from msseg.files.read.heic import read_heic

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
    if driver := gdal_driver(start):
        if path is None:
            raise InputError("JPEG 2000 and VRT cannot be read from a pipe: name the file")
        from msseg.files.read.gdal import read_gdal

        return read_gdal(path, driver, reading)

    from PIL import UnidentifiedImageError

    from msseg.files.read.pillow import read_pillow

    try:
        return read_pillow(file, reading)
    except UnidentifiedImageError:
        raise InputError("not an image in a known format, or its header is damaged") from None
