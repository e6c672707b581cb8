"""The size of a map's pixels, as its GeoTIFF tags give it."""

import functools
import math
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any, NamedTuple

from msseg.image.units import METRES, Spacing

PIXEL_SCALE, TRANSFORM = 33550, 34264  # GeoTIFF's tags
GEO_KEYS, GEO_NUMBERS, GEO_TEXTS = 34735, 34736, 34737  # those that hold the CRS
MODEL_KEY, PROJECTION_KEY, LINEAR_UNIT_KEY = 1024, 3072, 3076
GEOGRAPHIC, METRE = 2, 9001
UTM_ON_WGS_84 = {*range(32601, 32661), *range(32701, 32761)}
# PROJ's names for the maps that draw all parallels at one length, and do not make up for it in
# height. Away from the equator, their areas are several times too large.
STRETCHED = ("merc", "webmerc", "eqc", "mill", "gall")

Tags = Iterable[tuple[int, int, int, Any]]


class MapUnit(NamedTuple):
    name: str | None = None
    is_true: bool = False  # whether it is that length on the ground too


def grid_steps(geotags: Tags) -> tuple[tuple[float, float] | None, str | None]:
    """A pixel's height and width in the units of the CRS, and that unit."""
    tags = {code: value for code, _, _, value in geotags}
    if scale := tags.get(PIXEL_SCALE):
        steps = abs(scale[1]), abs(scale[0])
    elif matrix := tags.get(TRANSFORM):
        steps = math.hypot(matrix[1], matrix[5]), math.hypot(matrix[0], matrix[4])
    else:
        return None, None
    return steps, _unit(geotags).name


def ground_spacing(geotags: Tags) -> Spacing | None:
    """None unless the steps are true lengths on the ground."""
    steps, unit = grid_steps(geotags)
    return Spacing.checked(steps, unit) if steps and _unit(geotags).is_true else None


def _unit(geotags: Tags) -> MapUnit:
    """Degrees and UTM are told by the tags alone, so that they need no extra."""
    crs_tags = tuple(tag for tag in geotags if tag[0] in (GEO_KEYS, GEO_NUMBERS, GEO_TEXTS))
    tags = {code: value for code, _, _, value in crs_tags}
    directory = tags.get(GEO_KEYS, ())
    keys = dict(zip(directory[4::4], directory[7::4], strict=True))
    if keys.get(MODEL_KEY) == GEOGRAPHIC:
        return MapUnit("degree")
    has_utm_code = keys.get(PROJECTION_KEY) in UTM_ON_WGS_84
    is_utm = has_utm_code or b"UTM zone" in tags.get(GEO_TEXTS, b"")
    if is_utm and keys.get(LINEAR_UNIT_KEY, METRE if has_utm_code else None) == METRE:
        return MapUnit("m", is_true=True)
    return _unit_by_proj(crs_tags) if keys and find_spec("rasterio") else MapUnit()


@functools.lru_cache
def _unit_by_proj(crs_tags: Tags) -> MapUnit:
    from msseg.image.grids import read_georeferencing
    from msseg.image.source import Metadata

    crs = read_georeferencing(Metadata(geotags=tuple(crs_tags))).crs
    if not crs or crs.is_geographic or crs.units_factor[0] == "unknown":
        return MapUnit()
    # The foot of US surveys is longer by two parts in a million.
    metres = crs.units_factor[1]
    name = next((n for n in METRES if math.isclose(METRES[n], metres, rel_tol=1e-5)), None)
    return MapUnit(name, is_true=bool(name) and crs.to_dict().get("proj") not in STRETCHED)
