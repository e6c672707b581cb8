"""Write a tiled, compressed and georeferenced TIFF."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from msseg.arrays import ALL, Array
from msseg.features.space import limits
from msseg.files.source import Metadata, Source, Tag
from msseg.files.tiff import GDAL_METADATA, GDAL_NODATA
from msseg.workers import FETCHED_ROWS, spans

TILE = FETCHED_ROWS


def write_tiff(path: Path, source: Source, threads: int) -> None:
    """One row of tiles at a time, so that the image never needs to be in memory whole."""
    corner, metadata, (rows, columns) = source.corner(), source.metadata, source.size
    bands, samples, dtype = corner.pixels.shape[2], corner.samples.shape[2], corner.pixels.dtype
    dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
    colours = 3 if bands == 3 and not metadata.measured else 1
    tags = _geotiff_tags(metadata, dtype)
    packed_masks = []

    def tiles() -> Iterator[Array]:
        for strip in spans(rows, TILE):
            picture = source.window(strip, ALL)
            if picture.mask is not None:
                packed_masks.append(np.packbits(picture.mask, axis=1))
            yield from _cut(picture.samples.astype(dtype, copy=False))

    def mask_tiles() -> Iterator[Array]:
        for packed in packed_masks:
            yield from _cut(np.unpackbits(packed, axis=1, count=columns).view(bool))

    shared: dict[str, Any] = {
        "tile": (TILE, TILE),
        "compression": "zlib",
        "compressionargs": {"level": 1},
        "metadata": None,
        "maxworkers": threads,
        "buffersize": 2**24,
    }
    is_big = rows * columns * samples * dtype.itemsize > 3.5e9
    with tifffile.TiffWriter(path, bigtiff=is_big) as writer:
        writer.write(
            tiles(),
            shape=(rows, columns, samples) if samples > 1 else (rows, columns),
            dtype=dtype,
            photometric="rgb" if colours == 3 else "minisblack",
            planarconfig="contig" if samples > 1 else None,
            extrasamples=[0] * (bands - colours) + [2] * (samples - bands),
            predictor=dtype.kind in "ui" and dtype.itemsize <= 2,
            resolution=metadata.resolution[:2] if metadata.resolution else None,
            resolutionunit=metadata.resolution[2] if metadata.resolution else None,
            extratags=[(*tag, True) for tag in tags],
            software="msseg",
            **shared,
        )
        if packed_masks:
            writer.write(
                mask_tiles(),
                shape=source.size,
                dtype=bool,
                photometric="mask",
                subfiletype=4,
                **shared,
            )


def _geotiff_tags(metadata: Metadata, dtype: np.dtype) -> list[Tag]:
    tags, nodata, (lowest, highest) = list(metadata.geotags), metadata.nodata, limits(dtype)
    if nodata is not None and (dtype.kind == "f" or lowest <= nodata <= highest):
        tags.append((GDAL_NODATA, 2, 0, f"{nodata:.17g}"))
    if items := "".join(
        f'<Item name="{role.upper()}" sample="{band}" role="{role}">{text}</Item>'
        for band, role, text in metadata.band_items
    ):
        tags.append((GDAL_METADATA, 2, 0, f"<GDALMetadata>{items}</GDALMetadata>".encode()))
    return tags


def _cut(strip: Array) -> Iterator[Array]:
    return (strip[:, columns] for columns in spans(strip.shape[1], TILE))
