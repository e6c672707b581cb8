"""The kinds of output, and what their formats can hold. These are checked before any work."""

import os
from pathlib import PurePath
from typing import NamedTuple

from msseg.errors import SettingError
from msseg.records import Record


class Format(Record):
    name: str
    types: tuple[str, ...] | None = None  # None for any
    bands: tuple[int, ...] | None = None
    has_alpha: bool = True
    longest_side: int = 2**31 - 1
    is_preview: bool = False  # lossy, so whoever asks for it wants a picture to look at


TIFF = Format("TIFF")
NPY = Format("NPY")
PNG = Format("PNG", ("uint8", "uint16"), (1, 3), longest_side=1_000_000)
JPEG = Format("JPEG", ("uint8",), (1, 3), False, 65_500, is_preview=True)
WEBP = Format("WebP", ("uint8",), (1, 3), longest_side=16_383)
BMP = Format("BMP", ("uint8",), (1, 3), False)
PPM = Format("PPM", ("uint8",), (1, 3), False)
PGM = Format("PGM", ("uint8",), (1,), False)
GIF = Format("GIF", ("uint8",), (1, 3), longest_side=65_535, is_preview=True)
NIFTI = Format("NIfTI", has_alpha=False)
ZARR = Format("OME-Zarr", has_alpha=False)
CSV = Format("CSV")
TSV = Format("TSV")
GEOPACKAGE = Format("GPKG")
GEOJSON = Format("GeoJSON")
SHAPEFILE = Format("shapefile")
SVG = Format("SVG")

LABELS = {".png": PNG, ".tif": TIFF, ".tiff": TIFF, ".npy": NPY}
LABELS |= {".nii": NIFTI, ".nii.gz": NIFTI, ".zarr": ZARR}
IMAGES = LABELS | {
    ".jpg": JPEG,
    ".jpeg": JPEG,
    ".webp": WEBP,
    ".gif": GIF,
    ".bmp": BMP,
    ".ppm": PPM,
    ".pgm": PGM,
}
TABLES = {".csv": CSV, ".tsv": TSV}
POINTS = TABLES | {".npy": NPY}
POLYGONS = {".gpkg": GEOPACKAGE, ".geojson": GEOJSON, ".json": GEOJSON, ".svg": SVG}
PLOTS = {".png": PNG, ".svg": SVG, ".pdf": Format("PDF")}
READABLE = {*IMAGES, ".avif", ".lsm", ".jfif", ".jp2", ".mpo", ".pbm", ".pnm", ".vrt"} - {".npy"}
READABLE |= {".heic", ".heif", ".hif", ".svs", ".scn", ".bif", ".ndpi", ".qptiff", ".btf", ".tf8"}
READABLE |= {".j2k", ".ntf", ".hgt"}
RAW = {"", ".dat", ".img", ".raw", ".bil", ".bip", ".bsq"}  # images, if a .hdr lies beside them
HOLD_PROFILES = (TIFF, PNG, JPEG, WEBP)
HOLD_STACKS = (TIFF, NPY, NIFTI, ZARR)
HOLD_ANIMATIONS = (PNG, WEBP, GIF)
STREAMED = (TIFF, NIFTI, ZARR)  # The others are built whole in memory.
STORE_MARKS = ("zarr.json", ".zgroup", ".zarray")


class Kind(NamedTuple):
    """A kind of output."""

    option: str
    formats: dict[str, Format]  # by extension
    is_image: bool = True
    needs_statistics: bool = False  # of the regions, such as their mean colours
    can_be_shared: bool = False  # whether one file may take the rows of a whole batch


KINDS = {
    "filtered": Kind("-o", IMAGES),
    "painted": Kind("-o", IMAGES, needs_statistics=True),
    "labels": Kind("--labels", LABELS),
    "overlay": Kind("--overlay", IMAGES),
    "table": Kind("--table", TABLES, is_image=False, needs_statistics=True, can_be_shared=True),
    "neighbours": Kind("--neighbours", TABLES, is_image=False, can_be_shared=True),
    "polygons": Kind("--polygons", POLYGONS, is_image=False, needs_statistics=True),
    "boundaries": Kind("--boundaries", IMAGES),
    "class_map": Kind("--class-map", LABELS, needs_statistics=True),
    "sheet": Kind("-o", IMAGES),
    "clusters": Kind("-o", POINTS | IMAGES),
    "plot": Kind("--plot", PLOTS),
}


def extension(name: str | PurePath) -> str:
    """With its dot, and in its own case."""
    path = PurePath(name)
    return path.name[-7:] if path.name.lower().endswith(".nii.gz") else path.suffix


def is_store(name: str | PurePath) -> bool:
    """Whether a name is that of a Zarr store, which is a folder that holds one image."""
    return os.path.isdir(name) and any(os.path.isfile(PurePath(name, m)) for m in STORE_MARKS)


def format_of(option: str, name: str, choices: dict[str, Format]) -> Format:
    suffix = extension(name).lower()
    if suffix in POLYGONS and choices is IMAGES:
        raise SettingError(f"{option} {name}: for outlines and drawings, use segment --polygons")
    if suffix not in choices:
        raise SettingError(f"{option} {name}: the name must end in one of {', '.join(choices)}")
    return choices[suffix]
