"""How far a band's values spread, and how much of that is noise.

The spread is a weighted mean of trimmed ranges, so that what is added to an image, such as dust,
comes to count by degrees. The noise is the nugget of the variogram (Curran and Dungan, 1989): how
much the nearest pixels differ where the image is quiet.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from msseg.arrays import Array
from msseg.records import Record

WIDEST_PITCH = 6  # pixels; larger blocks of one value are flat art
STRAY = 0.01  # the share of the rough pixels that may lie anywhere
FEW_ROUGH = 0.005  # If no more of the pixels are rough, the flat ones are the data.
NEGLIGIBLE = 1e-12  # A smaller share is lost in the rounding of floats.

TRIMS = np.geomspace(0.0002, 0.3, 26)  # the shares that the trimmed ranges leave out at each end
NOISE_SPREAD = 16  # in standard deviations; a narrower range may well be noise alone
NARROWNESS = 1.25  # the power by which narrow ranges count more

QUIET = (0.05, 0.3)  # the quantiles of the patches between which noise is measured
EVEN = 0.8  # the least ratio of those two that noise alone gives
FAR = 4  # pixels; neither JPEG nor resampling blurs noise further
BLANK = (0.23, 0.3)  # the share of the bulk by which far pixels differ, in texture and in noise
LOUDEST_NOISE = 0.3  # as a share of a contrast; under it, hr keeps the two sides apart

CLEAN_EDGE = 15  # times as high as anything rough in its patch
STRICTNESS = 24  # the power by which unclean edges speak against flat art

EIGHT_BIT_LEVELS = (1, 257, 1 / 255)  # one level, as 8 bits, as 16 and as a float
FINE = 0.6  # In a fine pattern, at least this share of the variance lies within the patches.
ROUNDED_NOISE = 1.3  # in levels


class Spread(Record):
    bottom: float
    width: float
    noise: float = 0  # a standard deviation
    widest_hr: float = math.inf  # that keeps the faint edges of flat art, such as a map of classes

    @property
    def top(self) -> float:
        return self.bottom + self.width


def measure_pitch(patches: Array) -> int:
    """The least distance at which steps follow each other: 3 if pixels are repeated 3 times."""
    # Summed across a patch, a slanting edge makes a step everywhere, so only blocks have a pitch.
    some = patches[:: len(patches) // 1000 + 1].T.copy()  # with the patches last, for speed
    lines = np.concatenate([some, some.swapaxes(0, 1)], axis=2)
    steps = np.fmax(abs(np.diff(lines, axis=0)), 0).sum(axis=1)
    lags = range(1, WIDEST_PITCH + 1)
    pairs = np.array([np.minimum(steps[lag:], steps[:-lag]).sum() for lag in lags])
    return lags[np.argmax(pairs >= pairs.max() / 4)]


def measure_spread(patches: Array) -> Spread:
    """`patches` is one band of `sample_patches`, taken at the band's pitch."""
    before, here, after = (slice(start, -1, 3) for start in range(3))
    values = patches[:, here, here]
    if np.isnan(values).all():
        return _extremes(patches)
    neighbours = (before, here), (after, here), (here, before), (here, after)
    steps = np.array([abs(values - patches[:, *where]) for where in neighbours])
    # A pixel's roughness is its least difference from a neighbour, which no edge raises.
    roughness = np.fmax(np.fmin.reduce(steps), 0)

    weights = _without_borders(values, roughness)
    trims = np.maximum(TRIMS, min(2.5 / weights.sum(), STRAY))  # Two hot pixels never count.
    lows, highs = _quantiles(values, [trims, 1 - trims], weights)
    if highs[0] == lows[0]:
        return _extremes(patches)

    bulk = np.interp(0.1, TRIMS, highs - lows)  # the range of the middle four fifths
    quietest, quiet = _variogram(patches, 1, weights, bulk)
    # Noise is alike in all quiet patches. The less even they are, the more of it is texture.
    nugget = quiet * min(quietest / (EVEN * quiet or 1), 1) ** 2
    bottom, width = _mean_range(lows, highs, nugget)
    widest_hr = _widest_hr(steps, roughness)

    # Blurred noise shows only far apart, and differs from texture in being all there is.
    _, far = _variogram(patches, FAR, weights, bulk)
    blurred = far * np.interp(far, np.multiply(BLANK, bulk), (0, 1))
    noise = min(max(nugget, blurred), LOUDEST_NOISE * min(width, widest_hr))
    noise = max(noise, _rounded_noise(patches, bottom, width))
    return Spread(bottom, width, float(noise), widest_hr)


def _without_borders(values: Array, roughness: Array) -> Array:
    """Weights, which are 0 for borders and saturated patches: flat, and far from all rough data."""
    weights = np.minimum(roughness / (roughness.mean() or 1), 1)
    weights = np.maximum(weights, np.exp(-weights.mean() / FEW_ROUGH)) * ~np.isnan(values)
    low, high = _quantiles(values, [STRAY, 1 - STRAY], weights)
    reach = high - low
    nearness = np.interp(values, [low - reach, low, high, high + reach], [0, 1, 1, 0])
    counted: Array = np.fmax(weights, nearness)
    return counted


def _mean_range(lows: Array, highs: Array, noise: float) -> tuple[float, float]:
    """The bottom and the width of a weighted mean of ranges, which narrow along the arrays."""
    widths = highs - lows
    is_open = widths > widths[0] * NEGLIGIBLE
    lows, widths = lows[is_open], widths[is_open]
    # A range that shrinks fast as more is trimmed ends on the flank of something, not on top.
    narrower = np.pad(widths, (0, 2))[2:]
    steadiness = np.square(narrower / widths + NEGLIGIBLE)
    above_noise = 1 / (1 + (NOISE_SPREAD * noise / widths) ** 8)
    # Too wide a range hides objects, which is the worse mistake.
    weights = steadiness * above_noise * (widths[0] / widths) ** NARROWNESS
    return float(np.average(lows, weights=weights)), float(np.average(widths, weights=weights))


def _variogram(patches: Array, lag: int, weights: Array, bulk: float) -> Array:
    """The standard deviations in the quiet patches, from pixels that lie `lag` apart."""
    # A difference of differences is 0 on any slope and any upright edge, and doubles the noise.
    down = patches[:, lag:] - patches[:, :-lag]
    sizes = abs(down[..., lag:] - down[..., :-lag]) / 2
    counts = np.count_nonzero(sizes >= 0, axis=(1, 2)).clip(1)
    sizes = np.fmax(np.minimum(sizes, 4 * bulk - sizes), 0)  # Far larger ones are dust.
    deviations = np.sqrt(np.square(sizes).sum(axis=(1, 2)) / counts)
    return _quantiles(deviations, QUIET, weights.sum(axis=(1, 2)))


def _widest_hr(steps: Array, roughness: Array) -> float:
    """Half the height of the faint edges if all edges are clean, and far more if some are not."""
    heights = np.fmax.reduce(steps, initial=0)
    roughest = roughness.max(axis=(1, 2), keepdims=True)
    is_clean = heights > CLEAN_EDGE * roughest + NEGLIGIBLE * heights.max()
    if not is_clean.any():
        return math.inf
    half_height = _quantiles(heights, 0.1, is_clean) / 2
    clean_share = is_clean[heights > half_height].mean()
    return float(half_height / clean_share**STRICTNESS)


def _rounded_noise(patches: Array, bottom: float, width: float) -> float:
    """Rounding and JPEG leave faint noise as small flat spots, a few 8-bit levels in all.

    Up to a gain and an offset that is a fine drawing, so here alone the values themselves count.
    """
    level = min(EIGHT_BIT_LEVELS, key=lambda level: abs(np.log(width / level)))
    if not level / 2 < width < 8 * level or bottom < 4 * level:  # Classes start at 0 or 1.
        return 0
    whole = patches[~np.isnan(patches).any(axis=(1, 2))] / level
    if not whole.size:
        return 0
    is_rounded = abs(whole - whole.round()).mean() < 0.1
    is_fine = whole.var(axis=(1, 2)).mean() > FINE * whole.var()
    return ROUNDED_NOISE * level if is_rounded and is_fine else 0


def _extremes(patches: Array) -> Spread:
    """Where only a speck differs from the ground, the speck sets the spread."""
    values = patches[~np.isnan(patches)] if patches.size else np.zeros(1)
    return Spread(float(values.min()), float(np.ptp(values)))


def _quantiles(values: Array, shares: ArrayLike, weights: Array) -> Array:
    """Weighted quantiles. numpy's take too long beside the filtering of a small image."""
    order = values.argsort(axis=None)
    totals = weights.ravel()[order].cumsum()
    found: Array = values.ravel()[order[totals.searchsorted(np.multiply(shares, totals[-1]))]]
    return found
