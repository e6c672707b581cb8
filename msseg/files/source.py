"""An image as a file holds it: upright pixels, transparency and what describes them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from msseg.arrays import ALL, Array, Mask
from msseg.errors import InputError
from msseg.scene import Scene, as_pixels, find_dead_bands, valid_pixels
from msseg.workers import FETCHED_ROWS, spans

Tag = tuple[int, int, int, Any]  # a TIFF tag's code, type, count and value
Resolution = tuple[float, float, int]  # pixels per unit across and down; the unit
INCH, CENTIMETRE = 2, 3  # TIFF's resolution units
IMAGEJ, OME = "ImageJ", "OME"  # the ways in which a microscope's TIFF describes itself


class BandItem(NamedTuple):
    """A band's name, scale or offset, as GDAL keeps them."""

    band: int  # from 0
    role: str
    text: str  # escaped for XML


@dataclass(frozen=True)
class Metadata:
    nodata: float | None = None
    resolution: Resolution | None = None
    geotags: tuple[Tag, ...] = ()
    profile: bytes | None = None  # the ICC profile of RGB pixels that are not sRGB
    band_items: tuple[BandItem, ...] = ()
    colour_tables: tuple[Array, ...] = ()  # in which ImageJ shows each channel
    dialect: str | None = None  # IMAGEJ or OME
    has_channels: bool = False  # The bands are a microscope's channels, stored as pages.
    band_numbers: tuple[int, ...] | None = None  # in the file, if only some were chosen
    measured: bool = False  # known to hold measurements rather than a picture
    dead_bands: tuple[int, ...] = ()  # see `Scene`
    is_tiff: bool = False

    @property
    def dpi(self) -> tuple[float, float] | None:
        across, down, unit = self.resolution or (0, 0, 0)
        scale = {INCH: 1, CENTIMETRE: 2.54}.get(unit)
        return (across * scale, down * scale) if scale else None


@dataclass(frozen=True)
class Picture:
    pixels: Array  # (rows, columns, bands)
    alpha: Array | None = None  # (rows, columns), of the pixels' type, not premultiplied
    mask: Mask | None = None  # GDAL's validity mask

    @classmethod
    def split(cls, samples: Array, has_alpha: bool) -> Self:
        samples = np.atleast_3d(samples)
        return cls(samples[..., :-1], samples[..., -1]) if has_alpha else cls(samples)

    @property
    def samples(self) -> Array:
        return self.pixels if self.alpha is None else np.dstack([self.pixels, self.alpha])

    def map(self, change: Callable[[Array], Array]) -> "Picture":
        alpha, mask = (None if part is None else change(part) for part in (self.alpha, self.mask))
        return Picture(change(self.pixels), alpha, mask)


@dataclass(frozen=True)
class Held:
    """The windows of a picture in memory."""

    picture: Picture

    def __call__(self, rows: slice, columns: slice) -> Picture:
        return self.picture.map(lambda array: array[rows, columns])


@dataclass(frozen=True)
class Source:
    """An image that hands out windows of itself, from memory, from a file or by computing them."""

    size: tuple[int, int]  # rows and columns
    window: Callable[[slice, slice], Picture]
    metadata: Metadata = Metadata()
    user_mask: "Source | None" = None

    @classmethod
    def of(cls, picture: Picture, metadata: Metadata, orientation: int = 1) -> Self:
        upright = picture.map(lambda array: _upright(array, orientation))
        if orientation in (5, 6, 7, 8) and metadata.resolution:
            across, down, unit = metadata.resolution
            metadata = replace(metadata, resolution=(down, across, unit))
        size = upright.pixels.shape[0], upright.pixels.shape[1]
        return cls(size, Held(upright), metadata)

    def loaded(self, orientation: int = 1) -> "Source":
        """The same image, held in memory."""
        return Source.of(self.window(ALL, ALL), self.metadata, orientation)

    def corner(self) -> Picture:
        """One pixel, which shows the type, the bands and the kind of transparency."""
        return self.window(slice(0, 1), slice(0, 1))

    def pixels(self, rows: slice, columns: slice = ALL) -> Array:
        return self.window(rows, columns).pixels

    def scene(self, rows: slice = ALL, columns: slice = ALL) -> Scene:
        return self.scene_of(self.window(rows, columns), rows, columns)

    def scene_of(self, picture: Picture, rows: slice, columns: slice) -> Scene:
        masks: list[Any] = [part > 0 for part in (picture.alpha, picture.mask) if part is not None]
        if self.user_mask:
            chosen = self.user_mask.scene(rows, columns)
            masks.append(chosen.pixels.any(axis=2) & (chosen.valid is None or chosen.valid))
        mask = np.logical_and.reduce(masks) if masks else None
        pixels = as_pixels(picture.pixels)
        dead = self.metadata.dead_bands
        valid = valid_pixels(pixels, mask, self.metadata.nodata, dead)
        return Scene(pixels, valid, self.metadata.measured, dead, self.metadata.profile)

    def without_dead_bands(self) -> "Source":
        """A band that has no valid pixel stays in the outputs, but takes no part in the work."""
        first_row = [slice(0, 1)]  # which nearly always settles it
        parts = map(self.pixels, first_row + spans(self.size[0], FETCHED_ROWS))
        dead = find_dead_bands(parts, self.metadata.nodata, self.metadata.band_numbers)
        return replace(self, metadata=replace(self.metadata, dead_bands=dead))

    def with_bands(self, numbers: tuple[int, ...]) -> "Source":
        """Bands count from 1. An alpha band comes last, and is plain data once it is named."""
        corner = self.corner()
        bands, available = corner.pixels.shape[2], corner.samples.shape[2]
        if max(numbers) > available:
            raise InputError(f"there is no band {max(numbers)}: the file has {available}")

        def window(rows: slice, columns: slice) -> Picture:
            picture = self.window(rows, columns)
            if max(numbers) > bands:
                picture = Picture(picture.samples, None, picture.mask)
            return replace(picture, pixels=picture.pixels[..., [n - 1 for n in numbers]])

        old, tables = self.metadata, self.metadata.colour_tables
        items = tuple(
            item._replace(band=band)
            for band, number in enumerate(numbers)
            for item in old.band_items
            if item.band == number - 1
        )
        metadata = replace(
            old,
            band_numbers=numbers,
            band_items=items,
            colour_tables=tuple(tables[n - 1] for n in numbers if n <= len(tables)),
            profile=old.profile if numbers == (1, 2, 3) else None,
        )
        return replace(self, window=window, metadata=metadata)


@dataclass(frozen=True)
class Reading:
    """How to read a file."""

    page: int | None = None
    bands: tuple[int, ...] | None = None
    nodata: float | None = None
    threads: int = 1
    # Told the shape and type in the header, and whether the file can be read by windows.
    # It answers whether it should be, or raises to refuse the file.
    admit: Callable[[tuple[int, int, int], np.dtype, bool], bool] = lambda *_: False
    # Given an image whose windows are slow, and its bytes a pixel, it may return a quicker copy.
    unpack: Callable[[Source, int], Source] = lambda source, _: source
    values_only: bool = False  # as for a mask: the stored values, whatever colours show them
    sidecar: Metadata | None = None  # what GDAL finds with the files beside the image

    def amend(self, metadata: Metadata) -> Metadata:
        """A sidecar overrides the file, and the user overrides both."""
        if beside := self.sidecar:
            metadata = replace(
                metadata,
                geotags=beside.geotags or metadata.geotags,
                band_items=beside.band_items or metadata.band_items,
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


def opaque(dtype: np.dtype) -> float:
    return 1 if dtype.kind in "bf" else np.iinfo(dtype).max


def _upright(array: Array, orientation: int) -> Array:
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    return array[::-1] if orientation in (3, 4, 7, 8) else array
