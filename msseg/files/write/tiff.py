"""Write a compressed TIFF that opens in a GIS if it is a map, and otherwise in ImageJ."""

import functools
import hashlib
import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from html import unescape
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from msseg.arrays import Array
from msseg.features.space import limits
from msseg.files.source import CENTIMETRE, IMAGEJ, INCH, OME, Metadata, Source, Tag
from msseg.files.tiff_tags import GDAL_METADATA, GDAL_NODATA
from msseg.grid.boxes import CELL_PIXELS, CELL_ROWS, Blocks, Box, size_of
from msseg.workers import Streams, spans

TILE = CELL_ROWS
WORTHWHILE_PIXELS = 2**16  # in a task
STRIP_ROWS, STRIP_PIXELS = 32, 8192  # a strip has at least as many
CLASSIC_BYTES = 3.5e9  # Deflate can enlarge data a little, and a classic TIFF ends at 4 GiB.
IMAGEJ_PIXELS = 2**31 - 1  # in a Java array


def write_tiff(path: Path, source: Source, workers: Streams) -> None:
    """The workers compute and compress a window each, so the image is never in memory whole."""
    corner = source.corner()
    metadata = source.metadata
    rows, columns = source.size
    bands = corner.pixels.shape[2]
    samples = corner.samples.shape[2]
    dtype = corner.pixels.dtype
    dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
    is_big = rows * columns * samples * dtype.itemsize > CLASSIC_BYTES
    # ImageJ reads no tiles, while a GIS needs them to show a part of a scene quickly.
    is_tiled = bool(metadata.geotags) or is_big or rows * columns > IMAGEJ_PIXELS
    # ImageJ ignores the predictor of Deflate data, and would show wrong values.
    has_predictor = is_tiled and dtype.kind in "ui" and dtype.itemsize <= 2
    is_paged = metadata.has_channels and samples == bands > 1
    colours = 3 if bands == 3 and not metadata.measured else 1
    dialect = _dialect(path, metadata, dtype, is_paged or samples == 1)
    part = (
        (TILE, TILE) if is_tiled else (min(max(STRIP_ROWS, STRIP_PIXELS // columns), rows), columns)
    )
    compressor = _Compressor(source, dtype, part, is_tiled, has_predictor)
    masks: list[bytes] = []  # gathered with the pixels, and written after them

    def parts() -> Iterator[bytes]:
        for page in spans(samples, 1 if is_paged else samples):
            job = functools.partial(compressor.compress, page)
            for pixel_parts, mask_parts in workers.stream(job, _windows(source.size, part)):
                masks.extend(mask_parts)
                yield from pixel_parts

    layout: dict[str, Any] = {"tile": (TILE, TILE)} if is_tiled else {"rowsperstrip": part[0]}
    layout["compression"] = "zlib"
    options = _description(dialect, metadata, bands, is_paged, path.name)
    if is_paged:
        options |= {"shape": (bands, rows, columns)}
    elif samples > 1:
        options |= {"shape": (rows, columns, samples), "planarconfig": "contig"}
        extras = ["unspecified"] * (bands - colours) + ["unassalpha"] * (samples - bands)
        options |= {"extrasamples": extras}
    else:
        options |= {"shape": (rows, columns)}
    is_imagej = dialect == IMAGEJ and not is_big
    with tifffile.TiffWriter(path, bigtiff=is_big, imagej=is_imagej, ome=dialect == OME) as writer:
        writer.write(
            parts(),
            dtype=dtype,
            photometric="rgb" if colours == 3 else "minisblack",
            predictor=has_predictor,
            iccprofile=metadata.profile,
            extratags=[(*tag, True) for tag in _geotiff_tags(metadata, dtype)],
            software="msseg",
            **options,
            **layout,
        )
        if masks:
            writer.write(
                iter(masks),
                shape=source.size,
                dtype=bool,
                photometric="mask",
                subfiletype=4,
                metadata=None,
                **layout,
            )


def _windows(size: tuple[int, int], part: tuple[int, int]) -> Blocks:
    """Boxes of whole tiles or strips, which follow each other in the file."""
    most_parts = max(CELL_PIXELS // (min(part[0], size[0]) * part[1]), 1)
    across = math.ceil(size[1] / part[1])
    if most_parts < across:
        return Blocks(size, (part[0], most_parts * part[1]))
    down = min(most_parts // across, max(TILE // part[0], WORTHWHILE_PIXELS // part[0] // size[1]))
    return Blocks(size, (down * part[0], size[1]))


@dataclass(frozen=True)
class _Compressor:
    source: Source
    dtype: np.dtype
    part: tuple[int, int]  # the size of a tile or strip
    is_tiled: bool
    has_predictor: bool

    def compress(self, page: slice, box: Box) -> tuple[list[bytes], list[bytes]]:
        """The window's parts for the page that has these samples, and for the mask."""
        picture = self.source.window(*box)
        samples = picture.samples[..., page].astype(self.dtype, copy=False)
        parts = list(Blocks(size_of(box), self.part))
        pixels = [self._deflate(samples[part]) for part in parts]
        if picture.mask is None or page.start:
            return pixels, []
        return pixels, [self._deflate(picture.mask[part][..., None]) for part in parts]

    def _deflate(self, part: Array) -> bytes:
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


def _dialect(path: Path, metadata: Metadata, dtype: np.dtype, is_grey: bool) -> str | None:
    """Channels are pages, which need a description that says so."""
    if path.name.lower().endswith((".ome.tif", ".ome.tiff")) or metadata.dialect == OME:
        return OME if dtype.char in "bBhHiIfd" else None
    if metadata.geotags or not is_grey or not (metadata.dialect or metadata.has_channels):
        return None
    return IMAGEJ if dtype.char in "BHf" else None


def _description(
    dialect: str | None, metadata: Metadata, bands: int, is_paged: bool, name: str
) -> dict[str, Any]:
    """tifffile's options for the pixel size, and for the channels' names and colours."""
    across, down, unit = metadata.resolution or (1, 1, 1)
    options: dict[str, Any] = {"resolution": (across, down), "resolutionunit": unit}
    fields: dict[str, Any] = {"axes": "CYX"} if is_paged else {}
    named = {i.band: unescape(i.text) for i in metadata.band_items if i.role == "description"}
    names = [named.get(band, "") for band in range(bands)]
    if dialect == OME:
        # tifffile would draw a new identifier each time, and outputs would never be the same.
        digest = hashlib.sha256(repr((name, metadata.resolution, names)).encode()).digest()
        fields["UUID"] = str(uuid.UUID(bytes=digest[:16], version=4))
        if unit == CENTIMETRE:
            fields["PhysicalSizeX"] = float(f"{1e4 / across:.12g}")
            fields["PhysicalSizeY"] = float(f"{1e4 / down:.12g}")
        if named and (is_paged or bands == 1):
            fields["Channel"] = {"Name": names}
    elif dialect == IMAGEJ:
        if unit in (CENTIMETRE, INCH):
            fields["unit"] = "cm" if unit == CENTIMETRE else "inch"
        if named:
            fields["Labels"] = names
        if is_paged:
            fields["mode"] = "composite"
        if is_paged and len(metadata.colour_tables) == bands:
            fields["LUTs"] = list(metadata.colour_tables)
    return options | {"metadata": fields if dialect or is_paged else None}


def _geotiff_tags(metadata: Metadata, dtype: np.dtype) -> list[Tag]:
    tags = list(metadata.geotags)
    nodata = metadata.nodata
    lowest, highest = limits(dtype)
    if nodata is not None and (dtype.kind == "f" or lowest <= nodata <= highest):
        tags.append((GDAL_NODATA, 2, 0, f"{nodata:.17g}"))
    items = "".join(
        f'<Item name="{role.upper()}" sample="{band}" role="{role}">{text}</Item>'
        for band, role, text in metadata.band_items
    )
    if items and not metadata.has_channels:
        tags.append((GDAL_METADATA, 2, 0, f"<GDALMetadata>{items}</GDALMetadata>".encode()))
    return tags
