"""An image as a file holds it: upright pixels, transparency and what describes them.

A `Picture` is pixels in memory, and a `Source` hands out windows of an image as pictures. A stack
is a source too, which can be taken apart into its frames or planes.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from msseg.arrays import Array, Mask, rounded
from msseg.errors import InputError
from msseg.image.axes import Layout
from msseg.image.bands import Band, printable
from msseg.image.map_units import ground_spacing
from msseg.image.scene import Scene, as_pixels, find_dead_bands, valid_pixels
from msseg.image.units import METRES, Spacing
from msseg.records import Record
from msseg.tiling.boxes import Box, Size, bounded, intersection, size_of, within
from msseg.tiling.workers import FETCHED_ROWS, spans

Tag = tuple[int, int, int, Any]  # a TIFF tag's code, type, count and value
Resolution = tuple[float, float, int]  # pixels per unit across and down; the unit
INCH, CENTIMETRE = 2, 3  # TIFF's resolution units
IMAGEJ, OME = "ImageJ", "OME"  # the ways in which a microscope's TIFF describes itself


class View(NamedTuple):
    """How an image is shown."""

    bands: tuple[int, ...] | None = None  # from 0: grey, or red, green and blue
    gamma: float = 1  # above 1, it brightens the dark and middle values


USUAL_VIEW = View()


class Animation(NamedTuple):
    milliseconds: tuple[float, ...]  # for each frame
    plays: int  # 0 for no end


class Metadata(Record):
    leading: str = ""  # the axes before the rows: "z", "t" or "tz"
    # The leading axes, with their lengths, of the stack that this plane is a page of
    stack: tuple[tuple[str, int], ...] = ()
    array_axes: str | None = None  # the order of a .npy file's axes, if the user named it
    spacing: Spacing | None = None  # A map's is in its geotags, unless the user gave another.
    frame_seconds: float | None = None
    animation: Animation | None = None
    # How far the first pixel lies from the zero of the stage or scanner, in pixels along Z, Y and X
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    nifti_header: bytes | None = None  # for the directions of the axes in the scanner
    holds_labels: bool = False
    nodata: float | None = None
    resolution: Resolution | None = None
    geotags: tuple[Tag, ...] = ()
    profile: bytes | None = None  # the ICC profile of RGB pixels that are not sRGB
    bands: tuple[Band, ...] = ()  # It may end early: see `each_band`.
    dialect: str | None = None  # IMAGEJ or OME
    has_channels: bool = False  # The bands are a microscope's channels, stored as pages.
    band_numbers: tuple[int, ...] | None = None  # in the file, if only some were chosen
    measured: bool = False  # known to hold measurements rather than a picture
    dead_bands: tuple[int, ...] = ()  # see `Scene`
    is_tiff: bool = False
    view: View = USUAL_VIEW

    def each_band(self, count: int) -> list[Band]:
        return [*self.bands, *[Band()] * count][:count]

    def names(self, count: int) -> list[str]:
        """Empty for a band that has none."""
        return [printable(band.name) for band in self.each_band(count)]

    def placement(self) -> "Metadata":
        """What holds for any image on the same grid."""
        return Metadata(
            leading=self.leading,
            array_axes=self.array_axes,
            spacing=self.spacing,
            frame_seconds=self.frame_seconds,
            animation=self.animation,
            origin=self.origin,
            nifti_header=self.nifti_header,
            resolution=self.resolution,
            geotags=self.geotags,
            dialect=self.dialect,
        )

    @property
    def dpi(self) -> tuple[float, float] | None:
        across, down, unit = self.resolution or (0, 0, 0)
        scale = {INCH: 1, CENTIMETRE: 2.54}.get(unit)
        return (across * scale, down * scale) if scale else None


class Picture(Record):
    pixels: Array  # (rows, columns, bands), after the leading axes if there are any
    alpha: Array | None = None  # without bands, of the pixels' type, not premultiplied
    mask: Mask | None = None  # GDAL's validity mask

    @classmethod
    def split(cls, samples: Array, has_alpha: bool) -> Self:
        samples = np.atleast_3d(samples)
        return cls(samples[..., :-1], samples[..., -1]) if has_alpha else cls(samples)

    @classmethod
    def stacked(cls, pictures: Sequence["Picture"]) -> "Picture":
        """Along a new first axis."""
        if len(pictures) == 1:
            return pictures[0].map(lambda array: array[None])
        parts: Any = zip(*((p.pixels, p.alpha, p.mask) for p in pictures), strict=True)
        pixels, alpha, mask = (None if part[0] is None else np.stack(part) for part in parts)
        return cls(np.asarray(pixels), alpha, mask)

    @classmethod
    def of_bands(cls, parts: Sequence["Picture"], mask: Mask | None = None) -> "Picture":
        """In a type that holds them all. A part's own gaps become NaN, or else gaps in the mask."""
        pixels = np.concatenate([part.pixels for part in parts], axis=-1)
        stop = 0
        for part in parts:
            start = stop
            stop += part.pixels.shape[-1]
            if part.mask is not None and pixels.dtype.kind == "f":
                pixels[~part.mask, start:stop] = np.nan
            elif part.mask is not None:
                mask = part.mask if mask is None else mask & part.mask
        return cls(pixels, None, mask)

    @classmethod
    def assembled(cls, box: Box, parts: Iterable[tuple[Box, "Picture"]]) -> "Picture":
        """A window, from at least one picture that reaches into it. The rest of it is zeros."""
        window = None
        for place, picture in parts:
            window = window or picture.blank(size_of(box))
            common = intersection(box, place)
            window.paste(within(common, box), picture.part(within(common, place)))
        assert window
        return window

    @property
    def samples(self) -> Array:
        if self.alpha is None:
            return self.pixels
        return np.concatenate([self.pixels, self.alpha[..., None]], axis=-1)

    def unpremultiplied(self) -> "Picture":
        """For a file that stores its colours multiplied by their alpha."""
        if self.alpha is None:
            return self
        cover = np.where(self.alpha > 0, self.alpha / opaque(self.alpha.dtype), 1)
        return replace(self, pixels=rounded(self.pixels / cover[..., None], self.pixels.dtype))

    def map(self, change: Callable[[Array], Array]) -> "Picture":
        alpha, mask = (None if part is None else change(part) for part in (self.alpha, self.mask))
        return Picture(change(self.pixels), alpha, mask)

    def part(self, box: Box) -> "Picture":
        return self.map(lambda array: array[box])

    def blank(self, size: Size) -> "Picture":
        """Zeros of the same kind, in another size."""
        return self.map(lambda array: np.zeros(size + array.shape[len(size) :], array.dtype))

    def paste(self, box: Box, other: "Picture") -> None:
        for own, new in zip(vars(self).values(), vars(other).values(), strict=True):
            if own is not None:
                own[box] = new


class Held(Record):
    """The windows of a picture in memory."""

    picture: Picture

    def __call__(self, *box: slice) -> Picture:
        return self.picture.part(box)


class Source(Record):
    """An image that hands out windows of itself, from memory, from a file or by computing them."""

    size: Size  # along the leading axes, the rows and the columns
    window: Callable[..., Picture]  # takes a slice for each of those
    metadata: Metadata = Metadata()
    user_mask: "Source | None" = None

    @classmethod
    def of(cls, picture: Picture, metadata: Metadata, orientation: int = 1) -> Self:
        upright = picture.map(lambda array: _upright(array, orientation))
        if orientation in (5, 6, 7, 8) and metadata.resolution:
            across, down, unit = metadata.resolution
            metadata = replace(metadata, resolution=(down, across, unit))
        if orientation in (5, 6, 7, 8) and (spacing := metadata.spacing):
            metadata = replace(metadata, spacing=Spacing(spacing[:-3:-1], spacing.unit))
        return cls(upright.pixels.shape[:-1], Held(upright), metadata)

    @functools.cached_property
    def layout(self) -> Layout:
        spacing = self.metadata.spacing or ground_spacing(self.metadata.geotags)
        if spacing and len(spacing) == 2 and "z" in self.metadata.leading:
            spacing = None  # The file gives no step along Z.
        return Layout.of(self.size, self.metadata.leading, spacing)

    def loaded(self, orientation: int = 1) -> "Source":
        """The same image, held in memory."""
        return Source.of(self.part(), self.metadata, orientation)

    def part(self, *box: slice) -> Picture:
        """A window. The axes that `box` leaves out are taken whole."""
        return self.window(*bounded(box, self.size))

    def corner(self) -> Picture:
        """One pixel, which shows the type, the bands and the kind of transparency."""
        return self._corner

    @functools.cached_property
    def _corner(self) -> Picture:
        return self.window(*[slice(0, 1)] * len(self.size)).map(np.copy)

    @property
    def bands(self) -> int:
        return int(self.corner().pixels.shape[-1])

    @property
    def dtype(self) -> np.dtype:
        return self.corner().pixels.dtype

    def pixels(self, *box: slice) -> Array:
        return self.part(*box).pixels

    def scene(self, *box: slice) -> Scene:
        return self.scene_of(self.part(*box), *box)

    def scene_of(self, picture: Picture, *box: slice) -> Scene:
        masks: list[Any] = [part > 0 for part in (picture.alpha, picture.mask) if part is not None]
        if self.user_mask:  # It may lack the first axes, and then holds all along them.
            is_chosen = self.user_mask.chosen(*bounded(box, self.size)[-len(self.user_mask.size) :])
            masks.append(np.broadcast_to(is_chosen, picture.pixels.shape[:-1]))
        mask = np.logical_and.reduce(masks) if masks else None
        pixels = as_pixels(picture.pixels)
        dead = self.metadata.dead_bands
        valid = valid_pixels(pixels, mask, self.metadata.nodata, dead)
        return Scene(pixels, valid, self.metadata.measured, dead, self.metadata.profile)

    def chosen(self, *box: slice) -> Mask:
        """Where this image, as a mask, lets pixels in."""
        scene = self.scene(*box)
        is_set = np.asarray(scene.pixels.any(axis=-1))
        return is_set if scene.valid is None else is_set & scene.valid

    def without_dead_bands(self, boxes: Iterable[Box] | None = None) -> "Source":
        """A band that has no valid pixel stays in the outputs, but takes no part in the work.

        `boxes` are the parts of a picture that count, if not all do.
        """
        first_row = [slice(0, 1)]  # which nearly always settles it
        everywhere = (
            (*(slice(i, i + 1) for i in plane), rows)
            for plane in np.ndindex(self.size[:-2])
            for rows in first_row + spans(self.size[-2], FETCHED_ROWS)
        )
        parts = (self.pixels(*box)[(0,) * (len(self.size) - 2)] for box in boxes or everywhere)
        dead = find_dead_bands(parts, self.metadata.nodata, self.metadata.band_numbers)
        return replace(self, metadata=replace(self.metadata, dead_bands=dead))

    def with_spacing(self, spacing: Spacing) -> "Source":
        """The user's, in place of the file's. A map stays where its tags place it."""
        spacing = spacing.for_axes(len(self.layout.size))
        metadata = replace(self.metadata, spacing=spacing)
        if spacing.unit and not metadata.geotags:
            metadata = replace(metadata, resolution=resolution_of(spacing))
        return replace(self, metadata=metadata)

    def with_bands(self, numbers: tuple[int, ...]) -> "Source":
        """Bands count from 1. An alpha band comes last, and is plain data once it is named."""
        corner = self.corner()
        bands, available = corner.pixels.shape[-1], corner.samples.shape[-1]
        if max(numbers) > available:
            raise InputError(f"there is no band {max(numbers)}: the image has {available}")

        def window(*box: slice) -> Picture:
            picture = self.window(*box)
            if max(numbers) > bands:
                picture = Picture(picture.samples, None, picture.mask)
            return replace(picture, pixels=picture.pixels[..., [n - 1 for n in numbers]])

        old = self.metadata
        described = old.each_band(available)
        metadata = replace(
            old,
            band_numbers=numbers,
            bands=tuple(described[number - 1] for number in numbers),
            profile=old.profile if numbers == (1, 2, 3) else None,
        )
        return replace(self, window=window, metadata=metadata)


def resolution_of(spacing: Spacing | None) -> Resolution | None:
    if spacing is None or spacing.unit is None:
        return None
    down, across = (METRES["cm"] / METRES[spacing.unit] / step for step in spacing[-2:])
    return checked_resolution(across, down, CENTIMETRE)


def checked_resolution(across: float, down: float, unit: int) -> Resolution | None:
    return (across, down, unit) if 0 < min(across, down) <= max(across, down) < 2**32 else None


def opaque(dtype: np.dtype) -> float:
    return 1 if dtype.kind in "bf" else np.iinfo(dtype).max


def _upright(array: Array, orientation: int) -> Array:
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    return array[::-1] if orientation in (3, 4, 7, 8) else array


def frames_of(source: Source) -> list[Source]:
    """An image without a time axis is its own only frame."""
    if "t" not in source.metadata.leading:
        return [source]
    return [_first_axis_at(source, index) for index in range(source.size[0])]


def plane_of(source: Source, number: int) -> Source:
    """The planes of all frames are counted through, from 0."""
    for index in np.unravel_index(number, source.size[:-2] or [1])[: len(source.size) - 2]:
        source = _first_axis_at(source, int(index))
    return source


def _first_axis_at(source: Source, index: int) -> Source:
    mask = source.user_mask
    if mask and len(mask.size) == len(source.size):
        mask = _first_axis_at(mask, index)
    metadata = replace(source.metadata, leading=source.metadata.leading[1:])
    if source.metadata.leading == "z":
        plane, row, column = metadata.origin
        metadata = replace(metadata, origin=(plane + index, row, column))
    window = functools.partial(_window_at, source, index)
    return Source(source.size[1:], window, metadata, mask)


def _window_at(source: Source, index: int, *box: slice) -> Picture:
    return source.window(slice(index, index + 1), *box).map(lambda array: array[0])


def series_of(frames: Sequence[Source]) -> Source:
    """Frames of one size and kind, as a time series."""

    def window(times: slice, *box: slice) -> Picture:
        return Picture.stacked([frame.window(*box) for frame in frames[times]])

    metadata = replace(frames[0].metadata, leading="t" + frames[0].metadata.leading)
    return Source((len(frames), *frames[0].size), window, metadata)
