"""What a reader is told besides the file: the user's choices, and the limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from msseg.arrays import ALL, Array
from msseg.errors import InputError
from msseg.files.magic import decoding
from msseg.image.axes import axes_beside, axes_of, leading_axes, to_standard
from msseg.image.scene import as_pixels
from msseg.image.source import Metadata, Picture, Source, plane_of


@dataclass(frozen=True)
class Reading:
    """How to read a file."""

    series: int | None = None  # which of a file's separate images, from 1
    page: int | None = None
    bands: tuple[int, ...] | None = None
    nodata: float | None = None
    axes: str | None = None
    takes_stacks: bool = False  # If not, a file of several images needs `page`.
    threads: int = 1
    # Told a frame's shape and type in the header, whether the file can be read by windows, and any
    # number of frames. It answers whether it should be, or raises to refuse the file.
    admit: Callable[..., bool] = lambda *_: False
    # Given an image whose windows are slow, and its bytes a pixel, it may return a quicker copy.
    unpack: Callable[[Source, int], Source] = lambda source, _: source
    values_only: bool = False  # as for a mask: the stored values, whatever colours show them
    may_be_drawing: bool = False  # as markers may, whose palette then gives the brushes' colours
    sidecar: Metadata | None = None  # what GDAL finds with the files beside the image
    partner: Source | None = None  # the image whose mask, labels or other band this is

    def array_axes(self, shape: tuple[int, ...]) -> str:
        """Of an array that does not name them."""
        return self.axes_like_partner(shape) or axes_of(shape, self.axes, "--axes")

    def axes_like_partner(self, shape: tuple[int, ...]) -> str | None:
        """An array that fits its partner has that image's axes, and may have bands after them."""
        if self.partner is None or self.axes:
            return None
        metadata = self.partner.metadata
        lengths = dict(metadata.stack)
        lengths.update(zip(metadata.leading + "yx", self.partner.size, strict=True))
        stored = {axis: lengths[axis] for axis in metadata.array_axes or lengths if axis in lengths}
        if axes := axes_beside(shape, stored):
            return axes
        without_bands = axes_beside(shape[:-1], stored)
        return without_bands and without_bands + "c"

    def amend(self, metadata: Metadata) -> Metadata:
        """A sidecar overrides the file, and the user overrides both."""
        if beside := self.sidecar:
            metadata = replace(
                metadata,
                geotags=beside.geotags or metadata.geotags,
                bands=beside.bands or metadata.bands,
                measured=beside.measured or metadata.measured,
                nodata=metadata.nodata if beside.nodata is None else beside.nodata,
            )
        return metadata if self.nodata is None else replace(metadata, nodata=self.nodata)

    def orientation(self, stored: int) -> int:
        """A world file places the pixels as they are stored."""
        return 1 if self.sidecar and self.sidecar.geotags else stored

    def page_index(self, count: int) -> int:
        if self.page is None and count > 1:
            raise InputError(f"the file holds {count} images: choose one with --page 1 to {count}")
        if (self.page or 1) > count:
            raise InputError(f"there is no page {self.page}: the file holds {count}")
        return (self.page or 1) - 1


# JOINED Read an image from anything that is sliced like an array: a mapped file, pages or chunks.


@dataclass(frozen=True)
class Stored:
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple[slice, ...]], Array]  # Any thread or machine may call it.
    has_windows: bool = True  # False if `read` holds the whole array


def read_array(stored: Stored, axes: str, metadata: Metadata, reading: Reading) -> Source:
    """With `--page`, or for a command that takes only pictures, this is one plane."""
    lengths = dict(zip(axes, stored.shape, strict=True))
    leading = leading_axes(axes)
    size = tuple(lengths[axis] for axis in leading + "yx")
    source = Source(size, _Windows(stored.read, axes), replace(metadata, leading=leading))
    if reading.page or not reading.takes_stacks:
        stack = tuple((axis, lengths[axis]) for axis in leading)
        source = plane_of(source, reading.page_index(source.layout.planes))
        source = replace(source, metadata=replace(source.metadata, stack=stack))
    shape = *source.layout.size, lengths.get("c", 1)
    by_windows = reading.admit(shape, stored.dtype, stored.has_windows, source.layout.frames or 1)
    return source if by_windows else source.loaded()


@dataclass(frozen=True)
class _Windows:
    read: Callable[[tuple[slice, ...]], Array]
    axes: str

    def __call__(self, *box: slice) -> Picture:
        spans = dict(zip(leading_axes(self.axes) + "yx", box, strict=True))
        with decoding():
            values = self.read(tuple(spans.get(axis, ALL) for axis in self.axes))
        return Picture(as_pixels(to_standard(values, self.axes)))


@dataclass(frozen=True)
class Mapped:
    """An array that lies in a file as it would in memory."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Any = "C"

    def __call__(self, index: tuple[slice, ...]) -> Array:
        window = np.empty(self._map()[index].shape, self.dtype)
        # A map's pages count as our memory until it is dropped, so each is used for little.
        step = 1 if len(self.shape) > 2 and window[0].nbytes > 2**16 else len(window)
        for first in range(0, len(window), step):
            window[first : first + step] = self._map()[index][first : first + step]
        return window

    def _map(self) -> Array:
        return np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)


def read_npy(file: BinaryIO, path: Path | None, reading: Reading) -> Source:
    if b"'descr': '|O'" in file.read(256):
        raise InputError("the file holds Python objects: save the array alone, with numpy.save")
    file.seek(0)
    array = np.load(path, "r") if path else np.load(file)
    stored = Stored(array.shape, array.dtype, array.__getitem__, has_windows=False)
    if path and array.size:
        order = "C" if array.flags.c_contiguous else "F"
        mapped = Mapped(path.resolve(), array.offset, array.shape, array.dtype, order)
        stored = Stored(array.shape, array.dtype, mapped)
    axes = reading.array_axes(array.shape)
    return read_array(stored, axes, reading.amend(Metadata(array_axes=reading.axes)), reading)
