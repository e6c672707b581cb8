"""Pictures to look at: previews, outlines, montages and contact sheets."""

import math
import re
from dataclasses import replace

import numpy as np

from msseg.arrays import ALL, Array, Mask, rounded
from msseg.errors import InputError
from msseg.features.profiles import to_srgb
from msseg.features.space import Space
from msseg.image.source import USUAL_VIEW, Metadata, Picture, Source, View, plane_of
from msseg.tiling.boxes import whole

OUTLINE = (255, 235, 0)
PAPER = 255
MONTAGE_PIXELS = 64_000_000  # beyond which a montage shows only some of the planes
MONTAGE_GAP = 2


def to_display(
    pixels: Array, space: Space, valid: Mask | None = None, view: View = USUAL_VIEW
) -> Array:
    """8-bit grey or RGB, by default from the first three bands. Two show as magenta and green."""
    used = space.bands or range(pixels.shape[-1])
    wanted = [band for band in view.bands or () if band in used]  # A constant band shows nothing.
    chosen = [used.index(band) for band in wanted or used[:3]]
    shown = [*chosen, chosen[0]] if len(chosen) == 2 else chosen
    pixels = space.used(pixels)
    low, high = (space.levels if space.shown is None else space.shown)[shown].T
    if pixels.dtype == np.uint8 and not low.any() and (high == 255).all():
        display = pixels.take(shown, axis=-1)
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            levels = np.nan_to_num((pixels[..., shown] - low) * (255 / (high - low)), copy=False)
        if view.gamma != 1:
            levels = 255 * (levels.clip(0, 255) / 255) ** (1 / view.gamma)
        display = rounded(levels, np.dtype(np.uint8))
    if space.profile and shown == [0, 1, 2]:
        display = to_srgb(display.reshape(-1, *display.shape[-2:]), space.profile).reshape(
            display.shape
        )
    if valid is not None:
        display[~valid] = PAPER
    return display


def as_rgb(display: Array) -> Array:
    return display if display.shape[-1] == 3 else display.repeat(3, axis=-1)


def edges(labels: Array) -> Array:
    """The pixels whose right or lower neighbour differs."""
    edge = np.zeros(labels.shape, bool)
    edge[..., :-1, :] = labels[..., :-1, :] != labels[..., 1:, :]
    edge[..., :-1] |= labels[..., :-1] != labels[..., 1:]
    return edge


def outlined(display: Array, labels: Array) -> Array:
    """With the `edges` marked. `labels` may reach one pixel farther."""
    picture = as_rgb(display)
    picture[edges(labels)[whole(picture.shape[:-1])]] = OUTLINE
    return picture


def contact_sheet(panels: list[list[tuple[Array, str]]]) -> Array:
    """Rows of equally large RGB pictures, each over its caption."""
    from PIL import Image, ImageDraw, ImageFont

    height, width = panels[0][0][0].shape[:2]
    font = ImageFont.load_default(max(14, width // 26))
    longest = max(font.getlength(caption) for row in panels for _, caption in row)
    gap = max(8, width // 50)
    across, down = max(width, int(longest)) + gap, height + int(font.getbbox("g")[3]) + 2 * gap
    sheet = Image.new("RGB", (gap + across * len(panels[0]), gap + down * len(panels)), "white")
    for i, row in enumerate(panels):
        for j, (picture, caption) in enumerate(row):
            left, top = gap + j * across, gap + i * down
            sheet.paste(Image.fromarray(picture), (left, top))
            ImageDraw.Draw(sheet).text((left, top + height + gap // 2), caption, "black", font)
    return np.asarray(sheet)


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
    for names in filter(any, (metadata.names(source.bands), primaries)):
        live = [band for band in range(source.bands) if band not in metadata.dead_bands]
        is_sentinel = any(re.search(SENTINEL_MARK, name) for name in names)
        for patterns in (*COLOUR_NAMES, SHORT_SENTINEL_NAMES) if is_sentinel else COLOUR_NAMES:
            found = [[band for band in live if re.search(p, names[band])] for p in patterns]
            if all(len(bands) == 1 for bands in found):
                return tuple(bands[0] for bands in found)
    return None


def montage(stack: Source) -> Source:
    """The planes of an 8-bit preview side by side, in reading order."""
    *leading, rows, columns = stack.size
    planes = math.prod(leading)
    count = min(planes, max(MONTAGE_PIXELS // (rows * columns), 1))
    across = min(math.ceil(math.sqrt(count * rows / columns)), count)
    height, width = rows + MONTAGE_GAP, columns + MONTAGE_GAP
    shape = math.ceil(count / across) * height - MONTAGE_GAP, across * width - MONTAGE_GAP
    sheet = np.full((*shape, stack.bands), PAPER, np.uint8)
    for place in range(count):
        plane = plane_of(stack, (2 * place + 1) * planes // (2 * count))
        corner = sheet[place // across * height :, place % across * width :]
        corner[:rows, :columns] = plane.pixels(ALL, ALL)
    return Source.of(Picture(sheet), Metadata(profile=stack.metadata.profile))
