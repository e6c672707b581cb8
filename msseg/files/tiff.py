"""Find the images in a TIFF file, and read one."""

import math
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile

from msseg.arrays import ALL, Array
from msseg.errors import InputError
from msseg.files.samples import Encoding
from msseg.files.source import CENTIMETRE, Metadata, Picture, Reading, Source, Tag

# Pixel scale, tie points, transform, the three GeoKey tags, and RPCs.
GEOTAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
GDAL_METADATA, GDAL_NODATA = 42112, 42113
# Of the codecs that GDAL has, some give other values than tifffile's: LERC's keeps NaN.
ALIKE_CODECS = {"NONE", "LZW", "DEFLATE", "ADOBE_DEFLATE", "PACKBITS", "ZSTD", "LZMA", "CCITTFAX4"}
UNLIKE_CODECS = {"JPEG", "WEBP", "LERC"}
PER_CENTIMETRE = {"nm": 1e7, "micron": 1e4, "um": 1e4, "µm": 1e4, "\\u00B5m": 1e4, "mm": 10}


def read_tiff(file: BinaryIO, path: Path | None, reading: Reading) -> Source:
    with tifffile.TiffFile(file) as tiff:
        # tifffile takes any half-size page for a pyramid level, so trust only the flags.
        levels = [level for series in tiff.series for level in series.levels]
        images = [s for s in levels if not (s.keyframe.is_mask or s.keyframe.is_reduced)] or levels
        planes = [(series, n) for series in images for n in range(_plane_count(series))]
        if not planes:
            raise InputError("the file holds no image: it may be cut short")
        series, plane = planes[reading.page_index(len(planes))]
        page, axes = series.keyframe, _axes(series)
        _require_whole(tiff, series)
        lengths = dict(zip(axes, series.shape, strict=True))
        shape = lengths.get("Y", 1), lengths.get("X", 1), lengths.get("C", 1) * lengths.get("S", 1)
        encoding, metadata = Encoding.of(page), reading.amend(read_metadata(tiff, page, axes))
        orientation = int(page.tags.valueof("Orientation", 1))

        is_plain = len(planes) == 1 and series.shape == page.shape and orientation == 1
        codec = tifffile.COMPRESSION(page.compression).name
        has_windows = (
            bool(path)
            and is_plain
            and encoding.suits_gdal
            and codec in ALIKE_CODECS | UNLIKE_CODECS
        )
        by_windows = reading.admit(shape, series.dtype, has_windows)
        # Where tiles are possible, the whole image must be decoded as they would be.
        through_gdal = codec == "LERC" or (codec in UNLIKE_CODECS and find_spec("rasterio"))
        if path and has_windows and (by_windows or through_gdal):
            from msseg.files.gdal import windows_of

            source = interpret(windows_of(path, "GTiff", metadata), encoding)
            return source if by_windows else source.loaded()
        if codec == "LERC" and series.dtype.kind == "f":
            raise InputError("floats with LERC compression are read only from a plain GeoTIFF file")

        samples = _read_plane(series, plane, reading.threads).reshape(shape)
        masks = [s for s in levels if s.keyframe.is_mask and s.shape == shape[:2]]
        mask = masks[0].asarray(maxworkers=reading.threads) > 0 if masks else None
    stored = Picture(samples.astype(np.uint8) if samples.dtype == bool else samples, None, mask)
    source = interpret(Source.of(stored, metadata), encoding)
    return source.loaded(orientation)


def interpret(stored: Source, encoding: Encoding) -> Source:
    encoding = encoding.without_false_alpha(stored)
    nodata = stored.metadata.nodata
    return Source(
        stored.size,
        lambda rows, columns: encoding.decode(stored.window(rows, columns), nodata),
        replace(stored.metadata, nodata=nodata if encoding.keeps_values else None),
    )


def _axes(series: Any) -> str:
    # An array saved from Python with a few bands last becomes a page for each of its rows.
    if series.axes == "QYX" and series.shape[2] <= 16 < min(series.shape[:2]):
        return "YXS"
    return str(series.axes)


def _plane_count(series: Any) -> int:
    pairs = zip(_axes(series), series.shape, strict=True)
    return math.prod(length for axis, length in pairs if axis not in "YXCS")


def _read_plane(series: Any, plane: int, threads: int) -> Array:
    """One plane of a stack, with channels and samples last."""
    axes = _axes(series)
    stack = [i for i, axis in enumerate(axes) if axis not in "YXCS"]
    place = dict(zip(stack, np.unravel_index(plane, [series.shape[i] for i in stack]), strict=True))
    index = tuple(place.get(i, ALL) for i in range(len(axes)))
    outer = len(axes) - len(series.keyframe.shape)
    if stack and max(stack) < outer and len(series) == math.prod(series.shape[:outer]):
        pages = np.arange(len(series)).reshape(series.shape[:outer])[index[:outer]]
        samples = series.asarray(key=pages.ravel().tolist(), maxworkers=threads)
        samples = samples.reshape(pages.shape + series.keyframe.shape)
    else:
        samples = series.asarray(maxworkers=threads).reshape(series.shape)[index]
    kept = [axis for axis in axes if axis in "YXCS"]
    return np.transpose(samples, [kept.index(axis) for axis in "YXCS" if axis in kept])


def _require_whole(tiff: Any, series: Any) -> None:
    """tifffile and GDAL would fill missing parts with zeros."""
    page = series.keyframe
    ends = np.add(page.dataoffsets, page.databytecounts)
    lacks_pages = not series.is_truncated and any(each is None for each in series)
    if lacks_pages or len(ends) < math.prod(page.chunked) or ends.max() > tiff.filehandle.size:
        raise InputError("the file is cut short: some of its pixels are missing")


def read_metadata(tiff: Any, page: Any, axes: str) -> Metadata:
    geotags = tuple(_copy(page.tags[code]) for code in GEOTAGS if code in page.tags)
    nodata = page.tags.valueof(GDAL_NODATA)
    items = re.findall(
        r'sample="(\d+)" role="(\w+)">(.*?)</Item>', page.tags.valueof(GDAL_METADATA, "")
    )
    return Metadata(
        nodata=float(nodata.replace(",", ".")) if nodata else None,
        resolution=_resolution(tiff, page),
        geotags=geotags,
        band_items=tuple(
            (int(band), role, text) for band, role, text in items if role != "colorinterp"
        ),
        measured="C" in axes or (bool(geotags) and page.bitspersample > 8),
        is_tiff=True,
    )


def _copy(tag: Any) -> Tag:
    value = tag.value.encode() if isinstance(tag.value, str) else tag.value
    return tag.code, int(tag.dtype), tag.count, value


def _resolution(tiff: Any, page: Any) -> tuple[float, float, int] | None:
    """Microscopes keep their unit in a description, which we put into the standard tags."""
    ome = dict(re.findall(r'PhysicalSize([XY]|XUnit)="(.*?)"', tiff.ome_metadata or "")[::-1])
    sizes = [float(ome.get(axis, ome.get("X", 0))) for axis in "XY"]
    if min(sizes) > 0 and (scale := PER_CENTIMETRE.get(ome.get("XUnit", "µm"))):
        across, down, unit = scale / sizes[0], scale / sizes[1], CENTIMETRE
    elif scale := PER_CENTIMETRE.get((tiff.imagej_metadata or {}).get("unit", "")):
        across, down, unit = page.resolution[0] * scale, page.resolution[1] * scale, CENTIMETRE
    elif "XResolution" in page.tags:
        (across, down), unit = page.resolution, int(page.resolutionunit)
    else:
        return None
    return (across, down, unit) if 0 < min(across, down) <= max(across, down) < 2**32 else None
