"""Find the images in a TIFF file, and read one: as a single plane, or as a stack of all its pages.

A series is one of a file's separate images, such as a position on a plate.
"""

import contextlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION

from msseg.arrays import ALL, Array, limits
from msseg.errors import InputError
from msseg.files.magic import CUT_SHORT, decoding
from msseg.files.read import gdal
from msseg.files.read.samples import Encoding, have_own_tags, interpret, part_size, read_window
from msseg.files.reading import (
    Header,
    Mapped,
    Probe,
    Reading,
    Stored,
    named_by_user,
    probe_array,
    several_series,
    unpacked,
)
from msseg.files.tiff_tags import read_metadata
from msseg.image.axes import ORDER
from msseg.image.source import Picture, Source
from msseg.records import Record
from msseg.tiling.workers import Workers

# What a slide scanner stores beside the slide.
ASSOCIATED_IMAGES = {"thumbnail", "label", "macro", "map", "overview", "probability"}
SLIDE_KINDS = {"svs", "ndpi", "scn", "bif", "qpi", "philips"}
LARGEST_PART = 2**24  # pixels in a compressed strip that is decoded for each window


def probe_tiff(
    file: BinaryIO, path: Path | None, reading: Reading, files: contextlib.ExitStack
) -> Probe:
    tiff = files.enter_context(tifffile.TiffFile(file))
    _require_all_pages(tiff)
    images = _images(tiff)
    if reading.series:
        each_series = (
            [images] if _as_one_series(tiff, images) is not None else [[i] for i in images]
        )
        images = each_series[reading.series_index(len(each_series))] if images else []
    planes = [(series, n) for series in images for n in range(_plane_count(series))]
    if not planes:
        raise InputError("the file holds no image: it may be cut short")
    if images[0].dtype.kind == "c":
        raise InputError("it holds complex values: save their magnitude as real numbers")

    needs_choice = len(planes) > 1 and not reading.page
    is_renamed = reading.axes not in (None, "yx", _axes(images[0]).lower().replace("s", "c"))
    # A large ImageJ stack has tags for its first page alone, so no other can be read as a page.
    is_one_array = images[0].is_truncated and len(planes) > 1 and _named_axes(images[0])
    if needs_choice or is_renamed or is_one_array:
        whole = _as_one_series(tiff, images)
        if whole is not None and (reading.takes_stacks or is_renamed or is_one_array):
            _require_whole(tiff, whole)
            return _probe_stack(tiff, whole, path, reading)
        if whole is None and needs_choice:
            pages = f"or one plane with --page 1 to {len(planes)}"
            raise InputError(f"{several_series(len(images))}, {pages}")
        if whole is None and is_renamed:
            raise InputError(f"{several_series(len(images))}, to name its --axes")

    series, plane = planes[reading.page_index(len(planes))]
    if series.keyframe.compression == COMPRESSION.OJPEG:  # Only libtiff knows all its variants.
        from msseg.files.read.pillow import probe_pillow

        return probe_pillow(file, replace(reading, axes=None), files, ("TIFF",))
    _require_whole(tiff, series)
    lengths = zip(_axes(series), series.shape, strict=True)
    stack = tuple((axis.lower(), length) for axis, length in lengths if axis in "TZ")
    if len(images) > 1 or not _named_axes(series):
        stack = (("z", len(planes)),) if reading.page else ()
    probe = _probe_plane(tiff, series, plane, path, reading, is_alone=len(planes) == 1)
    return probe.then(lambda image: replace(image, metadata=replace(image.metadata, stack=stack)))


def _probe_plane(
    tiff: Any, series: Any, plane: int, path: Path | None, reading: Reading, is_alone: bool
) -> Probe:
    """`is_alone` says that the file holds no other plane."""
    page = series.keyframe
    lengths = dict(zip(_axes(series), series.shape, strict=True))
    size = lengths.get("Y", 1), lengths.get("X", 1)
    bands = lengths.get("C", 1) * lengths.get("S", 1)
    metadata = read_metadata(tiff, series)
    pages = _find_pages(tiff, series, plane, metadata.nodata)
    encoding = Encoding.of(page, shows_values=reading.values_only or bool(metadata.dialect))
    metadata = reading.amend(metadata)
    orientation = reading.orientation(int(page.tags.valueof("Orientation", 1)))

    # GDAL alone keeps the gaps of LERC, and decodes a vast strip a row at a time.
    is_lerc = page.compression == COMPRESSION.LERC
    is_vast = not page.is_final and math.prod(part_size(page)) > LARGEST_PART
    suits_gdal = is_alone and series.shape == page.shape and encoding.suits_gdal
    has_decoder = suits_gdal or not (is_lerc or is_vast)
    has_windows = bool(path and pages) and orientation == 1 and has_decoder
    header = Header(size, bands, series.dtype, has_windows)

    def decode(by_windows: bool) -> Source:
        if path and has_windows and (is_lerc or (is_vast and by_windows)):
            source = gdal.windows_of(path, "GTiff", metadata)
            if is_vast and by_windows:
                source = unpacked(source, header, reading.scratch)
            source = interpret(source, encoding)
            return source if by_windows else source.loaded()
        if is_lerc and series.dtype.kind == "f":
            raise InputError("floats with LERC compression are read only from a plain GeoTIFF file")
        if path and pages and by_windows:
            return interpret(Source(size, _PageWindows(path.resolve(), pages), metadata), encoding)
        if pages:
            stored = pages.read(tiff, ALL, ALL, Workers(reading.threads))
        else:
            stored = Picture(_read_plane(series, plane, reading.threads).reshape(header.shape))
        return interpret(Source.of(stored, metadata), encoding).loaded(orientation)

    return Probe(header, decode)


def _named_parts(tiff: Any) -> list[Path]:
    """The files that an OME-TIFF says that its planes lie in. It may be among them."""
    if not tiff.is_ome:
        return []
    links = ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}TiffData/{*}UUID[@FileName]")
    names = dict.fromkeys(link.attrib["FileName"] for link in links)
    return [Path(tiff.filehandle.dirname, name) for name in names]


def files_of(path: Path) -> list[Path]:
    """All files that are opened to read a TIFF, which microscopes may spread over several."""
    with tifffile.TiffFile(path) as tiff:
        if not (tiff.is_ome or tiff.is_micromanager):
            return [path]
        pages = (page for series in tiff.series if series.is_multifile for page in series if page)
        return [path, *map(Path, dict.fromkeys(page.parent.filehandle.path for page in pages))]


def _images(tiff: Any) -> list[Any]:
    """Without masks, overviews, and a slide's thumbnail, label and lower resolutions."""
    images: list[Any] = []
    everything: list[Any] = []
    for series in tiff.series:
        everything += series.levels
        if series.kind in SLIDE_KINDS and series.name.lower() in ASSOCIATED_IMAGES:
            continue
        # tifffile takes any half-size page for a level. That is sure only of slides and tiles.
        is_pyramid = series.kind in SLIDE_KINDS | {"ome"} or series.keyframe.is_tiled
        images += [series] if is_pyramid else series.levels
    if all(
        each.kind in ("generic", "uniform") and len(each) == _plane_count(each) for each in images
    ):
        # With no description, pages of one shape need not share their tags or follow each other.
        pages = sorted(
            (page.aspage() for each in images for page in each), key=lambda p: p.treeindex
        )
        images = [tifffile.TiffPageSeries([page], parent=tiff, kind="generic") for page in pages]
    kept = [each for each in images if not (each.keyframe.is_mask or each.keyframe.is_reduced)]
    return kept or everything


def _axes(series: Any) -> str:
    # An array saved from Python with a few bands last becomes a page for each of its rows.
    if series.axes == "QYX" and series.shape[2] <= 16 < min(series.shape[:2]):
        return "YXS"
    return str(series.axes)


def _plane_count(series: Any) -> int:
    pairs = zip(_axes(series), series.shape, strict=True)
    return math.prod(length for axis, length in pairs if axis not in "YXCS")


def _plane_index(series: Any, plane: int) -> tuple[Any, ...]:
    """The index that picks one plane of a stack."""
    axes = _axes(series)
    stack = [i for i, axis in enumerate(axes) if axis not in "YXCS"]
    place = dict(zip(stack, np.unravel_index(plane, [series.shape[i] for i in stack]), strict=True))
    return tuple(place.get(i, ALL) for i in range(len(axes)))


class _Pages(Record):
    """The pages of one image, by their places in the file, so that any machine can find them."""

    channels: tuple[int, ...]
    mask: int | None
    filler: float

    def read(self, tiff: Any, rows: slice, columns: slice, workers: Workers) -> Picture:
        def samples(offset: int, filler: float) -> Array:
            tiff.filehandle.seek(offset)
            return read_window(tifffile.TiffPage(tiff, 0), rows, columns, filler, workers)

        channels = [samples(offset, self.filler) for offset in self.channels]
        pixels = channels[0] if len(channels) == 1 else np.concatenate(channels, axis=2)
        mask = None if self.mask is None else samples(self.mask, 0)[..., 0] > 0
        return Picture(pixels.astype(np.uint8) if pixels.dtype == bool else pixels, None, mask)


class _PageWindows(Record):
    """Each window opens the file anew, so any thread or machine may ask."""

    path: Path
    pages: _Pages

    def __call__(self, rows: slice, columns: slice) -> Picture:
        with decoding(), tifffile.TiffFile(self.path) as tiff:
            return self.pages.read(tiff, rows, columns, Workers())


def _find_pages(tiff: Any, series: Any, plane: int, nodata: float | None) -> _Pages | None:
    """None unless each channel of the plane is a page of this file."""
    page = series.keyframe
    axes = _axes(series)
    outer = len(axes) - len(page.shape)
    is_paged = outer >= 0 and axes[outer:].replace("C", "S") == page.axes and page.imagedepth == 1
    if not is_paged or len(series) != math.prod(series.shape[:outer]):
        return None
    numbers = np.arange(len(series)).reshape(series.shape[:outer])
    channels = [series[n] for n in numbers[_plane_index(series, plane)[:outer]].ravel().tolist()]
    if not have_own_tags(tiff, channels):
        return None
    size = page.imagelength, page.imagewidth
    masks = [s for each in tiff.series for s in each.levels if s.keyframe.is_mask]
    mask = next((each.keyframe.offset for each in masks if each.shape == size), None)
    lowest, highest = limits(page.dtype)
    if page.dtype.kind == "f":
        lowest = float(np.finfo(page.dtype).min)
        highest = float(np.finfo(page.dtype).max)
    filler = nodata or 0
    if math.isfinite(filler) or page.dtype.kind != "f":
        filler = float(np.clip(np.nan_to_num(filler), lowest, highest))
    return _Pages(tuple(each.offset for each in channels), mask, filler)


def _read_plane(series: Any, plane: int, threads: int) -> Array:
    """One plane of a stack in any layout, with channels and samples last."""
    axes = _axes(series)
    index = _plane_index(series, plane)
    outer = len(axes) - len(series.keyframe.shape)
    is_within_pages = all(place == ALL for place in index[outer:])
    if outer > 0 and is_within_pages and len(series) == math.prod(series.shape[:outer]):
        pages = np.arange(len(series)).reshape(series.shape[:outer])[index[:outer]]
        samples = series.asarray(key=pages.ravel().tolist(), maxworkers=threads)
        samples = samples.reshape(pages.shape + series.keyframe.shape)
    else:
        samples = series.asarray(maxworkers=threads).reshape(series.shape)[index]
    kept = [axis for axis in axes if axis in "YXCS"]
    samples = np.transpose(samples, [kept.index(axis) for axis in "YXCS" if axis in kept])
    return samples.astype(np.uint8) if samples.dtype == bool else samples


def _require_all_pages(tiff: Any) -> None:
    """tifffile would take a stack that is cut short for the pages that are left."""
    if not tiff.pages:
        return
    if tiff.is_imagej:
        fields = tiff.imagej_metadata or {}
        page = tiff.pages.first
        is_short = (
            page.dataoffsets[0] + fields.get("images", 1) * page.nbytes > tiff.filehandle.size
        )
        if page.is_final and is_short:
            raise InputError(CUT_SHORT)
    if not (tiff.is_ndpi or tiff.is_lsm or tiff.is_scanimage):  # These link their pages otherwise.
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        link = tiff.filehandle.read(tiff.tiff.offsetsize)
        next_page = int.from_bytes(link, "little" if tiff.byteorder == "<" else "big")
        if next_page >= tiff.filehandle.size:
            raise InputError(CUT_SHORT)


def _require_whole(tiff: Any, series: Any) -> None:
    """tifffile and GDAL would fill missing parts with zeros."""
    page = series.keyframe
    ends = np.add(page.dataoffsets, page.databytecounts)
    lacks_pages = not series.is_truncated and any(each is None for each in series)
    if lacks_pages:
        for part in _named_parts(tiff):
            if not part.exists():
                raise InputError(f"part of the image lies in {part.name}, which is missing")
    if lacks_pages or len(ends) < math.prod(page.chunked) or ends.max() > tiff.filehandle.size:
        raise InputError(CUT_SHORT)


def _as_one_series(tiff: Any, images: list[Any]) -> Any:
    """None unless the images are one stack, or plain pages that are all alike."""
    if len(images) == 1:
        return images[0]
    pages = [image.keyframe for image in images if image.kind == "generic" and len(image) == 1]
    kinds = {(page.shape, page.dtype, page.photometric) for page in pages}
    if len(pages) < len(images) or len(kinds) > 1:
        return None
    shape = len(pages), *pages[0].shape
    axes = "I" + pages[0].axes
    return tifffile.TiffPageSeries(pages, shape, pages[0].dtype, axes, parent=tiff, kind="generic")


def _probe_stack(tiff: Any, series: Any, path: Path | None, reading: Reading) -> Probe:
    axes = _stack_axes(series, reading)
    metadata = reading.amend(read_metadata(tiff, series, axes))
    if metadata.geotags and axes.find("yx") != series.axes.find("YX"):
        raise InputError(f"--axes {reading.axes} would turn the scene off its place on the map")
    encoding = Encoding.of(series.keyframe, reading.values_only or bool(metadata.dialect))
    probe = probe_array(_stored(tiff, series, path, reading.threads), axes, metadata, reading)
    samples = series.axes.find("S")
    has_own_samples = axes.find("c") == samples or (samples < 0 and encoding.palette is None)
    return probe.then(lambda stored: interpret(stored, encoding)) if has_own_samples else probe


def _named_axes(series: Any) -> str | None:
    """None unless the file says what each axis is."""
    axes = str(series.axes).lower().replace("s", "c")
    return axes if set(axes) <= set(ORDER) and len(set(axes)) == len(axes) else None


def _stack_axes(series: Any, reading: Reading) -> str:
    if reading.axes:
        return named_by_user(
            reading.axes, series.shape, series.axes.lower(), series.axes.endswith("S")
        )
    if axes := _named_axes(series) or reading.axes_like_partner(series.shape):
        return axes
    if reading.partner:
        raise InputError(f"its pages have the shape {series.shape}, which does not fit the image")
    lengths = zip(series.axes, series.shape, strict=True)
    count = math.prod(length for axis, length in lengths if axis not in "CSYX")
    raise InputError(
        f"the file holds {count} images in the shape {series.shape}, and does not say what "
        f"they are: name the axes, as in --axes zyx or tyx, or choose --page 1 to {count}"
    )


def _stored(tiff: Any, series: Any, path: Path | None, threads: int) -> Stored:
    page = series.keyframe
    outer = series.shape[: series.ndim - page.ndim]
    if path and series.dataoffset is not None and series.parent is tiff and not series.is_multifile:
        dtype = series.dtype.newbyteorder(tiff.byteorder)
        if series.dataoffset + series.nbytes > tiff.filehandle.size:
            raise InputError("the file is damaged or cut short")
        mapped = Mapped(path.resolve(), series.dataoffset, series.shape, dtype)
        return Stored(series.shape, series.dtype, mapped)
    is_paged = page.imagedepth == 1 and series.shape[len(outer) :] == page.shape
    if path and is_paged and len(series) == math.prod(outer) and have_own_tags(tiff, series):
        offsets = np.reshape([each.offset for each in series], outer)
        return Stored(series.shape, series.dtype, _StackPages(path.resolve(), offsets, page.axes))

    def read_whole(index: tuple[slice, ...]) -> Array:
        values: Array = series.asarray(maxworkers=threads).reshape(series.shape)[index]
        return values.astype(np.uint8) if values.dtype == bool else values

    return Stored(series.shape, series.dtype, read_whole, has_windows=False)


class _StackPages(Record):
    """By their places in the file, so that any machine can find them."""

    path: Path
    offsets: Array  # with the axes that lie outside a page
    page_axes: str

    def __call__(self, index: tuple[slice, ...]) -> Array:
        offsets = np.asarray(self.offsets[index[: self.offsets.ndim]])
        spans = dict(zip(self.page_axes, index[self.offsets.ndim :], strict=True))
        order = ["YXS".index(axis) for axis in self.page_axes]
        window: Array = np.empty(0)
        with tifffile.TiffFile(self.path) as tiff:
            for place, offset in np.ndenumerate(offsets):
                tiff.filehandle.seek(int(offset))
                samples = read_window(
                    tifffile.TiffPage(tiff, 0), spans["Y"], spans["X"], 0, Workers()
                )
                samples = samples[..., spans.get("S", ALL)] if "S" in spans else samples[..., 0]
                samples = samples.transpose(order)
                if not window.size:
                    dtype = np.uint8 if samples.dtype == bool else samples.dtype
                    window = np.empty(offsets.shape + samples.shape, dtype)
                window[place] = samples
        return window
