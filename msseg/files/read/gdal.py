"""Read the formats and the sidecars that only GDAL knows, through rasterio."""

import contextlib
import io
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from msseg.errors import InputError
from msseg.extras import load_extra
from msseg.files.band_facts import PRIMARIES, with_facts
from msseg.files.magic import decoding, is_unicode
from msseg.files.read.kept_tiles import KeptTiles
from msseg.files.read.samples import Encoding, interpret
from msseg.files.reading import Reading
from msseg.files.source import Metadata, Picture, Source
from msseg.files.tiff_tags import read_tags
from msseg.files.vrt import local_parts
from msseg.grid.boxes import Blocks
from msseg.scene import equals_nodata

# GDAL asks for each sidecar by name, instead of listing a folder that may be vast.
OPTIONS = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE", "GDAL_CACHEMAX": 32 * 2**20}
NO_SIDECARS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}


@contextlib.contextmanager
def _opened(path: Path, driver: str, **options: str) -> Iterator[Any]:
    rasterio = load_extra("rasterio", "geo", "reading JPEG 2000, VRT, LERC or a vast strip")
    if not is_unicode(path):
        raise InputError("GDAL cannot open a path that is not valid UTF-8: rename it")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with (
        decoding(),
        rasterio.Env(**OPTIONS | options),
        rasterio.open(path, driver=driver, sharing=False) as dataset,
    ):
        yield dataset


def windows_of(path: Path, driver: str, metadata: Metadata, gaps: tuple[Any, ...] = ()) -> Source:
    """The stored samples. Each window opens the file anew, so any thread or machine may ask.

    `gaps` has each band's nodata, if the bands differ in it.
    """
    path = path.resolve()
    with _opened(path, driver, **NO_SIDECARS) as dataset:
        height, width = dataset.shape
        tiles = Blocks((height, width), dataset.block_shapes[0])
        tile_bytes = math.prod(tiles.block) * sum(np.dtype(t).itemsize for t in dataset.dtypes)
        has_mask = [flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"]

    def window(rows: slice, columns: slice) -> Picture:
        area = rows.indices(height)[:2], columns.indices(width)[:2]
        with _opened(path, driver, **NO_SIDECARS) as dataset:
            mask = dataset.read_masks(1, window=area) > 0 if has_mask else None
            if len(set(dataset.dtypes)) == 1 and not gaps:
                return Picture(dataset.read(window=area).transpose(1, 2, 0), None, mask)
            bands = [dataset.read(number, window=area) for number in dataset.indexes]
        pairs = zip(bands, gaps or [None] * len(bands), strict=True)
        parts = [
            Picture(band[..., None], mask=None if nodata is None else ~equals_nodata(band, nodata))
            for band, nodata in pairs
        ]
        return Picture.of_bands(parts, mask)

    if driver == "JP2OpenJPEG":
        return Source((height, width), KeptTiles(window, tiles, tile_bytes), metadata)
    return Source((height, width), window, metadata)


def read_gdal(path: Path, driver: str, reading: Reading) -> Source:
    reading.page_index(1)
    if driver == "VRT":
        local_parts(path)
    with _opened(path.absolute(), driver) as dataset:
        shape = (*dataset.shape, dataset.count)
        dtype = np.result_type(*dataset.dtypes)
        by_windows = reading.admit(shape, dtype, True)
        encoding, metadata = _describe(dataset, reading.values_only)
        gaps = dataset.nodatavals
    if len(set(map(str, gaps))) == 1 or reading.nodata is not None:
        gaps = ()
    else:
        metadata = replace(metadata, nodata=np.nan if dtype.kind == "f" else None)
    source = interpret(windows_of(path, driver, reading.amend(metadata), gaps), encoding)
    return source if by_windows else source.loaded()


def describe(path: Path, driver: str) -> Metadata:
    with _opened(path.absolute(), driver) as dataset:
        return _describe(dataset, values_only=True)[1]


def _describe(dataset: Any, values_only: bool) -> tuple[Encoding, Metadata]:
    """GDAL describes the data in a GeoTIFF of one pixel, which we read like any other."""
    import rasterio
    import tifffile

    dtype = np.result_type(*dataset.dtypes)
    profile = {"count": dataset.count, "dtype": dtype, "nodata": dataset.nodata}
    if not dataset.transform.is_identity:
        profile |= {"crs": dataset.crs, "transform": dataset.transform}
    elif dataset.gcps[0]:
        profile |= {"gcps": dataset.gcps[0], "crs": dataset.gcps[1]}
    with rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", width=1, height=1, **profile) as tiny:
            tiny.scales, tiny.offsets = dataset.scales, dataset.offsets
            tiny.descriptions = dataset.descriptions
            if dataset.colorinterp[0].name == "palette" and not values_only:
                tiny.write_colormap(1, dataset.colormap(1))
        with tifffile.TiffFile(io.BytesIO(memory.read())) as tiff:
            page = tiff.pages.first
            encoding = Encoding.of(page)
            metadata = read_tags(page)
    names = [meaning.name for meaning in dataset.colorinterp]
    if names[:3] != ["red", "green", "blue"]:  # which would be shown anyway
        primaries = [name if name in PRIMARIES else None for name in names]
        metadata = replace(metadata, bands=with_facts(metadata.bands, primary=primaries))
    return replace(encoding, alpha=names.index("alpha") if "alpha" in names else None), metadata
