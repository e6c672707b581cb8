"""A TIFF page's stored samples: reading a window of them, and what they mean.

Only the tiles or strips that a window touches are decoded. An `Encoding` then turns the samples
into grey, RGB or plain bands.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from msseg.arrays import ALL, Array, rounded
from msseg.errors import InputError
from msseg.files.magic import require_whole_jpeg
from msseg.files.read.colour import rgb_profile, to_grey_or_rgb
from msseg.image.source import Picture, Source, opaque, plane_of
from msseg.records import Record
from msseg.tiling.workers import Workers, spans

BATCH_BYTES = 2**22  # decoded by a thread at a time
_DIRECT = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_THROUGH_PILLOW = {PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}
_CONVERTING_CODECS = (COMPRESSION.JPEG, COMPRESSION.APERIO_JP2000_YCBC)  # from YCbCr to RGB
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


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


def _is_ycbcr_jpeg2000(page: Any) -> bool:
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


class Encoding(Record):
    model: PHOTOMETRIC
    bits: int
    alpha: int | None  # the alpha sample's index
    premultiplied: bool
    palette: Array | None
    profile: bytes | None

    @classmethod
    def of(cls, page: Any, shows_values: bool = False) -> Self:
        """`shows_values` says that a palette or an inversion is only a way to show the samples."""
        model = PHOTOMETRIC(page.photometric)
        if model == PHOTOMETRIC.YCBCR and page.compression in _CONVERTING_CODECS:
            model = PHOTOMETRIC.RGB
        if _is_ycbcr_jpeg2000(page):
            model = PHOTOMETRIC.YCBCR
        colours = np.shape(page.colormap)[1:]
        if page.is_geotiff and page.samplesperpixel == 1 and colours == (2**page.bitspersample,):
            model = PHOTOMETRIC.PALETTE  # GDAL may add a palette and leave the model grey
        if shows_values and model in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.MINISWHITE):
            model = PHOTOMETRIC.MINISBLACK
        known = (*_DIRECT, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED)
        if model not in known and not (model in _THROUGH_PILLOW and page.bitspersample == 8):
            raise InputError(f"the TIFF colour model {model.name} is not supported: save it as RGB")
        extras = list(enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples)))
        alpha, kind = next((extra for extra in extras if extra[1] in _ALPHAS), (None, None))
        palette = _palette(page.colormap) if model == PHOTOMETRIC.PALETTE else None
        premultiplied = kind == EXTRASAMPLE.ASSOCALPHA
        profile = None if shows_values and model != PHOTOMETRIC.RGB else page.iccprofile
        return cls(model, page.bitspersample, alpha, premultiplied, palette, profile)

    @property
    def keeps_values(self) -> bool:
        is_converted = self.profile and self.model != PHOTOMETRIC.RGB
        return self.model in _DIRECT and self.bits >= 8 and not is_converted

    @property
    def suits_gdal(self) -> bool:
        """Whether GDAL hands over the samples as they are stored."""
        return self.model in (*_DIRECT, PHOTOMETRIC.PALETTE, PHOTOMETRIC.MINISWHITE)

    def without_false_alpha(self, stored: Source) -> Self:
        """GDAL and tifffile call the fourth of four bands alpha, even if it is infrared or a stain.

        True alpha has very few levels, or is often opaque. In a picture it may also be a soft veil,
        which has no noise, and in a deep picture comes near to opaque somewhere.
        """
        if self.alpha is None or self.premultiplied:
            return self
        stored = plane_of(stored, 0)
        rows = np.linspace(0, stored.size[0] - 1, 16).astype(int).tolist()
        lines = np.array(
            [stored.window(slice(r, r + 1), ALL).pixels[0, :, self.alpha] for r in rows]
        )
        shown = lines[lines != 0]
        full = opaque(shown.dtype)
        if len(np.unique(shown)) <= 2 or (shown == full).mean() >= 0.25:
            return self
        # In pure noise, two thirds of the pixels are a peak or a dip between their neighbours.
        slopes = np.sign(np.diff(lines.astype(float)))
        is_noisy = (slopes[:, 1:] * slopes[:, :-1] < 0).sum() > len(shown) / 3
        is_off_scale = shown.dtype != np.uint8 and not full / 2 < shown.max() <= full
        is_data = stored.metadata.geotags or is_noisy or is_off_scale
        return replace(self, alpha=None) if is_data else self

    def decode(self, stored: Picture, nodata: float | None) -> Picture:
        pixels = stored.pixels
        alpha = None
        mask = stored.mask
        if self.alpha is not None:
            pixels, alpha = np.delete(pixels, self.alpha, axis=-1), pixels[..., self.alpha]
        if nodata is not None and not self.keeps_values:
            mask = (pixels != nodata).any(axis=-1) & (mask is None or mask)
        if self.premultiplied:
            pixels = Picture(pixels, alpha).unpremultiplied().pixels
        if pixels.ndim == 3 or self.keeps_values:
            return Picture(pixels if self.keeps_values else self._colours(pixels), alpha, mask)
        colours = self._colours(pixels.reshape(-1, *pixels.shape[-2:]))
        return Picture(colours.reshape(*pixels.shape[:-1], -1), alpha, mask)

    def _colours(self, pixels: Array) -> Array:
        if self.palette is not None:
            pixels = self.palette[pixels[..., 0]]
        elif self.model in _THROUGH_PILLOW:
            from PIL import Image

            size = (pixels.shape[1], pixels.shape[0])
            data = pixels[..., :3].tobytes()
            pixels = np.asarray(
                Image.frombytes(_THROUGH_PILLOW[self.model], size, data).convert("RGB")
            )
        elif pixels.dtype.kind == "u":
            if self.model == PHOTOMETRIC.MINISWHITE:
                pixels = 2**self.bits - 1 - pixels
            if self.bits < 8:
                pixels = rounded(pixels * (255 / (2**self.bits - 1)), pixels.dtype)
        is_cmyk = self.model == PHOTOMETRIC.SEPARATED and pixels.shape[2] == 4
        return to_grey_or_rgb(pixels, self.profile) if is_cmyk or pixels.shape[2] == 1 else pixels


def interpret(stored: Source, encoding: Encoding) -> Source:
    """The image that the stored samples stand for."""
    encoding = encoding.without_false_alpha(stored)
    nodata = stored.metadata.nodata
    source = Source(stored.size, lambda *box: encoding.decode(stored.window(*box), nodata))
    bands = source.bands if encoding.profile else 0
    metadata = replace(
        stored.metadata,
        nodata=nodata if encoding.keeps_values else None,
        measured=stored.metadata.measured and encoding.palette is None,
        profile=rgb_profile(encoding.profile, bands),
    )
    return replace(source, metadata=metadata)


def _palette(colormap: Array) -> Array:
    """8-bit colours, or greys. Some writers leave out the standard's scaling to 16 bits."""
    colours = (colormap.T >> (8 if colormap.max() > 255 else 0)).astype(np.uint8)
    return colours[:, :1] if (colours == colours[:, :1]).all() else colours
