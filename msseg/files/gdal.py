"""Read windows of large TIFFs, and the formats that only GDAL knows, through rasterio."""

import contextlib
import functools
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.extras import load_extra
from msseg.files.magic import decoding, is_unicode
from msseg.files.samples import Encoding
from msseg.files.source import Metadata, Picture, Reading, Source
from msseg.files.tiff import interpret, read_metadata
from msseg.files.vrt import local_parts

# Without sidecar files, a window holds the same values as the whole image that tifffile reads.
OPTIONS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_CACHEMAX": 32 * 2**20}


@contextlib.contextmanager
def _opened(path: Path, driver: str) -> Iterator[Any]:
    rasterio = load_extra("rasterio", "geo", "reading in tiles, and JPEG 2000, VRT or LERC,")
    if not is_unicode(path):
        raise InputError("GDAL cannot open a path that is not valid UTF-8: rename it")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with (
        decoding(),
        rasterio.Env(**OPTIONS),
        rasterio.open(path, driver=driver, sharing=False) as dataset,
    ):
        yield dataset


def windows_of(path: Path, driver: str, metadata: Metadata) -> Source:
    """The stored samples. Each window opens the file anew, so any thread or machine may ask."""
    path = path.resolve()
    with _opened(path, driver) as dataset:
        height, width = dataset.shape
        has_mask = [flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"]

    def window(rows: slice, columns: slice) -> Picture:
        top, bottom, step = rows.indices(height)
        left, right, _ = columns.indices(width)
        runs, chunks = [(top, bottom)], [(left, right)]
        if step > 1:  # In chunks, the blocks that several rows share stay in GDAL's cache.
            runs = [(row, row + 1) for row in range(top, bottom, step)]
            chunks = [(start, min(start + 4096, right)) for start in range(left, right, 4096)]

        def gather(read: Callable[..., Array]) -> Array:
            return _joined(
                [_joined([read(window=(run, chunk)) for run in runs], -2) for chunk in chunks], -1
            )

        with _opened(path, driver) as dataset:
            mask = gather(functools.partial(dataset.read_masks, 1)) > 0 if has_mask else None
            return Picture(gather(dataset.read).transpose(1, 2, 0), None, mask)

    return Source((height, width), window, metadata)


def _joined(pieces: list[Array], axis: int) -> Array:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis)


def read_gdal(path: Path, driver: str, reading: Reading) -> Source:
    reading.page_index(1)
    if driver == "VRT":
        local_parts(path)
    with _opened(path.resolve(), driver) as dataset:
        shape, dtype = (*dataset.shape, dataset.count), np.dtype(dataset.dtypes[0])
        if len(set(dataset.dtypes)) > 1:
            raise InputError(
                f"the bands differ in type: {', '.join(dict.fromkeys(dataset.dtypes))}"
            )
        by_windows = reading.admit(shape, dtype, True)
        encoding, metadata = _describe(dataset)
    source = interpret(windows_of(path, driver, reading.amend(metadata)), encoding)
    return source if by_windows else source.loaded()


def _describe(dataset: Any) -> tuple[Encoding, Metadata]:
    """GDAL describes the data in a GeoTIFF of one pixel, which we read like any other."""
    import rasterio

    profile = {"count": dataset.count, "dtype": dataset.dtypes[0], "nodata": dataset.nodata}
    if not dataset.transform.is_identity:
        profile |= {"crs": dataset.crs, "transform": dataset.transform}
    elif dataset.gcps[0]:
        profile |= {"gcps": dataset.gcps[0], "crs": dataset.gcps[1]}
    with rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", width=1, height=1, **profile) as tiny:
            tiny.scales, tiny.offsets = dataset.scales, dataset.offsets
            if dataset.colorinterp[0].name == "palette":
                tiny.write_colormap(1, dataset.colormap(1))
        with tifffile.TiffFile(io.BytesIO(memory.read())) as tiff:
            page = tiff.pages.first
            encoding, metadata = Encoding.of(page), read_metadata(tiff, page, "YXS")
    names = [meaning.name for meaning in dataset.colorinterp]
    return replace(encoding, alpha=names.index("alpha") if "alpha" in names else None), metadata
