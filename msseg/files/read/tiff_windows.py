"""Read a window of a TIFF page, by decoding just the tiles or strips that it touches."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, PLANARCONFIG

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.tiling.workers import Workers, spans

BATCH_BYTES = 2**22  # decoded by a thread at a time


def read_window(page: Any, rows: slice, columns: slice, filler: float, workers: Workers) -> Array:
    """(rows, columns, samples). `filler` stands in for the parts that a sparse file leaves out."""
    planes, _, height, width, samples = page.shaped
    top, bottom, _ = rows.indices(height)
    left, right, _ = columns.indices(width)
    window = np.empty((bottom - top, right - left, planes, samples), page.dtype)
    if page.is_final:  # stored as one plain array, so rows can be read without their strips
        for plane in range(planes):
            _read_plain(page, plane, top, left, window[:, :, plane])
        return window.reshape(*window.shape[:2], -1)

    part_height, part_width = part_size(page)
    down = math.ceil(height / part_height)
    across = math.ceil(width / part_width)
    wanted = (
        range(planes),
        range(top // part_height, math.ceil(bottom / part_height)),
        range(left // part_width, math.ceil(right / part_width)),
    )
    places = list(itertools.product(*wanted))
    decode = page.decode  # built here, since building it reads the file

    def paste(batch: slice) -> None:
        for plane, row, column in places[batch]:
            y, x = row * part_height - top, column * part_width - left
            target = window[max(y, 0) : y + part_height, max(x, 0) : x + part_width, plane]
            part = _decode(page, decode, (plane * down + row) * across + column)
            if part is None:
                target[:] = filler
            else:
                target[:] = part[max(-y, 0) :, max(-x, 0) :][: len(target), : target.shape[1]]

    page.parent.filehandle.set_lock(True)
    part_bytes = part_height * part_width * samples * window.itemsize
    workers.map(paste, spans(len(places), BATCH_BYTES // part_bytes))
    return window.reshape(*window.shape[:2], -1)


def have_own_tags(tiff: Any, pages: Iterable[Any]) -> bool:
    """Whether each page can be read from its place in this file alone."""
    if tiff.is_lsm or tiff.is_ndpi or tiff.is_stk or tiff.is_philips:  # tifffile mends their pages
        return False
    # A frame may lack tags that its key frame has, or have no place of its own.
    return all(page.parent is tiff and page.offset and not page.is_virtual for page in pages)


def part_size(page: Any) -> tuple[int, int]:
    """The rows and columns of a tile or strip."""
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return page.rowsperstrip, page.imagewidth


def is_ycbcr_jpeg2000(page: Any) -> bool:
    """Aperio's kind holds YCbCr, which the decoder converts only if its colour is subsampled."""
    if page.compression != COMPRESSION.APERIO_JP2000_YCBC or page.samplesperpixel != 3:
        return False
    header = _read(page, int(np.argmax(page.databytecounts)))
    second_component_step = header[46]  # in the codestream's SIZ segment
    return header.startswith(b"\xffO\xffQ") and second_component_step == 1


def _read_plain(page: Any, plane: int, top: int, left: int, window: Array) -> None:
    file, (_, _, height, width, samples) = page.parent.filehandle, page.shaped
    stored = page.dtype.newbyteorder(page.parent.byteorder)
    rows_at_once = max(BATCH_BYTES // window[0].nbytes, 1) if window.shape[1] == width else 1
    for row in range(0, len(window), rows_at_once):
        target = window[row : row + rows_at_once]
        pixel = (plane * height + top + row) * width + left
        file.seek(page.dataoffsets[0] + pixel * samples * stored.itemsize)
        target[:] = np.frombuffer(file.read(target.nbytes), stored).reshape(target.shape)


def _read(page: Any, number: int) -> bytes:
    file = page.parent.filehandle
    with file.lock:
        file.seek(page.dataoffsets[number])
        return bytes(file.read(page.databytecounts[number]))


def _decode(page: Any, decode: Any, number: int) -> Array | None:
    if not (page.dataoffsets[number] and page.databytecounts[number]):
        return None
    data = _read(page, number)
    if page.compression == COMPRESSION.APERIO_JP2000_YCBC:
        samples: Array = np.atleast_3d(imagecodecs.jpeg2k_decode(data))
        return samples
    if page.compression == COMPRESSION.JPEG:
        from msseg.files.magic import require_whole_jpeg

        tables = page.jpegtables or b""
        if not page.jpegheader:
            require_whole_jpeg(tables[:-2] + data[2:] if tables else data)
        if page.planarconfig == PLANARCONFIG.SEPARATE:  # tifffile would expect three colours
            plane: Array = imagecodecs.jpeg_decode(data, tables=page.jpegtables)
            return plane[..., None]
    part: Array = decode(data, number, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
    if len(part) > 1:
        raise InputError("tiles that span several slices are not supported")
    return part.reshape(part.shape[1:])
