"""Read windows of large TIFFs, and the formats that only GDAL knows, through rasterio."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from msseg.arrays import ALL
from msseg.errors import InputError
from msseg.extras import load_extra
from msseg.files.magic import decoding, gdal_driver
from msseg.files.samples import Encoding
from msseg.files.source import Metadata, Picture, Reading, Source
from msseg.files.tiff import interpret, read_metadata

# Without sidecar files, a window holds the same values as the whole image that tifffile reads.
OPTIONS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_CACHEMAX": 96 * 2**20}


@contextlib.contextmanager
def _opened(path: Path, driver: str) -> Iterator[Any]:
    rasterio = load_extra("rasterio", "geo", "reading JPEG 2000, VRT, or a TIFF in tiles")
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
        runs = (
            [(top, bottom)] if step == 1 else [(row, row + 1) for row in range(top, bottom, step)]
        )
        areas = [(run, columns.indices(width)[:2]) for run in runs]
        with _opened(path, driver) as dataset:
            samples = _joined([dataset.read(window=area).transpose(1, 2, 0) for area in areas])
            mask = (
                _joined([dataset.read_masks(1, window=area) for area in areas]) > 0
                if has_mask
                else None
            )
        return Picture(samples, None, mask)

    return Source((height, width), window, metadata)


def _joined(pieces: list[Any]) -> Any:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def read_gdal(path: Path, driver: str, reading: Reading) -> Source:
    reading.page_index(1)
    if driver == "VRT":
        _require_local(path.resolve(), set())
    with _opened(path.resolve(), driver) as dataset:
        shape, dtype = (*dataset.shape, dataset.count), np.dtype(dataset.dtypes[0])
        if len(set(dataset.dtypes)) > 1:
            raise InputError(
                f"the bands differ in type: {', '.join(dict.fromkeys(dataset.dtypes))}"
            )
        by_windows = reading.admit(shape, dtype, True)
        encoding, metadata = _describe(dataset)
    source = interpret(windows_of(path, driver, metadata), encoding)
    return source if by_windows else Source.of(source.window(ALL, ALL), source.metadata)


def _describe(dataset: Any) -> tuple[Encoding, Metadata]:
    """GDAL describes the data in a GeoTIFF of one pixel, which we read like any other."""
    import rasterio

    profile = {"count": dataset.count, "dtype": dataset.dtypes[0], "nodata": dataset.nodata}
    if not dataset.transform.is_identity:
        profile |= {"crs": dataset.crs, "transform": dataset.transform}
    with rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", width=1, height=1, **profile) as tiny:
            if dataset.colorinterp[0].name == "palette":
                tiny.write_colormap(1, dataset.colormap(1))
        with tifffile.TiffFile(io.BytesIO(memory.read())) as tiff:
            page = tiff.pages.first
            encoding, metadata = Encoding.of(page), read_metadata(tiff, page, "YXS")
    names = [meaning.name for meaning in dataset.colorinterp]
    return replace(encoding, alpha=names.index("alpha") if "alpha" in names else None), metadata


def _require_local(path: Path, seen: set[Path]) -> None:
    """GDAL would fetch the URLs that a VRT names, and fill in missing files with zeros."""
    seen.add(path)
    for element in ElementTree.parse(path).iter():
        fields = {key.lower(): value for key, value in element.attrib.items()}
        fields[element.tag.lower()] = element.text or ""
        for name in (
            fields[key].strip() for key in ("sourcefilename", "sourcedataset") if key in fields
        ):
            is_relative = fields.get("relativetovrt", "0") != "0"
            part = (path.parent / name if is_relative else Path(name)).resolve()
            if "://" in name or not part.is_file():
                raise InputError(f"the VRT names {name}, which is not a local file")
            with part.open("rb") as file:
                start = file.read(256)
            if gdal_driver(start) == "VRT":
                if part not in seen:
                    _require_local(part, seen)
            elif start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"<", b"{")):
                raise InputError(f"the VRT names {name}, which describes data held elsewhere")
