"""Pictures to look at: previews, outlines and contact sheets."""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array, Mask
from msseg.features.profiles import to_srgb
from msseg.features.space import Space, rounded
from msseg.grid.boxes import whole

OUTLINE = (255, 235, 0)
PAPER = 255


class View(NamedTuple):
    """How an image is shown."""

    bands: tuple[int, ...] | None = None  # from 0: grey, or red, green and blue
    gamma: float = 1  # above 1, it brightens the dark and middle values


USUAL_VIEW = View()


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


def outlined(display: Array, labels: Array) -> Array:
    """Mark the pixels whose right or lower neighbour differs. `labels` may reach one farther."""
    edge = np.zeros(labels.shape, bool)
    edge[..., :-1, :] = labels[..., :-1, :] != labels[..., 1:, :]
    edge[..., :-1] |= labels[..., :-1] != labels[..., 1:]
    picture = as_rgb(display)
    picture[edge[whole(picture.shape[:-1])]] = OUTLINE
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
