"""Choose an image's space, the levels that count as 0 and 100 in it, and its automatic hr."""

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
PICTURE_PIXELS_PER_PATCH = 1000
PICTURE_PATCHES = 150, 1000  # the fewest and the most
WIDTH_PER_HR = 100 / DEFAULT_HR  # a range is this many times as wide as the default hr
CHROMA_NOISE_WIDTHS = 3.7  # that the default hr spans, as L*u*v* magnifies noise in colour
WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)  # which filtered colours do not overshoot
ORDINARY_TOPS = (0.25, 0.5, 1.25, 2.5)  # as shares of white: too dark, ordinary (two), too bright
PALEST = 12  # A picture that lies more than this many spreads above 0 has an offset.
GREY_CHROMA = 0.01  # A picture with less colour than this share of its range is partly grey.
HR_SAMPLE_VALUES = 4_000_000  # from which the automatic hr is measured
HR_FLOOR = 2  # of the automatic hr, in hundredths of the range


def choose_space(
    size: tuple[int, ...],
    rows_of: Callable[[slice], Scene],
    settings: Settings,
    workers: Streams | None = None,
) -> Space:
    """`rows_of` gives rows of an image of `size`."""
    first = rows_of(slice(0, 1))
    dtype = first.pixels.dtype
    used = _used_bands(size, rows_of, first)
    name = _name(first, used, settings)

    def sample(pitch: int) -> Array:
        thin_size, thin_rows_of = thinned(size, rows_of, pitch)
        count = min(PATCHES, max(10 * PATCHES // len(used), 300))
        if name == "luv":
            count = int(np.clip(math.prod(thin_size) // PICTURE_PIXELS_PER_PATCH, *PICTURE_PATCHES))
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
        space = _bands_space(name, functools.cache(sample), dtype, workers or Workers())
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


def _bands_space(
    name: str, sample: Callable[[int], Array], dtype: np.dtype, workers: Streams
) -> Space:
    """Each band is measured at its own pitch, as a scene may mix resolutions."""
    pitches = [measure_pitch(band) for band in sample(1)]
    patches = [sample(pitch)[band] for band, pitch in enumerate(pitches)]
    spreads = list(workers.stream(measure_spread, patches))
    varying = sum(spread.width > 0 for spread in spreads)
    widths = np.array([_band_width(spread, varying) for spread in spreads])
    low = np.array([spread.bottom + spread.width / 2 for spread in spreads]) - widths / 2
    shown = np.array([_shown_levels(spread, dtype, len(spreads) == 1) for spread in spreads])
    return Space(name, low, low + widths, shown=shown, pitch=min(pitches))


def default_space(scene: Scene) -> str:
    """It follows from the type and the bands, so no value can tip it."""
    dtype = scene.pixels.dtype
    is_signed = dtype.kind == "i" and dtype.itemsize < 4  # Plain Python integers arrive as int64.
    has_three = len(scene.live_bands) == scene.pixels.shape[2] == 3
    return "luv" if has_three and not (scene.measured or is_signed) else "bands"


def widening(bands: int) -> float:
    """Distances grow with the number of bands, so beyond two the ranges grow with them."""
    return math.sqrt(max(bands / 2, 1))


def _band_width(spread: Spread, bands: int) -> float:
    """The spread, unless the default hr would then span clean edges, or fail to span the noise."""
    width = min(spread.width * widening(bands), spread.widest_hr * WIDTH_PER_HR)
    noise_widths = 1.1 + math.sqrt(2 * bands)  # of all the bands together; 2.5 for one band
    width = max(width, noise_widths * spread.noise * WIDTH_PER_HR)
    return width or max(abs(spread.bottom) * 1e-3, 1)  # Any width will do for a constant.


def _picture_space(patches: Array, dtype: np.dtype) -> Space:
    """Black and white are the type's for an ordinary picture, and otherwise the picture's own."""
    brightest, darkest = patches.max(axis=0), patches.min(axis=0)
    spread = measure_spread(brightest)
    chromas = (brightest - darkest)[~np.isnan(darkest)]
    chroma = float(chromas.mean()) if chromas.size else 0
    width = max(_band_width(spread, 1), spread.width) + chroma
    lowest = float(np.fmin.reduce(darkest, axis=None, initial=0))
    highest = float(np.fmax.reduce(brightest, axis=None, initial=spread.bottom))

    black = lowest
    if lowest < 0:  # Colours below black have no hue, so only outliers may lie there.
        black = min(max(lowest, measure_spread(darkest).bottom - width / 2), 0)
    extent = min(spread.top, highest) - black or width
    if spread.top > PALEST * width:  # The further it lies from 0, the more of that is offset.
        extent = max(extent * (PALEST * width / spread.top) ** 3, width)
        black = spread.top - extent
    white, likeness = _nearest_white(extent, dtype)
    ordinary = max(white, extent)
    shown = _blend(extent, ordinary, likeness)

    if likeness < 1:
        # Texture is alike in all three bands, so what differs between them is noise.
        magenta = (patches[0] + patches[-1]) / 2 - patches[len(patches) // 2]
        extent = max(extent, CHROMA_NOISE_WIDTHS * measure_spread(magenta).noise * WIDTH_PER_HR)
    extent = _blend(extent, ordinary, likeness)
    if len(patches) == 3 and spread.width:  # Grey that was saved as RGB is scaled as grey is.
        extent = _blend(width, extent, min(chroma / (GREY_CHROMA * width), 1))

    ceiling = next((level for level in WHITE_LEVELS if level >= black + shown), math.inf)
    if black < 0:  # as in standardised colours, whose limits only the values can tell
        ceiling = highest
    low = np.full(len(patches), float(black))
    shown_levels = np.column_stack([low, low + shown])
    return Space("luv", low, low + extent, shown=shown_levels, gamut=(lowest, float(ceiling)))


def _shown_levels(spread: Spread, dtype: np.dtype, is_grey: bool) -> tuple[float, float]:
    """For previews: an ordinary grey picture as it is, and anything else across its spread."""
    white, likeness = _nearest_white(spread.top, dtype)
    # A deep camera's offset may be high, with all the signal in a sliver above it.
    if dtype != np.uint8 and (not is_grey or spread.width < white / 8):
        likeness = 0
    margin = spread.width / 10 or max(abs(spread.top), 1)  # The spread leaves out the tails.
    bottom, top = spread.bottom - margin, spread.top + margin
    return bottom * (1 - likeness), top * (1 - likeness) + white * likeness


def _nearest_white(top: float, dtype: np.dtype) -> tuple[float, float]:
    """A usual white level, and how surely values that reach `top` are on its scale."""
    whites = [np.iinfo(dtype).max] if dtype.char in "BH" else [1, 255, 65535]
    likenesses = np.interp(np.divide(top, whites), ORDINARY_TOPS, (0, 1, 1, 0))
    return float(whites[likenesses.argmax()]), float(likenesses.max())


def _blend(first: float, second: float, share: float) -> float:
    """Geometric, and exact at both ends."""
    return float(first ** (1 - share) * second**share)


def estimate_hr(size: tuple[int, ...], rows_of: Callable[[slice], Scene], space: Space) -> float:
    """A multiple of the median difference. Large images are sampled in blocks of rows."""
    blocks = list(_differences(*thinned(size, rows_of, space.pitch), space))
    differences, busy, varying = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    # Padding and saturated parts say nothing of the noise, unless the image is flat art.
    chosen = busy if len(busy) > len(differences) / 10 else differences
    noise = float(np.median(chosen)) if chosen.size else 0.0
    # The more bands add their noise, the closer all differences lie to the median.
    multiple = 1 + 2 * np.sqrt(3 / max(len(np.unique(varying)), 3))
    hr = float(f"{np.hypot(multiple * noise, HR_FLOOR * space.percent):.2g}")
    return min(max(hr, 2 * MIN_HR), MAX_HR)


def _differences(
    size: tuple[int, ...], rows_of: Callable[[slice], Scene], space: Space
) -> Iterator[tuple[Array, Array, Array]]:
    """Between valid neighbours; those that lie between two others above 0; the bands that vary."""
    rows = size[0]
    row_values = size[1] * len(space.low)
    step = rows * row_values // HR_SAMPLE_VALUES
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
