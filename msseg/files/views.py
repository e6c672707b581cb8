"""Which of an image's bands its previews show, and how brightly."""

import re
from dataclasses import replace

from msseg.errors import InputError
from msseg.files.source import Source
from msseg.render import View

# Land is dark beside clouds, snow and sand, which set the white level.
MAP_GAMMA = 1.5
# The names of the red, green and blue bands: in words, for Sentinel-2, and for Landsat 8 and 9.
COLOUR_NAMES = (
    [rf"(?i)(^|[\W_])(?<!infra[\W_]){colour}$" for colour in ("red", "green", "blue")],
    [rf"(^|_)B0{number}(_\d+m)?$" for number in (4, 3, 2)],
    [rf"^L[CO]0?[89].*_B{number}$" for number in (4, 3, 2)],
)
# Without their zeros, Sentinel-2's names are also Landsat's. Only Sentinel-2 has a band 8A.
SENTINEL_MARK = r"(^|_)B8A(_\d+m)?$"
SHORT_SENTINEL_NAMES = [rf"(^|_)B{number}(_\d+m)?$" for number in (4, 3, 2)]


def with_view(source: Source, show: tuple[int, ...] | None = None) -> Source:
    """`show` has the numbers of bands in the file, from 1."""
    metadata = source.metadata
    is_scene = bool(metadata.geotags) and metadata.measured and source.bands >= 3
    bands = _places(source, show) if show else _colour_bands(source)
    view = View(bands, gamma=MAP_GAMMA if is_scene else 1)
    return replace(source, metadata=replace(metadata, view=view))


def _places(source: Source, show: tuple[int, ...]) -> tuple[int, ...]:
    numbers = source.metadata.band_numbers or range(1, source.bands + 1)
    for number in show:
        if number not in numbers:
            among = "--bands leaves it out"
            reason = among if source.metadata.band_numbers else f"the image has {source.bands}"
            raise InputError(f"band {number} cannot be shown: {reason}")
        if numbers.index(number) in source.metadata.dead_bands:
            raise InputError(f"band {number} cannot be shown: it has no valid pixel")
    return tuple(map(numbers.index, show))


def _colour_bands(source: Source) -> tuple[int, ...] | None:
    """The red, green and blue bands, if the file names one of each."""
    metadata = source.metadata
    if metadata.band_numbers and source.bands == 3:
        return None  # Whoever chose three bands chose their order too.
    primaries = [band.primary for band in metadata.each_band(source.bands)]
    for names in metadata.names(source.bands), primaries:
        live = [band for band in range(source.bands) if band not in metadata.dead_bands]
        is_sentinel = any(re.search(SENTINEL_MARK, name) for name in names)
        for patterns in (*COLOUR_NAMES, SHORT_SENTINEL_NAMES) if is_sentinel else COLOUR_NAMES:
            found = [[band for band in live if re.search(p, names[band])] for p in patterns]
            if all(len(bands) == 1 for bands in found):
                return tuple(bands[0] for bands in found)
    return None
