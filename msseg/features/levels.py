"""Choose an image's space, and the levels that count as 0 and 100 in it."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from msseg.arrays import Array
from msseg.errors import InputError
from msseg.features.sampling import constant_bands, sample_patches, thinned
from msseg.features.space import Space
from msseg.features.spread import Spread, measure_pitch, measure_spread
from msseg.image.scene import Scene
from msseg.settings import DEFAULT_HR, MAX_HR, MIN_HR, Settings
from msseg.tiling.workers import Streams, Workers, spans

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
    dtype = first.pixels.dtype
    used = _used_bands(size, rows_of, first)
    name = _name(first, used, settings)

    def sample(pitch: float) -> Array:
        thin_size, thin_rows_of = thinned(size, rows_of, pitch)
        count = min(PATCHES, max(10 * PATCHES // len(used), 300))
        if name == "luv":
            count = min(
                max(math.prod(thin_size) // PICTURE_PIXELS_PER_PATCH, FEWEST_PATCHES), count
            )
        return sample_patches(thin_size, thin_rows_of, used, count, workers or Workers())

    if settings.range is not None:
        low, high = (np.full(len(used), float(level)) for level in settings.range)
        space = Space(name, low, high, gamut=(float(low[0]), float(high[0])))
    elif name == "luv":
        patches = sample(1)
        pitch = measure_pitch(np.concatenate(patches))
        space = _picture_space(patches if pitch == 1 else sample(pitch), dtype)
        space = replace(space, pitch=pitch)
    else:
        space = _bands_space(name, functools.cache(sample), dtype)
    return replace(space, bands=used, profile=None if first.dead_bands else first.profile)


def _used_bands(
    size: tuple[int, ...], rows_of: Callable[[slice], Scene], first: Scene
) -> tuple[int, ...]:
    """A colour or grey picture stays one beside bands that never change, like an opaque alpha."""
    live = first.live_bands
    if first.measured or first.dead_bands:
        return live
    spare = constant_bands(size, rows_of, len(live) - (3 if len(live) >= 3 else 1))
    return tuple(band for band in live if band not in spare)


def _name(scene: Scene, used: tuple[int, ...], settings: Settings) -> str:
    if settings.space == "luv" and len(used) not in (1, 3):
        raise InputError(f"the luv space needs 1 or 3 bands, not {len(used)}: use the bands space")
    if not scene.dead_bands:
        scene = replace(scene, pixels=scene.pixels[..., used])
    starts_at_black = settings.range is None or settings.range[0] == 0
    return settings.space or (default_space(scene) if starts_at_black else "bands")


def _bands_space(name: str, sample: Callable[[float], Array], dtype: np.dtype) -> Space:
    """Each band is measured at its own pitch, as a scene may mix resolutions."""
    pitches = [measure_pitch(band) for band in sample(1)]
    spreads = [measure_spread(sample(pitch)[band]) for band, pitch in enumerate(pitches)]
    varying = sum(spread.width > 0 for spread in spreads)
    low, high = np.array([_band_levels(spread, varying) for spread in spreads]).T.copy()
    shown = np.array([_shown_levels(spread, dtype, len(spreads) == 1) for spread in spreads])
    return Space(name, low, high, shown=shown, pitch=min(pitches))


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


def _picture_space(patches: Array, dtype: np.dtype) -> Space:
    """Black and white are the type's for an ordinary picture, and otherwise the picture's own."""
    brightest = patches.max(axis=0)
    spread = measure_spread(brightest)
    chroma = _mean_chroma(patches)
    grey_low, grey_high = _band_levels(spread, 1)
    width = max(grey_high - grey_low, spread.width) + chroma

    # Values that lie far from 0 beside their spread have an offset. Black may be negative, too.
    offset_share = _log_ramp(spread.top / width, 12, 48)
    lowest = float(np.fmin.reduce(patches, axis=None, initial=0))
    black = lowest
    if lowest < 0:  # Colours below black have no hue, so only outliers may lie there.
        black = min(max(lowest, measure_spread(patches.min(axis=0)).bottom - width / 2), 0)
    extent = _blend(spread.top - black or width, width, offset_share)
    if offset_share:
        black = spread.top - extent
    white, likeness = _nearest_white(extent, dtype)
    shown = _blend(extent, max(white, extent), likeness)

    # Texture is alike in all three bands, so what differs between them is noise.
    magenta = (patches[0] + patches[-1]) / 2 - patches[len(patches) // 2]
    noise = measure_spread(magenta).noise / math.sqrt(1.5) if likeness < 1 else 0
    own = max(extent, CHROMA_NOISE_WIDTHS * noise * 100 / DEFAULT_HR)
    extent = _blend(own, max(white, extent), likeness)

    # Grey that was saved as RGB is scaled as grey is.
    greyness = max(1 - chroma / (GREY_CHROMA * width), 0) * (len(patches) == 3 and spread.width > 0)
    extent = _blend(extent, width, greyness)
    ceiling = next((level for level in WHITE_LEVELS if level >= black + shown), math.inf)
    if black < 0:  # as in standardised colours, whose limits only the values can tell
        ceiling = float(np.nanmax(brightest))
    return Space(
        "luv",
        np.full(len(patches), float(black)),
        np.full(len(patches), black + extent),
        shown=np.tile([black, black + shown], (len(patches), 1)),
        gamut=(lowest, float(ceiling)),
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


# JOINED The automatic hr, from the differences between neighbouring pixels.


SAMPLE_VALUES = 4_000_000
FLOOR = 2  # in hundredths of the range


def estimate_hr(size: tuple[int, ...], rows_of: Callable[[slice], Scene], space: Space) -> float:
    """A multiple of the median difference. Large images are sampled in blocks of rows."""
    blocks = list(_differences(*thinned(size, rows_of, space.pitch), space))
    differences, busy, varying = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    # Padding and saturated parts say nothing of the noise, unless the image is flat art.
    chosen = busy if len(busy) > len(differences) / 10 else differences
    noise = float(np.median(chosen)) if chosen.size else 0.0
    # The more bands add their noise, the closer all differences lie to the median.
    multiple = 1 + 2 * np.sqrt(3 / max(len(np.unique(varying)), 3))
    hr = float(f"{np.hypot(multiple * noise, FLOOR * space.percent):.2g}")
    return min(max(hr, 2 * MIN_HR), MAX_HR)


def _differences(
    size: tuple[int, ...], rows_of: Callable[[slice], Scene], space: Space
) -> Iterator[tuple[Array, Array, Array]]:
    """Between valid neighbours; those that lie between two others above 0; the bands that vary."""
    rows = size[0]
    row_values = size[1] * len(space.low)
    step = rows * row_values // SAMPLE_VALUES
    if step < 2:
        blocks = [slice(0, rows)]
    else:
        blocks = [
            slice(span.start, min(span.start + 8, rows))
            for span in spans(rows, min(8 * step, rows / 16))
        ]
    for block in blocks:
        scene = rows_of(block)
        features = space.to_features(scene.pixels)
        if scene.valid is not None:
            features[:, ~scene.valid] = np.nan
        for plane in features, features.swapaxes(1, 2):
            steps = abs(np.diff(plane, axis=2))
            varying = np.flatnonzero((steps > 0).any(axis=(1, 2)))
            lengths = np.linalg.norm(steps, axis=0)
            differs = lengths > 0
            busy = differs[:, :-2] & differs[:, 1:-1] & differs[:, 2:]
            yield lengths[lengths >= 0], lengths[:, 1:-1][busy], varying
