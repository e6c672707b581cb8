"""Read the formats and the sidecars that only GDAL knows, through rasterio.

GDAL would fetch whatever a file names, so the parts of a VRT are checked before it is opened.
"""

import contextlib
import functools
import io
import math
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np

from msseg.errors import InputError, load_extra
from msseg.files.magic import (
    CUT_SHORT,
    JPEG_2000_MAGIC,
    decoding,
    is_unicode,
    is_vrt,
)
from msseg.files.reading import Header, Probe, Reading, with_given_axes
from msseg.files.safety.related import envi_headers, existing
from msseg.files.tiff_tags import read_tags
from msseg.image.bands import PRIMARIES, with_facts
from msseg.image.scene import equals_nodata
from msseg.image.source import Metadata, Picture, Source
from msseg.tiling.boxes import Blocks, bounded, size_of

if TYPE_CHECKING:
    from msseg.files.read.samples import Encoding

OPTIONS = {
    # GDAL asks for each sidecar by name, instead of listing a folder that may be vast.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "GDAL_CACHEMAX": 32 * 2**20,
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",  # whatever URL a header names
}
NO_SIDECARS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}
SELF_CONTAINED = ("GTiff", "JP2OpenJPEG")  # whose pixels need no other file
# These drivers read services, or indexes of files that may lie anywhere.
FETCHING = {"DAAS", "EEDA", "EEDAI", "HTTP", "NGW", "OGCAPI", "PLMOSAIC", "WCS", "WMS", "WMTS"}
FETCHING |= {"GeoRaster", "PostGISRaster", "GTI", "KMLSUPEROVERLAY", "MRF", "STACIT", "STACTA"}
CONTAINERS = {"HDF4", "HDF4Image", "HDF5", "HDF5Image", "netCDF", "Zarr"}
KEPT_BYTES = 32 * 2**20  # enough for a row of tiles of a Sentinel-2 band
# GDAL itself lists the bands before the rows, so a user may name them in either place.
BANDS_FIRST = {"cyx": "yxc", "zyx": "yxz", "tyx": "yxt"}


@contextlib.contextmanager
def _opened(path: Path, driver: str | None = None, **options: str) -> Iterator[Any]:
    """With no `driver`, any that reads one local raster will do."""
    rasterio = load_extra("rasterio", "geo", "reading JPEG 2000, VRT, LERC or a vast strip")
    if not is_unicode(path):
        raise InputError("GDAL cannot open a path that is not valid UTF-8: rename it")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with decoding(), rasterio.Env(**OPTIONS | options) as gdal:
        drivers = [driver] if driver else list(gdal.drivers().keys() - FETCHING - CONTAINERS)
        with rasterio.DatasetReader(str(path.absolute()), drivers, sharing=False) as dataset:
            yield dataset


def driver_of(path: Path) -> str | None:
    """None unless GDAL is installed and reads the file, or the file says that it is GDAL's."""
    with path.open("rb") as file:
        start = file.read(1024)
    if start.startswith(JPEG_2000_MAGIC):
        return "JP2OpenJPEG"
    if b"<VRTDataset" in start:  # It must not be opened before its parts are checked.
        return "VRT" if is_vrt(start) else None
    if find_spec("rasterio"):
        with contextlib.suppress(InputError), _opened(path) as dataset:
            return str(dataset.driver)
    return None


def files_of(path: Path) -> list[Path]:
    """Every file that GDAL reads for an input. A bad one is reported when its turn comes."""
    if not (os.path.isfile(path) and find_spec("rasterio")):
        return []
    files: set[Path] = set()
    with contextlib.suppress(InputError), decoding():
        if not driver_of(path):
            return []
        files |= _local_parts(path)
        for part in [path, *_checked_parts(path)]:
            with contextlib.suppress(InputError), _opened(part) as dataset:
                files.update(map(Path, dataset.files))
    return sorted(files)


def _checked_parts(path: Path) -> set[Path]:
    """The parts of a VRT. GDAL opens them, and any mask or overviews, with all its drivers."""
    parts = _local_parts(path)
    for part in {path, *parts}:
        for beside in existing(str(part), [".msk", ".ovr"]):
            parts |= {beside, *_local_parts(beside)}
    for part in parts:
        with part.open("rb") as file:
            start = file.read(256).lstrip(b"\xef\xbb\xbf \t\r\n")
        if start.startswith((b"<", b"{")) and not driver_of(part):
            raise InputError(f"it needs {part}, which describes data held elsewhere")
    return parts


def _local_parts(path: Path) -> set[Path]:
    """At any depth. Refuses all others: GDAL would fetch URLs, and fill in missing files."""
    parts = set()
    waiting = [path.resolve()]
    while waiting:
        for name, part in _named_by(waiting.pop()):
            if "://" in name or not part.is_file():
                raise InputError(f"the VRT names {name}, which is not a local file")
            if part not in parts:
                parts.add(part)
                waiting.append(part)
    return parts


def _named_by(path: Path) -> list[tuple[str, Path]]:
    with path.open("rb") as file:
        if not is_vrt(file.read(1024)):  # GDAL looks as far as this.
            return []
    found = []
    for element in ElementTree.parse(path).iter():
        fields = {key.lower(): value for key, value in element.attrib.items()}
        fields[element.tag.lower()] = element.text or ""
        folder = Path() if fields.get("relativetovrt", "0") == "0" else path.parent
        names = (
            fields[key].strip() for key in ("sourcefilename", "sourcedataset") if key in fields
        )
        found += [(name, (folder / name).resolve()) for name in names]
    return found


def _require_usable(dataset: Any) -> None:
    if len(dataset.subdatasets) > 1 or not dataset.count:
        raise InputError(
            f"this {dataset.driver} file holds {len(dataset.subdatasets)} arrays: "
            "save one as a TIFF, with gdal_translate"
        )
    if any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise InputError("it holds complex values: save their magnitude as real numbers")


def _require_whole_envi(path: Path) -> None:
    """GDAL takes the missing end of an ENVI file for zeros."""
    with _opened(path, "ENVI") as dataset:
        header = dataset.tags(ns="ENVI")
        size = math.prod(dataset.shape) * sum(np.dtype(t).itemsize for t in dataset.dtypes)
        size += int(header.get("header_offset", 0))
    if header.get("file_compression", "0") == "0" and path.stat().st_size < size:
        raise InputError(CUT_SHORT)


def windows_of(path: Path, driver: str, metadata: Metadata, gaps: tuple[Any, ...] = ()) -> Source:
    """The stored samples. Each window opens the file anew, so any thread or machine may ask.

    `gaps` has each band's nodata, if the bands differ in it.
    """
    path = path.absolute()  # A link's header lies beside the link.
    options = NO_SIDECARS if driver in SELF_CONTAINED else {}
    with _opened(path, driver, **options) as dataset:
        height, width = dataset.shape
        tiles = Blocks((height, width), dataset.block_shapes[0])
        tile_bytes = math.prod(tiles.block) * sum(np.dtype(t).itemsize for t in dataset.dtypes)
        has_mask = [flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"]

    def window(rows: slice, columns: slice) -> Picture:
        area = rows.indices(height)[:2], columns.indices(width)[:2]
        with _opened(path, driver, **options) as dataset:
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


def probe_gdal(path: Path, driver: str, reading: Reading) -> Probe:
    from msseg.files.read.samples import interpret

    if reading.axes in BANDS_FIRST:
        reading = replace(reading, axes=BANDS_FIRST[reading.axes])
    reading.picture_index(1)
    for part in {path, *_checked_parts(path)}:
        if envi_headers(part) and driver_of(part) == "ENVI":
            _require_whole_envi(part)
    with _opened(path, driver) as dataset:
        _require_usable(dataset)
        dtype = np.result_type(*dataset.dtypes)
        header = Header(dataset.shape, dataset.count, dtype, has_windows=True)
        header.require_size(by_windows=True)  # before each of its bands is described
        encoding, metadata = _describe(dataset, reading.values_only)
        gaps = dataset.nodatavals
    if len(set(map(str, gaps))) == 1 or reading.nodata is not None:
        gaps = ()
    else:
        metadata = replace(metadata, nodata=np.nan if dtype.kind == "f" else None)

    def decode(by_windows: bool) -> Source:
        source = interpret(windows_of(path, driver, reading.amend(metadata), gaps), encoding)
        return source if by_windows else source.loaded()

    return with_given_axes(Probe(header, decode), reading)


def describe(path: Path, driver: str) -> Metadata:
    with _opened(path, driver) as dataset:
        return _describe(dataset, values_only=True)[1]


def _describe(dataset: Any, values_only: bool) -> tuple["Encoding", Metadata]:
    """GDAL describes the data in a GeoTIFF of one pixel, which we read like any other."""
    import rasterio
    import tifffile

    from msseg.files.read.samples import Encoding

    dtype = np.result_type(*dataset.dtypes)
    profile = {"count": dataset.count, "dtype": dtype, "nodata": dataset.nodata}
    if not dataset.transform.is_identity:
        profile |= {"crs": dataset.crs, "transform": dataset.transform}
    elif dataset.gcps[0]:
        profile |= {"gcps": dataset.gcps[0], "crs": dataset.gcps[1]}
    elif dataset.rpcs:
        profile |= {"rpcs": dataset.rpcs}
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


class KeptTiles:
    """Keeps a file's last tiles, where decoding one is slow and the windows are lower than they."""

    def __init__(self, window: Callable[..., Picture], tiles: Blocks, tile_bytes: int) -> None:
        self._window = window
        self._tiles = tiles
        self._tile_bytes = tile_bytes
        self._room = KEPT_BYTES // tile_bytes

        @functools.lru_cache(self._room)
        def tile(*ends: tuple[int, int]) -> Picture:
            return window(*(slice(*pair) for pair in ends))

        self._tile = tile

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker is sent no tiles."""
        return KeptTiles, (self._window, self._tiles, self._tile_bytes)

    def __call__(self, *box: slice) -> Picture:
        box = bounded(box, self._tiles.size)
        touched = [tile for _, tile in self._tiles.touching(box)]
        if not 0 < len(touched) <= self._room or size_of(box)[0] >= self._tiles.block[0]:
            return self._window(*box)
        pictures = (self._tile(*((s.start, s.stop) for s in tile)) for tile in touched)
        return Picture.assembled(box, zip(touched, pictures, strict=True))
