"""Choose an image's space, and the levels that count as 0 and 100 in it."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.features.sampling import sample_patches
from msseg.features.space import Space
from msseg.features.spread import Spread, measure_spread, quiet_noise
from msseg.scene import Scene
from msseg.settings import DEFAULT_HR, Settings
from msseg.workers import Streams, Workers

PATCHES = 3000  # for up to ten bands; more bands share ten times as many
# A picture needs only a rough white level, which must not cost much beside a small one's filtering.
PICTURE_PIXELS_PER_PATCH, FEWEST_PATCHES = 1000, 150
CHROMA_NOISE_WIDTHS = 4.5  # that the default hr spans, as L*u*v* magnifies noise in colour
WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)  # which filtered colours do not overshoot
GREY_CHROMA = 0.01  # A picture with less colour than this share of its range is partly grey.


def choose_space(
    size: tuple[int, ...],
    rows_of: Callable[[slice], Scene],
    settings: Settings,
    workers: Streams | None = None,
) -> Space:
    """`rows_of` gives rows of an image of `size`. `workers` help if it is not in memory."""
    first = rows_of(slice(0, 1))
    sample = functools.partial(sample_patches, size, rows_of, workers=workers or Workers())
    profile = None if first.dead_bands else first.profile
    return replace(_space(sample, size[0] * size[1], first, settings), profile=profile)


def _space(sample: Callable[[int], Array], pixels: int, first: Scene, settings: Settings) -> Space:
    dtype = first.pixels.dtype
    used = first.live_bands
    name = _name(first, settings)
    if settings.range is not None:
        low, high = (np.full(len(used), float(level)) for level in settings.range)
        return Space(name, low, high, bands=used, gamut=(float(low[0]), float(high[0])))
    if name == "luv":
        count = min(max(pixels // PICTURE_PIXELS_PER_PATCH, FEWEST_PATCHES), PATCHES)
        return _picture_space(sample(count), dtype, used)

    patches = sample(min(PATCHES, max(10 * PATCHES // len(used), 300)))
    spreads = [measure_spread(band) for band in patches]
    low, high = np.array([_band_levels(spread, len(used)) for spread in spreads]).T.copy()
    shown = np.array([_shown_levels(spread, dtype, len(used) == 1) for spread in spreads])
    return Space(name, low, high, bands=used, shown=shown)


def _name(scene: Scene, settings: Settings) -> str:
    bands = len(scene.live_bands)
    if settings.space == "luv" and bands not in (1, 3):
        raise InputError(f"the luv space needs 1 or 3 bands, not {bands}: use the bands space")
    starts_at_black = settings.range is None or settings.range[0] == 0
    return settings.space or (default_space(scene) if starts_at_black else "bands")


def default_space(scene: Scene) -> str:
    """It follows from the type and the bands, so no value can tip it."""
    dtype = scene.pixels.dtype
    is_signed = dtype.kind == "i" and dtype.itemsize < 4  # Plain Python integers arrive as int64.
    has_three = len(scene.live_bands) == scene.pixels.shape[2] == 3
    return "luv" if has_three and not (scene.measured or is_signed) else "bands"


def widening(bands: int) -> float:
    """Distances grow with the number of bands, so beyond two the ranges grow with them."""
    return math.sqrt(max(bands / 2, 1))


def _band_levels(spread: Spread, bands: int) -> tuple[float, float]:
    """The spread, widened until the default hr spans the noise of all the bands together."""
    width = spread.width * widening(bands)
    # Flat art has no noise to fear, so hr need not pass half the height of its lower edges.
    finest = spread.low_step / 2 * 100 / DEFAULT_HR
    width = _blend(width, min(width, finest), spread.flatness)
    noise_widths = 1.1 + math.sqrt(2 * bands)  # 2.5 for one band
    width = max(width, noise_widths * spread.noise * 100 / DEFAULT_HR)
    width = width or max(abs(spread.bottom) * 1e-3, 1)  # Any width will do for a constant.
    low = spread.bottom - (width - spread.width) / 2
    return low, low + width


def _picture_space(patches: Array, dtype: np.dtype, used: tuple[int, ...]) -> Space:
    """Black and white are the type's for an ordinary picture, and otherwise the picture's own."""
    brightest = patches.max(axis=0)
    spread = measure_spread(brightest)
    chroma = _mean_chroma(patches)
    grey_low, grey_high = _band_levels(spread, 1)
    width = max(grey_high - grey_low, spread.width) + chroma

    # Values that lie far from 0 beside their spread have an offset. Black may be negative, too.
    offset_share = _log_ramp(spread.top / width, 12, 48)
    extent = _blend(spread.top - min(spread.bottom, 0) or width, width, offset_share)
    black = spread.top - extent if offset_share else min(spread.bottom, 0)
    white, likeness = _nearest_white(extent, dtype)
    shown = _blend(extent, max(white, extent), likeness)

    # Texture is alike in all three bands, so what differs between them is noise.
    magenta = (patches[0] + patches[-1]) / 2 - patches[len(patches) // 2]
    noise = quiet_noise(magenta) / math.sqrt(1.5) if likeness < 1 and patches.size else 0
    own = max(extent, CHROMA_NOISE_WIDTHS * noise * 100 / DEFAULT_HR)
    extent = _blend(own, max(white, extent), likeness)

    # Grey that was saved as RGB is scaled as grey is.
    greyness = max(1 - chroma / (GREY_CHROMA * width), 0) * (len(used) == 3 and spread.width > 0)
    extent = _blend(extent, width, greyness)
    ceiling = next((level for level in WHITE_LEVELS if level >= black + shown), math.inf)
    return Space(
        "luv",
        np.full(len(used), float(black)),
        np.full(len(used), black + extent),
        bands=used,
        shown=np.tile([black, black + shown], (len(used), 1)),
        gamut=(0.0, float(ceiling)),
    )


def _mean_chroma(patches: Array) -> float:
    """How far apart the bands of a pixel lie."""
    chromas = np.ptp(patches[:, :, ::3, ::3], axis=0)
    chromas = chromas[~np.isnan(chromas)]
    return float(chromas.mean()) if chromas.size else 0


def _shown_levels(spread: Spread, dtype: np.dtype, is_grey: bool) -> tuple[float, float]:
    """For previews: an ordinary grey picture as it is, and anything else across its spread."""
    white, likeness = _nearest_white(spread.top, dtype)
    likeness *= is_grey or dtype == np.uint8
    if (
        dtype != np.uint8
    ):  # A camera's offset may be high, with all the signal in a sliver above it.
        likeness *= _log_ramp(spread.width / white, 1 / 16, 1 / 4)
    margin = spread.width / 10 or max(abs(spread.top), 1)  # The spread leaves out the tails.
    bottom, top = spread.bottom - margin, spread.top + margin
    return bottom * (1 - likeness), top * (1 - likeness) + white * likeness


def _nearest_white(top: float, dtype: np.dtype) -> tuple[float, float]:
    """A usual white level, and how surely values that reach `top` are on its scale."""
    whites = [np.iinfo(dtype).max] if dtype.char in "BH" else [1, 255, 65535]
    likenesses = [
        _log_ramp(top / white, 1 / 4, 1 / 2) - _log_ramp(top / white, 1.25, 2.5) for white in whites
    ]
    likeness = max(likenesses)
    # On this curve, a gain changes the contrast no faster than it does under a fixed white.
    return float(whites[np.argmax(likenesses)]), likeness / (2 - likeness)


def _log_ramp(value: float, start: float, end: float) -> float:
    """0 up to `start`, and 1 from `end`."""
    return min(math.log(max(value, start) / start) / math.log(end / start), 1)


def _blend(first: float, second: float, share: float) -> float:
    """Geometric, and exact at both ends."""
    return float(first ** (1 - share) * second**share)
