"""Read all pages of a TIFF as one volume or time series."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from msseg.arrays import ALL, Array
from msseg.errors import InputError
from msseg.files.read.arrays import Mapped, Stored, read_array
from msseg.files.read.samples import Encoding, interpret
from msseg.files.read.tiff_windows import have_own_tags, read_window
from msseg.files.reading import Reading
from msseg.files.tiff_tags import read_metadata
from msseg.image.axes import ORDER, axes_of
from msseg.image.source import Source
from msseg.tiling.workers import Workers


def as_one_series(tiff: Any, images: list[Any]) -> Any:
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


def read_stack(tiff: Any, series: Any, path: Path | None, reading: Reading) -> Source:
    axes = _axes(series, reading)
    metadata = reading.amend(read_metadata(tiff, series, axes))
    encoding = Encoding.of(series.keyframe, reading.values_only or bool(metadata.dialect))
    source = read_array(_stored(tiff, series, path, reading.threads), axes, metadata, reading)
    samples = series.axes.find("S")
    has_own_samples = axes.find("c") == samples or (samples < 0 and encoding.palette is None)
    return interpret(source, encoding) if has_own_samples else source


def named_axes(series: Any) -> str | None:
    """None unless the file says what each axis is."""
    axes = str(series.axes).lower().replace("s", "c")
    return axes if set(axes) <= set(ORDER) and len(set(axes)) == len(axes) else None


def _axes(series: Any, reading: Reading) -> str:
    if given := reading.axes:
        lacks_colours = series.axes.endswith("S") and "c" not in given and len(given) < series.ndim
        return axes_of(series.shape, given + "c" * lacks_colours, "--axes")
    if axes := named_axes(series) or reading.axes_like_partner(series.shape):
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
        return Stored(series.shape, series.dtype, _Pages(path.resolve(), offsets, page.axes))

    def read_whole(index: tuple[slice, ...]) -> Array:
        values: Array = series.asarray(maxworkers=threads).reshape(series.shape)[index]
        return values.astype(np.uint8) if values.dtype == bool else values

    return Stored(series.shape, series.dtype, read_whole, has_windows=False)


@dataclass(frozen=True)
class _Pages:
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
