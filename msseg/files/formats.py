"""What each output format can hold. This imports little, since it is checked before any work."""

from dataclasses import dataclass
from pathlib import PurePath

from msseg.errors import SettingError


@dataclass(frozen=True)
class Format:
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
CSV = Format("CSV")
TSV = Format("TSV")
GEOPACKAGE = Format("GPKG")
GEOJSON = Format("GeoJSON")

LABELS = {".png": PNG, ".tif": TIFF, ".tiff": TIFF, ".npy": NPY}
IMAGES = LABELS | {
    ".jpg": JPEG,
    ".jpeg": JPEG,
    ".webp": WEBP,
    ".bmp": BMP,
    ".ppm": PPM,
    ".pgm": PGM,
}
TABLES = {".csv": CSV, ".tsv": TSV}
POINTS = TABLES | {".npy": NPY}
POLYGONS = {".gpkg": GEOPACKAGE, ".geojson": GEOJSON, ".json": GEOJSON}
READABLE = {*IMAGES, ".avif", ".gif", ".jfif", ".jp2", ".mpo", ".pbm", ".pnm", ".vrt"} - {".npy"}
READABLE |= {".heic", ".heif", ".hif", ".svs", ".scn", ".bif", ".ndpi", ".qptiff", ".btf", ".tf8"}
HOLD_PROFILES = (TIFF, PNG, JPEG, WEBP)


def format_of(option: str, name: str, choices: dict[str, Format]) -> Format:
    suffix = PurePath(name).suffix.lower()
    if suffix not in choices:
        raise SettingError(f"{option} {name}: the name must end in one of {', '.join(choices)}")
    return choices[suffix]


PLOTS = {".png": PNG, ".svg": Format("SVG"), ".pdf": Format("PDF")}
