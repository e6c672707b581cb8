"""The size of a map's pixels, as its GeoTIFF tags give it."""

import math
from collections.abc import Iterable
from typing import Any

from msseg.units import Spacing

PIXEL_SCALE, TRANSFORM, GEO_KEYS = 33550, 34264, 34735  # GeoTIFF's tags
MODEL_KEY, PROJECTION_KEY, LINEAR_UNIT_KEY = 1024, 3072, 3076
GEOGRAPHIC = 2
LINEAR_UNITS = {9001: "m", 9002: "ft", 9003: "ft"}
MERCATORS = (3395, 3785, 3857)  # whose metres are true only at the equator

Tags = Iterable[tuple[int, int, int, Any]]


def grid_steps(geotags: Tags) -> tuple[tuple[float, float] | None, str | None]:
    """A pixel's height and width in the units of the CRS, and that unit."""
    tags = {code: value for code, _, _, value in geotags}
    keys = _keys(geotags)
    is_geographic = keys.get(MODEL_KEY) == GEOGRAPHIC
    unit = "degree" if is_geographic else LINEAR_UNITS.get(keys.get(LINEAR_UNIT_KEY, 0))
    if scale := tags.get(PIXEL_SCALE):
        return (abs(scale[1]), abs(scale[0])), unit
    if matrix := tags.get(TRANSFORM):
        return (math.hypot(matrix[1], matrix[5]), math.hypot(matrix[0], matrix[4])), unit
    return None, None


def ground_spacing(geotags: Tags) -> Spacing | None:
    """None unless the steps are true lengths on the ground."""
    steps, unit = grid_steps(geotags)
    if not steps or unit in (None, "degree") or _keys(geotags).get(PROJECTION_KEY) in MERCATORS:
        return None
    return Spacing.checked(steps, unit)


def _keys(geotags: Tags) -> dict[int, int]:
    directory = next((value for code, _, _, value in geotags if code == GEO_KEYS), ())
    return dict(zip(directory[4::4], directory[7::4], strict=True))
