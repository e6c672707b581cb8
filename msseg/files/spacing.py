"""The size of a pixel in the world, as a file gives it."""

import math

from msseg.files.source import CENTIMETRE, Metadata

PIXEL_SCALE, TRANSFORM, GEO_KEYS = 33550, 34264, 34735  # GeoTIFF's tags
MODEL_KEY, LINEAR_UNIT_KEY, GEOGRAPHIC = 1024, 3076, 2
LINEAR_UNITS = {9001: "m", 9002: "ft", 9003: "ft"}


def spacing_of(metadata: Metadata) -> tuple[tuple[float, float] | None, str | None]:
    """A pixel's height and width, and their unit. Dots per inch are for printing, and give none."""
    tags = {code: value for code, _, _, value in metadata.geotags}
    directory = tags.get(GEO_KEYS, ())
    keys = dict(zip(directory[4::4], directory[7::4], strict=True))
    is_geographic = keys.get(MODEL_KEY) == GEOGRAPHIC
    unit = "degree" if is_geographic else LINEAR_UNITS.get(keys.get(LINEAR_UNIT_KEY, 0))
    if scale := tags.get(PIXEL_SCALE):
        return (abs(scale[1]), abs(scale[0])), unit
    if matrix := tags.get(TRANSFORM):
        return (math.hypot(matrix[1], matrix[5]), math.hypot(matrix[0], matrix[4])), unit
    if metadata.resolution and metadata.resolution[2] == CENTIMETRE:
        across, down, _ = metadata.resolution
        return (1e4 / down, 1e4 / across), "um"
    return None, None
