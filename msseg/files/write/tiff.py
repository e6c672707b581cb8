"""Write a compressed TIFF that opens in a GIS if it is a map, and otherwise in ImageJ.

A description tells ImageJ and OME readers the axes, the size of a pixel and the channels.

A large map gets overviews: smaller copies that let a GIS show all of it at once. They are made from
the windows that are being written anyway. Their tiles wait in a scratch file, so only one row of
tiles of each is in memory.
"""

import contextlib
import functools
import hashlib
import itertools
import math
import tempfile
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile

from msseg.arrays import Array, Mask, limits, rounded
from msseg.files.tiff_tags import GDAL_METADATA, GDAL_NODATA
from msseg.image.bands import printable, shared_calibration, to_gdal_items
from msseg.image.scene import equals_nodata
from msseg.image.source import (
    CENTIMETRE,
    IMAGEJ,
    INCH,
    OME,
    Metadata,
    Picture,
    Source,
    Tag,
    plane_of,
    resolution_of,
)
from msseg.records import Record
from msseg.tiling.boxes import (
    CELL_PIXELS,
    CELL_ROWS,
    Blocks,
    Box,
    Size,
    intersection,
    size_of,
    within,
)
from msseg.tiling.workers import Streams, spans

TILE = CELL_ROWS
REDUCED, MASK = 1, 4  # TIFF's kinds of page
WORTHWHILE_PIXELS = 2**16  # in a task
STRIP_ROWS, STRIP_PIXELS = 32, 8192  # a strip has at least as many
CLASSIC_BYTES = 3.5e9  # Deflate and overviews add a little, and a classic TIFF ends at 4 GiB.
IMAGEJ_PIXELS = 2**31 - 1  # in a Java array
OME_UNITS = {"um": "µm", "A": "Å"}
LONGEST_WITHOUT = 2048  # pixels a side, which about fill a screen
# An overview of half the size would add a quarter to the file and to the time of writing it.
FIRST_FACTOR = 4

Extent = tuple[int, int]  # where a tile's bytes start in the scratch file, and how many they are


def write_tiff(path: Path, source: Source, workers: Streams) -> None:
    """The workers compute and compress a window each, so the image is never in memory whole."""
    metadata = source.metadata
    *leading, rows, columns = source.size
    bands = source.bands
    samples = source.corner().samples.shape[-1]
    dtype = np.dtype(np.uint8) if source.dtype.kind == "b" else source.dtype
    is_big = math.prod(source.size) * samples * dtype.itemsize > CLASSIC_BYTES
    # ImageJ reads no tiles, while a GIS needs them to show a part of a scene quickly.
    is_vast = rows * columns * samples * dtype.itemsize > CLASSIC_BYTES
    is_tiled = bool(metadata.geotags) or is_vast or rows * columns > IMAGEJ_PIXELS
    # ImageJ ignores the predictor of Deflate data, and would show wrong values.
    has_predictor = is_tiled and dtype.kind in "ui" and dtype.itemsize <= 2
    colours = 3 if bands == 3 and not metadata.measured else 1
    has_channels = metadata.has_channels or (bool(leading) and colours == 1)
    is_paged = has_channels and samples == bands > 1
    part = (
        (TILE, TILE) if is_tiled else (min(max(STRIP_ROWS, STRIP_PIXELS // columns), rows), columns)
    )
    masks: list[bytes] = []  # gathered with the pixels, and written after them

    def parts() -> Iterator[bytes]:
        planes = range(source.layout.planes)
        pages = spans(samples, 1 if is_paged else samples)
        boxes = list(_windows((rows, columns), part, is_one_of_many=bool(leading)))
        places = itertools.product(planes, pages, boxes)
        for window in workers.stream(compressor.compress, places):
            masks.extend(window.mask_parts)
            if overviews and window.reduced:
                overviews.add(window.box, window.reduced)
            yield from window.pixel_parts

    layout: dict[str, Any] = {"tile": (TILE, TILE)} if is_tiled else {"rowsperstrip": part[0]}
    layout["compression"] = "zlib"
    is_interleaved = samples > 1 and not is_paged
    if is_paged:
        page_axes, shape = "CYX", [*leading, bands, rows, columns]
    elif is_interleaved:
        page_axes, shape = "YXS", [*leading, rows, columns, samples]
    else:
        page_axes, shape = "YX", [*leading, rows, columns]
    axes = metadata.leading.upper() + page_axes
    dialect = _dialect_for(path.name, source, dtype, axes, is_big)
    options = _describe(dialect, source, path.name, dtype, axes, shape)
    encoding: dict[str, Any] = layout | {"dtype": dtype, "predictor": has_predictor}
    encoding["photometric"] = "rgb" if colours == 3 and not is_paged else "minisblack"
    if is_interleaved:
        extras = ["unspecified"] * (bands - colours) + ["unassalpha"] * (samples - bands)
        encoding |= {"planarconfig": "contig", "extrasamples": extras}
    mask_encoding: dict[str, Any] = {"dtype": bool, "photometric": "mask", "metadata": None}
    mask_encoding |= layout
    is_imagej = dialect == IMAGEJ and _takes_imagej_mode(dtype)
    is_map = bool(metadata.geotags) and not (leading or is_paged or dialect)
    has_overviews = is_map and _needs_overviews(source.size)
    compressor = _Compressor(source, dtype, part, is_tiled, has_predictor, has_overviews)
    tags = [(*tag, True) for tag in _geotiff_tags(metadata, dtype, is_paged)]
    overviews = None
    with contextlib.ExitStack() as stack:
        if has_overviews:
            spool = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
            overviews = Overviews(source.size, metadata, compressor.deflate, spool)
        writer = stack.enter_context(
            tifffile.TiffWriter(path, bigtiff=is_big, imagej=is_imagej, ome=dialect == OME)
        )
        writer.write(
            parts(),
            shape=shape,
            iccprofile=metadata.profile,
            extratags=tags,
            software="msseg",
            **options,
            **encoding,
        )
        if masks:
            writer.write(iter(masks), shape=source.size, subfiletype=MASK, **mask_encoding)
        encoding["extratags"] = [tag for tag in tags if tag[0] == GDAL_NODATA]
        for size, tiles, mask_tiles in overviews.levels() if overviews else ():
            shape = [*size, samples] if is_interleaved else [*size]
            writer.write(tiles, shape=shape, subfiletype=REDUCED, metadata=None, **encoding)
            if masks:
                writer.write(mask_tiles, shape=size, subfiletype=REDUCED | MASK, **mask_encoding)


def _windows(size: tuple[int, int], part: tuple[int, int], is_one_of_many: bool) -> Blocks:
    """Boxes of whole tiles or strips, which follow each other in the file."""
    most_parts = max(CELL_PIXELS // (min(part[0], size[0]) * part[1]), 1)
    across = math.ceil(size[1] / part[1])
    if most_parts < across:
        return Blocks(size, (part[0], most_parts * part[1]))
    down = most_parts // across
    if not is_one_of_many:  # A lone plane is cut finer, so that all threads have work.
        down = min(down, max(TILE // part[0], WORTHWHILE_PIXELS // part[0] // size[1]))
    return Blocks(size, (down * part[0], size[1]))


class _Compressed(NamedTuple):
    box: Box
    pixel_parts: list[bytes]
    mask_parts: list[bytes]
    reduced: Picture | None  # for the first overview


class _Compressor(Record):
    source: Source
    dtype: np.dtype
    part: tuple[int, int]  # the size of a tile or strip
    is_tiled: bool
    has_predictor: bool
    has_overviews: bool

    def compress(self, place: tuple[int, slice, Box]) -> _Compressed:
        """A window's parts for the page that has some samples of a plane, and for the mask."""
        plane, page, box = place
        picture = plane_of(self.source, plane).window(*box)
        samples = picture.samples[..., page].astype(self.dtype, copy=False)
        parts = list(Blocks(size_of(box), self.part))
        pixels = [self.deflate(samples[part]) for part in parts]
        masks = []
        if picture.mask is not None and not page.start:
            masks = [self.deflate(picture.mask[part][..., None]) for part in parts]
        small = None
        if self.has_overviews:
            stored = Picture.split(samples, picture.alpha is not None)
            small = reduced(replace(stored, mask=picture.mask), FIRST_FACTOR, self.source.metadata)
        return _Compressed(box, pixels, masks, small)

    def deflate(self, part: Array) -> bytes:
        if self.is_tiled and part.shape[:2] != self.part:
            part = np.pad(part, [(0, TILE - part.shape[0]), (0, TILE - part.shape[1]), (0, 0)])
        if part.dtype == bool:
            part = np.packbits(part, axis=1)
        elif self.has_predictor:
            differences = part.copy()
            np.subtract(part[:, 1:], part[:, :-1], out=differences[:, 1:])
            part = differences
        data: Any = np.ascontiguousarray(part)
        return bytes(imagecodecs.deflate_encode(data, level=1))


def _geotiff_tags(metadata: Metadata, dtype: np.dtype, is_paged: bool) -> list[Tag]:
    tags = list(metadata.geotags)
    nodata = metadata.nodata
    lowest, highest = limits(dtype)
    if nodata is not None and (dtype.kind == "f" or lowest <= nodata <= highest):
        tags.append((GDAL_NODATA, 2, 0, f"{nodata:.17g}"))
    if items := to_gdal_items(metadata.bands, is_paged):
        tags.append((GDAL_METADATA, 2, 0, items.encode()))
    return tags


def _dialect_for(name: str, source: Source, dtype: np.dtype, axes: str, is_big: bool) -> str | None:
    """Channels, planes and frames are pages, which need a description that says so."""
    metadata = source.metadata
    fits_ome = dtype.char in "bBhHiIfd"
    if name.lower().endswith((".ome.tif", ".ome.tiff")) or metadata.dialect == OME:
        return OME if fits_ome else None
    is_scientific = metadata.dialect or metadata.spacing or metadata.leading or "C" in axes
    if metadata.geotags or not is_scientific:
        return None
    is_rgb = source.corner().samples.shape[-1] == source.bands == 3 and dtype == np.uint8
    if not metadata.leading:  # A lone colour picture needs no description.
        is_rgb = False
    # Under ImageJ's description, tifffile takes a lone column for the axis of samples.
    fits_size = not is_big and source.size[-1] > 1
    if (is_rgb if "S" in axes else dtype.char in "BhHIf") and fits_size:
        return IMAGEJ
    return OME if metadata.leading and fits_ome else None


def _describe(
    dialect: str | None, source: Source, name: str, dtype: np.dtype, axes: str, shape: list[int]
) -> dict[str, Any]:
    """The options for tifffile's `write`."""
    metadata = source.metadata
    spacing = source.layout.spacing if metadata.spacing else None
    across, down, unit = metadata.resolution or resolution_of(spacing) or (1, 1, 1)
    options: dict[str, Any] = {"resolution": (across, down), "resolutionunit": unit}
    fields: dict[str, Any] = {"axes": axes} if axes not in ("YX", "YXS") else {}
    names = metadata.names(source.bands) if "S" not in axes else []
    if dialect == OME:
        # tifffile would draw a new identifier each time, and outputs would never be the same.
        digest = hashlib.sha256(repr((name, metadata.resolution, names)).encode()).digest()
        fields["UUID"] = str(uuid.UUID(bytes=digest[:16], version=4))
        fields |= _ome_sizes(source) | _ome_positions(source, axes)
        fields |= _ome_channels(source) if "S" not in axes else {}
    elif dialect == IMAGEJ:
        # A step along Z also tells a true scale in centimetres from a printer's.
        if spacing and (metadata.leading or not metadata.resolution):
            options = {"resolution": (1 / spacing[-1], 1 / spacing[-2])}
            options["resolutionunit"] = 1
            fields["unit"] = spacing.unit or "pixel"
            if "Z" in axes or spacing.unit == "cm":
                fields["spacing"] = spacing[0]
        elif unit in (CENTIMETRE, INCH):
            fields["unit"] = "cm" if unit == CENTIMETRE else "inch"
            if metadata.spacing:
                fields["spacing"] = 1 / across
        for axis, place in zip("zyx", metadata.origin, strict=True):
            if place and axis.upper() in axes:
                fields[f"{axis}origin"] = -place
        if metadata.frame_seconds and "T" in axes:
            fields["finterval"] = metadata.frame_seconds
        if "C" in axes:
            fields["mode"] = "composite"
        if not _takes_imagej_mode(dtype):
            fields["axes"] = axes
            description = tifffile.imagej_description(shape, rgb=False, **fields)
            return options | {"description": description, "metadata": None}
        fields |= _imagej_channels(source, dtype) if "S" not in axes else {}
    return options | {"metadata": fields if dialect or fields else None}


def _takes_imagej_mode(dtype: np.dtype) -> bool:
    """ImageJ also opens 32-bit labels, but tifffile's mode for it does not write them."""
    return dtype.char != "I"


def _imagej_channels(source: Source, dtype: np.dtype) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    bands = source.metadata.each_band(source.bands)
    if any(names := source.metadata.names(source.bands)):
        fields["Labels"] = names * source.layout.planes
    if all(band.colours for band in bands):
        fields["LUTs"] = [band.colour_table for band in bands]
    ends = [float(end) for band in bands for end in band.shown_range or ()]
    if len(ends) == 2 * len(bands):
        fields |= {"Ranges": ends} if len(bands) > 1 else {"min": ends[0], "max": ends[1]}
    if (band := shared_calibration(bands)) and dtype.kind == "u":
        unit = printable(band.unit).encode("ascii", "replace").decode() or "Gray Value"
        fields |= {"cf": 0, "c0": band.offset, "c1": band.scale, "vunit": unit}
    return fields


def _ome_channels(source: Source) -> dict[str, Any]:
    channels: dict[str, Any] = {}
    bands = source.metadata.each_band(source.bands)
    if any(names := source.metadata.names(source.bands)):
        channels["Name"] = names
    if any(band.colours for band in bands):
        channels["Color"] = [int.from_bytes(b.colour + b"\xff", "big", signed=True) for b in bands]
    return {"Channel": channels} if channels else {}


def _ome_positions(source: Source, axes: str) -> dict[str, Any]:
    """OME has no origin, but a position of the stage for each page."""
    spacing = source.layout.spacing
    origin = source.metadata.origin[-len(source.layout.size) :]
    if not (spacing and spacing.unit and any(origin)):
        return {}
    pages = np.arange(source.layout.planes).repeat(source.bands if "C" in axes else 1)
    planes: dict[str, Any] = {}
    for axis, place, step in zip("XYZ", origin[::-1], spacing[::-1], strict=False):
        places = place + (pages % source.layout.size[0] if axis == "Z" else 0 * pages)
        planes[f"Position{axis}"] = (places * step).tolist()
        planes[f"Position{axis}Unit"] = [OME_UNITS.get(spacing.unit, spacing.unit)] * len(pages)
    return {"Plane": planes}


def _ome_sizes(source: Source) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    metadata = source.metadata
    spacing = source.layout.spacing
    if spacing and spacing.unit and not metadata.geotags:
        for axis, step in zip("XYZ", spacing[::-1], strict=False):
            fields[f"PhysicalSize{axis}"] = step
            fields[f"PhysicalSize{axis}Unit"] = OME_UNITS.get(spacing.unit, spacing.unit)
    elif metadata.dialect == OME and metadata.resolution and metadata.resolution[2] == CENTIMETRE:
        for axis, dots in zip("XY", metadata.resolution, strict=False):  # Z's step is not known.
            fields[f"PhysicalSize{axis}"] = float(f"{1e4 / dots:.12g}")
    if metadata.frame_seconds and "t" in metadata.leading:
        fields["TimeIncrement"] = metadata.frame_seconds
    return fields


def _needs_overviews(size: Size) -> bool:
    return max(size) > LONGEST_WITHOUT


def reduced(picture: Picture, factor: int, metadata: Metadata) -> Picture:
    """The mean of each square of pixels. For labels, and next to gaps, it is one of the pixels."""
    margins = [(0, -length % factor) for length in picture.pixels.shape[:2]]
    if any(after for _, after in margins):
        picture = picture.map(lambda a: np.pad(a, [*margins, (0, 0)][: a.ndim], mode="edge"))
    nearest = picture.map(lambda array: array[factor // 2 :: factor, factor // 2 :: factor].copy())
    if metadata.holds_labels:
        return nearest
    with np.errstate(invalid="ignore", over="ignore"):
        sums = _summed(picture.pixels, factor, np.result_type(picture.pixels, np.float32))
        means = rounded(sums / factor**2, picture.pixels.dtype)
    is_mean = np.isfinite(sums)
    for cover in picture.alpha, picture.mask:
        if cover is not None:
            is_mean &= _nowhere(cover == 0, factor)[..., None]
    if metadata.nodata is not None:
        is_mean &= _nowhere(equals_nodata(picture.pixels, metadata.nodata), factor)
        is_mean &= ~equals_nodata(means, metadata.nodata)
    np.copyto(nearest.pixels, means, where=is_mean)
    return nearest


def _nowhere(flags: Mask, factor: int) -> Mask:
    return ~_summed(flags, factor, np.dtype(bool))


def _summed(values: Array, factor: int, dtype: np.dtype) -> Array:
    """Over squares. Adding whole rows and columns is much quicker than reducing short axes."""
    add = functools.partial(np.add, dtype=dtype)
    rows: Array = functools.reduce(add, (values[start::factor] for start in range(factor)))
    return functools.reduce(add, (rows[:, start::factor] for start in range(factor)))


class Overviews:
    """One overview, which hands its finished tiles on to the next, of half its size."""

    def __init__(
        self,
        larger: Size,
        metadata: Metadata,
        compress: Callable[[Array], bytes],
        spool: IO[bytes],
        factor: int = FIRST_FACTOR,
    ) -> None:
        size = tuple(math.ceil(length / factor) for length in larger)
        self._tiles = Blocks(size, (TILE, TILE))
        self._factor = factor
        self._metadata = metadata
        self._compress = compress
        self._spool = spool
        self._unfinished: dict[int, Picture] = {}
        self._pixel_extents: list[Extent] = []
        self._mask_extents: list[Extent] = []
        self._next = Overviews(size, metadata, compress, spool, 2) if max(size) > TILE else None

    def add(self, larger: Box, picture: Picture) -> None:
        """`picture` is a box of the larger image, reduced. Boxes must come in raster order."""
        box = tuple(slice(s.start // self._factor, -(-s.stop // self._factor)) for s in larger)
        for number, tile in self._tiles.touching(box):
            if number not in self._unfinished:
                self._unfinished[number] = picture.blank(size_of(tile))
            part = intersection(box, tile)
            self._unfinished[number].paste(within(part, tile), picture.part(within(part, box)))
            if all(own.stop == whole.stop for own, whole in zip(part, tile, strict=True)):
                self._finish(tile, self._unfinished.pop(number))

    def levels(self) -> Iterator[tuple[Size, Iterator[bytes], Iterator[bytes]]]:
        """Each overview's size, its compressed tiles, and those of its mask."""
        yield self._tiles.size, self._read(self._pixel_extents), self._read(self._mask_extents)
        if self._next:
            yield from self._next.levels()

    def _finish(self, tile: Box, picture: Picture) -> None:
        self._pixel_extents.append(self._store(picture.samples))
        if picture.mask is not None:
            self._mask_extents.append(self._store(picture.mask[..., None]))
        if self._next:
            self._next.add(tile, reduced(picture, 2, self._metadata))

    def _store(self, samples: Array) -> Extent:
        start = self._spool.tell()
        return start, self._spool.write(self._compress(samples))

    def _read(self, extents: list[Extent]) -> Iterator[bytes]:
        for start, length in extents:
            self._spool.seek(start)
            yield self._spool.read(length)
