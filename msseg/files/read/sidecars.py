"""The files beside an image that a GIS reads with it: world files, .aux.xml and .msk."""

import logging
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from msseg.files.sidecar_names import existing, world_files
from msseg.image.source import Metadata

DRIVERS = {
    b"II": "GTiff",
    b"MM": "GTiff",
    b"\x89PNG": "PNG",
    b"\xff\xd8": "JPEG",
    b"GIF8": "GIF",
    b"BM": "BMP",
    b"P": "PNM",
    b"RIFF": "WEBP",
}


def mask_beside(path: Path) -> Path | None:
    return next(iter(existing(str(path), [".msk"])), None)


def metadata_beside(path: Path, start: bytes) -> Metadata | None:
    """What GDAL finds with the sidecars, if there are any. `start` is the image's first bytes."""
    driver = next((name for magic, name in DRIVERS.items() if start.startswith(magic)), None)
    notes = existing(str(path), [".aux.xml"])
    found = world_files(path) + notes
    if not (driver and found):
        return None
    if not find_spec("rasterio"):
        logging.getLogger("msseg").warning(
            "%s is not read, so its georeferencing or nodata is missed: "
            'run pip install ".[geo]" in a clone of msseg',
            found[0],
        )
        return None
    from msseg.files.read.gdal import describe

    metadata = describe(path, driver)
    # GDAL also reports a PNG's transparent colour as nodata, which we read as transparency.
    has_nodata = any(b"<NoDataValue" in note.read_bytes() for note in notes)
    return metadata if has_nodata else replace(metadata, nodata=None)
