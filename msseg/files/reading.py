"""What all readers share: the user's choices, a file's header, and the rule for its axes.

A file is read in two steps. Its reader first gives a `Probe`, and decodes no pixels for that. The
caller then decides from the probe's `Header` whether to read the image whole, by windows or not at
all, and calls `Probe.read`.
"""

import math
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from msseg.arrays import ALL, Array
from msseg.errors import InputError
from msseg.files.magic import decoding
from msseg.files.safety.staging import Drafts, writing
from msseg.image.axes import SPARE, Layout, axes_beside, axes_of, leading_axes, to_standard
from msseg.image.bands import Band, shared_calibration
from msseg.image.scene import MAX_PIXELS, MAX_TILED_PIXELS, as_pixels, require_size
from msseg.image.source import Metadata, Picture, Source, plane_of
from msseg.records import Record
from msseg.tiling.boxes import Box, Size
from msseg.tiling.resources import Budget
from msseg.tiling.workers import spans

AS_TIFF = "save it as an upright TIFF to have it read in tiles"


class Header(Record):
    """What is known of an image before any of its pixels are decoded."""

    size: Size  # of one frame
    bands: int
    dtype: np.dtype
    has_windows: bool  # whether a part can be read without the rest
    frames: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.size, self.bands

    @property
    def stored_bytes(self) -> int:
        return self.frames * math.prod(self.shape) * self.dtype.itemsize

    def require_size(self, by_windows: bool) -> None:
        require_size(self.shape, MAX_TILED_PIXELS if by_windows else MAX_PIXELS)

    def require_windows(self) -> None:
        """A cluster's workers each read their own part of the file."""
        if not self.has_windows:
            raise InputError(f"workers cannot read windows of this file: {AS_TIFF}")


class Probe(Record):
    """An image whose header has been read."""

    header: Header
    decode: Callable[[bool], Source]  # the reader's second step, which is told `by_windows`

    def read(self, by_windows: bool = False) -> Source:
        """The image is held in memory, unless windows are both wanted and possible."""
        by_windows = by_windows and self.header.has_windows
        self.header.require_size(by_windows)
        with decoding():
            return self.decode(by_windows)

    def then(self, change: Callable[[Source], Source]) -> "Probe":
        """The same image, with one more step after the decoding."""
        return Probe(self.header, lambda by_windows: change(self.decode(by_windows)))


class Scratch(Record):
    """Where a reader may unpack an image whose windows are slow to read."""

    drafts: Drafts
    output: str  # The copy lies on this output's disk.
    budget: Budget


class Reading(Record):
    """What a reader is told besides the file."""

    series: int | None = None  # which of a file's separate images, from 1
    page: int | None = None
    bands: tuple[int, ...] | None = None
    nodata: float | None = None
    axes: str | None = None
    takes_stacks: bool = False  # If not, a file of several images needs `page`.
    threads: int = 1
    scratch: Scratch | None = None
    values_only: bool = False  # as for a mask: the stored values, whatever colours show them
    may_be_drawing: bool = False  # as markers may, whose palette then gives the brushes' colours
    sidecar: Metadata | None = None  # what GDAL finds with the files beside the image
    partner: Source | None = None  # the image whose mask, labels or other band this is

    @property
    def wants_page(self) -> bool:
        return bool(self.page) or not self.takes_stacks

    def array_axes(self, shape: tuple[int, ...]) -> str:
        """Of an array that does not name them."""
        if self.axes:
            return named_by_user(self.axes, shape)
        return self.axes_like_partner(shape) or axes_of(shape, None, "--axes")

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

    def series_index(self, count: int) -> int:
        """A companion that is a single image holds for every series of its partner."""
        if self.partner and count == 1:
            return 0
        if self.series is None and count > 1:
            raise InputError(several_series(count))
        if (self.series or 1) > count:
            raise InputError(f"there is no series {self.series}: the file holds {count}")
        return (self.series or 1) - 1

    def picture_index(self, count: int) -> int:
        """Of a file's separate pictures. If their bands are planes, `page` counts those instead."""
        if not leading_axes(self.axes or ""):
            return self.page_index(count)
        if count > 1:
            raise InputError(
                f"the file holds {count} pictures, and no stack with --axes {self.axes}"
            )
        return 0

    def page_index(self, count: int) -> int:
        if self.page is None and count > 1:
            raise InputError(f"the file holds {count} images: choose one with --page 1 to {count}")
        if (self.page or 1) > count:
            raise InputError(f"there is no page {self.page}: the file holds {count}")
        return (self.page or 1) - 1


def several_series(count: int) -> str:
    return f"the file holds {count} separate images: choose one with --series 1 to {count}"


def named_by_user(
    given: str, shape: tuple[int, ...], own: str = "", ends_in_colours: bool = False
) -> str:
    """A letter for each stored axis, from `--axes`. `own` are the file's letters, if it has any.

    The user names the axes in their stored order, and may leave out the colours of a pixel, or all
    axes of length 1.
    """
    if len(given) == len(shape):
        return given
    if ends_in_colours and "c" not in given and len(given) == len(shape) - 1:
        return given + "c"
    places = without_spare_axes(own.ljust(len(shape), "?"), shape)
    if len(given) != len(places.replace(SPARE, "")):
        return axes_of(shape, given, "--axes")  # which refuses them
    letters = iter(given)
    return "".join(SPARE if place == SPARE else next(letters) for place in places)


def without_spare_axes(axes: str, shape: tuple[int, ...]) -> str:
    """Many writers add T, Z and C whether or not the image has them."""
    pairs = zip(axes, shape, strict=False)
    return "".join(axis if length > 1 or axis in "yx" else SPARE for axis, length in pairs)


class Stored(Record):
    """Anything that is sliced like an array: a mapped file, pages or chunks."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple[slice, ...]], Array]  # Any thread or machine may call it.
    has_windows: bool = True  # False if `read` holds the whole array


def probe_array(stored: Stored, axes: str, metadata: Metadata, reading: Reading) -> Probe:
    metadata = replace(metadata, leading=leading_axes(axes))
    stack = Source(_standard_size(stored.shape, axes), _Windows(stored.read, axes), metadata)
    source = _chosen_page(stack, reading)
    bands = stored.shape[axes.index("c")] if "c" in axes else 1
    layout = source.layout
    header = Header(layout.size, bands, stored.dtype, stored.has_windows, layout.frames or 1)
    return Probe(header, lambda by_windows: source if by_windows else source.loaded())


def _standard_size(shape: tuple[int, ...], axes: str) -> Size:
    return tuple(shape[axes.index(axis)] for axis in leading_axes(axes) + "yx")


def _chosen_page(stack: Source, reading: Reading) -> Source:
    """With `--page`, or for a command that takes only pictures, this is one plane."""
    if not reading.wants_page:
        return stack
    lengths = tuple(zip(stack.metadata.leading, stack.size, strict=False))
    plane = plane_of(stack, reading.page_index(stack.layout.planes))
    return replace(plane, metadata=replace(plane.metadata, stack=lengths))


class _Windows(Record):
    read: Callable[[tuple[slice, ...]], Array]
    axes: str

    def __call__(self, *box: slice) -> Picture:
        with decoding():
            values = self.read(_stored_index(box, self.axes))
        return Picture(as_pixels(to_standard(values, self.axes)))


def _stored_index(box: Box, axes: str) -> Box:
    sides = dict(zip(leading_axes(axes) + "yx", box, strict=True))
    return tuple(sides.get(axis, ALL) for axis in axes)


class Mapped(Record):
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


def probe_npy(file: BinaryIO, path: Path | None, reading: Reading) -> Probe:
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
    return probe_array(stored, axes, reading.amend(Metadata(array_axes=reading.axes)), reading)


def with_given_axes(probe: Probe, reading: Reading, frames: int | None = None) -> Probe:
    """Apply `--axes` to a picture, or to an animation of so many `frames`.

    Such a file knows its rows and columns, so only its bands and frames can be given new names.
    """
    header = probe.header
    own, size = ("yxc", header.size) if frames is None else ("tyxc", (frames, *header.size))
    given = reading.axes
    if given is None or given in (own, own.removesuffix("c")):
        return probe

    def axes_for(bands: int) -> str:
        axes = named_by_user(given, (*size, bands), own, ends_in_colours=True)
        if axes[-3:-1] != "yx":
            examples = "yxc, yxz or yxt" if frames is None else "tyx or zyx"
            raise InputError(f"the file holds no stack with the axes {given}: give {examples}")
        return axes

    def decode(by_windows: bool) -> Source:
        stored = probe.decode(by_windows)
        source = _chosen_page(_renamed(stored, axes_for(stored.bands)), reading)
        return source if by_windows else source.loaded()

    # A palette or an alpha band may yet change the number of bands, so `decode` looks again.
    shape = *size, header.bands
    axes = axes_for(header.bands)
    layout = Layout.of(_standard_size(shape, axes), leading_axes(axes), None)
    if reading.wants_page and header.has_windows:
        layout = Layout(header.size)
    bands = shape[axes.index("c")] if "c" in axes else 1
    return Probe(replace(header, size=layout.size, bands=bands, frames=layout.frames or 1), decode)


def _renamed(source: Source, axes: str) -> Source:
    """`axes` has a new letter for each of the image's axes, and one for its bands."""
    metadata = replace(source.metadata, leading=leading_axes(axes), animation=None)
    if axes[-1] != "c":
        shared = shared_calibration(metadata.each_band(source.bands))
        bands = (
            (Band(scale=shared.scale, offset=shared.offset, unit=shared.unit),) if shared else ()
        )
        metadata = replace(metadata, bands=bands, profile=None)
    if axes[0] == "c":
        if source.corner().alpha is not None:
            raise InputError("transparent frames cannot be channels: give --axes tyx or zyx")
        metadata = replace(metadata, measured=True, has_channels=True)

    def window(*box: slice) -> Picture:
        *place, bands = _stored_index(box, axes)
        picture = source.window(*place)
        pixels = picture.pixels[..., bands]
        alpha, mask = (
            None
            if cover is None
            else to_standard(np.broadcast_to(cover[..., None], pixels.shape), axes)[..., 0]
            for cover in (picture.alpha, picture.mask)
        )
        return Picture(to_standard(pixels, axes), alpha, mask)

    return Source(_standard_size((*source.size, source.bands), axes), window, metadata)


def unpacked(stored: Source, header: Header, scratch: Scratch | None) -> Source:
    """A copy of a picture in plain files, where any window is quick to read.

    `stored` has no separate alpha, as the samples of a TIFF are before they are interpreted.
    """
    if scratch is None:
        return stored
    size = stored.size
    row_bytes = size[1] * header.bands * header.dtype.itemsize
    folder = scratch.drafts.scratch(scratch.output)
    pixel_file, mask_file = (folder / f"{uuid.uuid4().hex}.raw" for _ in range(2))
    with writing(scratch.output), pixel_file.open("wb") as pixels, mask_file.open("wb") as masks:
        for rows in spans(size[0], scratch.budget.limit // 3 / row_bytes):
            picture = stored.window(rows, ALL)
            pixels.writelines(row.tobytes() for row in picture.pixels)
            if picture.mask is not None:
                masks.write(picture.mask.tobytes())
            dtype = picture.pixels.dtype
            bands = picture.pixels.shape[2]
            has_mask = picture.mask is not None
            del picture

    def window(rows: slice, columns: slice) -> Picture:
        def read(path: Path, kind: np.dtype, *more: int) -> Array:
            return np.array(np.memmap(path, kind, "r", shape=(*size, *more))[rows, columns])

        mask = read(mask_file, np.dtype(bool)) if has_mask else None
        return Picture(read(pixel_file, dtype, bands), None, mask)

    return replace(stored, window=window)
