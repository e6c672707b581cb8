"""How far a band's values spread, and how much of that is noise.

Both follow any gain and offset, except for noise of one 8-bit level. Both are averages over many
quantiles, so that whatever is added to an image, such as dust or a border, comes to count by
degrees. The constants were chosen on the train and val photographs of BSDS500 in grey, and on
fluorescence images with and without dust.
"""

from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array

TAILS = np.geomspace(0.0002, 0.3, 26)  # the share left out at each end, for each of the spreads
HOT_PIXELS = 2.5  # left out at least, however small the sample
QUIET = np.linspace(0.05, 0.3, 6)  # the quantiles of roughness that are noise; above lies texture
NOISE_SHARES = (0.65, 0.8), (0.5, 1)  # of the roughness, by how even it is; noise gives 0.85
BUSY = np.linspace(0.9, 0.98, 5)  # high enough to find data inside a wide border
FLAT = 0.01  # a difference under this share of the busy pixels' is as good as none
FLAT_ART = 0.005  # if about this share of the pixels differ from their neighbours, or less
NOISE_SPREAD = 16  # in standard deviations; a narrower spread may well be noise alone
GRAIN_SPREAD = 7.5  # in standard deviations; an image that spreads no wider is nothing but grain
TRIMMED_DEVIATION = 0.46  # of unit normal noise without its largest third, in a quiet patch
EDGE_SHARE = 0.15  # of the differences in a patch, that one slanting edge makes
LOUDEST_NOISE = 0.3  # as a share of the spread; under it, hr keeps two levels apart
EIGHT_BIT_LEVELS = (1, 257, 1 / 255)  # one level, as 8 bits, as 16 and as a float
MEAN_POWER = -1.5  # below 0, so narrow spreads count most: hiding objects is the worse mistake


@dataclass(frozen=True)
class Spread:
    bottom: float
    top: float
    noise: float  # a standard deviation
    flatness: float = 0  # 1 for flat art, such as a map of classes, and 0 for rough data
    low_step: float = 0  # the height of the lower edges in flat art

    @property
    def width(self) -> float:
        return self.top - self.bottom


class _Ranked:
    """Values in rising order, for weighted quantiles."""

    def __init__(self, values: Array) -> None:
        self._order = values.argsort()
        self._values = values[self._order]

    def quantiles(self, shares: Array, weights: Array) -> Array:
        totals = weights[self._order].cumsum()
        found: Array = self._values[totals.searchsorted(shares * totals[-1])]
        return found


def measure_spread(patches: Array) -> Spread:
    """`patches` is one band of `sample_patches`."""
    values, activity = _lattice(patches)
    if not len(values):
        return _extremes(patches, 0)

    # Borders and saturated patches are flat where real data are rough, and lie to one side of them.
    faint = _faint(activity)
    liveliness = _ramp(activity, faint)
    flat_weight = np.exp(-liveliness.mean() / FLAT_ART)  # In flat art, the flat parts are the data.
    liveliness = np.maximum(liveliness, flat_weight)
    ranked = _Ranked(values)
    low, high = ranked.quantiles(np.array([0.01, 0.99]), liveliness)

    def depth_inside(levels: Array) -> Array:
        depths: Array = np.fmin(levels - low, high - levels)
        return depths

    roughness = _roughness(patches)
    is_inside = _ramp(depth_inside(patches[:, 4, 4]), (high - low) / 10)
    patch_weights = np.maximum(_ramp(roughness, faint), is_inside).clip(flat_weight)
    noise = _noise_level(roughness, patch_weights)

    is_near = 1 - _ramp(-depth_inside(values), high - low)
    tails = np.maximum(TAILS, min(HOT_PIXELS / len(values), 0.01))
    shares = np.concatenate([tails, 1 - tails, [0.5]])
    quantiles = ranked.quantiles(shares, np.maximum(liveliness, is_near))
    lows, highs = quantiles[:-1].reshape(2, -1)
    if highs[0] == lows[0]:
        return _extremes(patches, noise)
    bottom, width = _typical_spread(lows, highs, quantiles[-1], noise)

    # Compression and resampling leave only a coarse grain of the noise. That can be told from
    # texture if the image holds little else.
    grain = float(_Ranked(_grain(patches)).quantiles(QUIET, patch_weights).mean())
    grain *= min(GRAIN_SPREAD * grain / width, 1) ** 8 * (1 - flat_weight)
    noise = max(noise, grain)

    steps = abs(np.diff(patches[:, ::3], axis=2))
    steps = steps[steps > 0]
    if not len(steps):
        return Spread(bottom, bottom + width, noise)
    # Up to a gain, noise of one 8-bit level is a fine pattern of flat art. So here alone the size
    # of the step counts, and whether the values start at 0, as classes do.
    step = float(steps.min())
    if np.isclose(step, EIGHT_BIT_LEVELS, 1e-3, 0).any() and bottom > step / 2:
        noise = max(noise, _flattened_noise(patches, step, noise, quantiles[-1]))
    else:
        noise = min(noise, LOUDEST_NOISE * width)
    low_step = float(np.partition(steps, len(steps) // 10)[len(steps) // 10])
    return Spread(bottom, bottom + width, float(noise), float(flat_weight), low_step)


def _flattened_noise(patches: Array, step: float, noise: float, median: float) -> float:
    """JPEG turns faint noise into small flat blocks, which lie one level apart."""
    if noise > step / 2:
        return 0
    whole = patches[~np.isnan(patches).any(axis=(1, 2))]
    share_within = whole.var(axis=(1, 2)).mean() / max(whole.var(), 1e-300) if len(whole) else 0
    is_small_blocks = np.interp(share_within, (0.45, 0.6), (0, 1))
    is_above_classes = np.interp(abs(median) / step, (4, 8), (0, 1))
    is_flat = np.interp(noise / step, (0.3, 0.5), (1, 0))
    return float(1.3 * step * is_small_blocks * is_above_classes * is_flat)


def _typical_spread(lows: Array, highs: Array, median: float, noise: float) -> tuple[float, float]:
    """The bottom and the width of a weighted mean of the spreads, which narrow along the arrays."""
    widest = highs[0] - lows[0]
    widths = np.maximum((highs - lows) / widest, 1e-30)
    # A spread that shrinks fast as more is left out ends on the flank of something, not on top.
    steadiness = (widths[2:] / widths[:-2]) ** 2 * (highs > lows)[2:] + 1e-60
    widths, lows = widths[:-2], lows[:-2]
    weights = steadiness / (1 + (NOISE_SPREAD * noise / widest / widths) ** 6)
    width = np.average(widths**MEAN_POWER, weights=weights) ** (1 / MEAN_POWER)
    share_below = np.average((median - lows) / widest / widths, weights=weights)
    width *= widest
    return float(max(min(median - share_below * width, highs[0] - width), lows[0])), float(width)


def _extremes(patches: Array, noise: float) -> Spread:
    """Where only a speck differs from the ground, the speck sets the spread."""
    values = patches[~np.isnan(patches)] if patches.size else np.zeros(1)
    bottom, top = float(values.min()), float(values.max())
    return Spread(bottom, top, min(noise, LOUDEST_NOISE * (top - bottom)))


def quiet_noise(patches: Array) -> float:
    """The standard deviation of the noise in those patches that have any."""
    roughness = _roughness(patches)
    weights = _ramp(roughness, _faint(roughness))
    weights = weights.clip(np.exp(-weights.mean() / FLAT_ART))
    return _noise_level(roughness, weights)


def _noise_level(roughness: Array, weights: Array) -> float:
    """Noise is about the same in all quiet patches. Where they differ, part of it is texture."""
    quiet = _Ranked(roughness).quantiles(QUIET, weights)
    evenness = quiet[0] / quiet[-1] if quiet[-1] else 0
    return float(quiet.mean() * np.interp(evenness, *NOISE_SHARES))


def _roughness(patches: Array) -> Array:
    """Each patch's noise, from differences that are 0 on any slope and any upright edge."""
    squares = _sorted_squares(np.diff(np.diff(patches, axis=1), axis=2) / 2)
    # Whole-number noise of under one level is a scatter of single steps, which hr must span too.
    rounding = 1e-6 * np.fmax.reduce(squares, axis=1, keepdims=True)  # what floats leave of 0
    zeros = np.count_nonzero(squares <= rounding, axis=1)
    steps = np.count_nonzero(squares > rounding, axis=1)
    least_step = np.sqrt(squares[np.arange(len(squares)), np.where(steps, zeros, 0)])
    scatter = _ramp(steps / np.maximum(steps + zeros, 1) - EDGE_SHARE, EDGE_SHARE)
    # Noise shows between every second pixel too, unlike a checkerboard.
    apart = abs(np.diff(patches[:, ::2, ::2], axis=2)).reshape(len(patches), -1)
    ceiling = np.fmax.reduce(apart, axis=1)
    roughness: Array = np.fmin(np.fmax(_deviation(squares), least_step * scatter), ceiling)
    return roughness


def _grain(patches: Array) -> Array:
    """Each patch's noise, from pixels far enough apart to have noise of their own."""
    lines = np.concatenate([patches[:, ::3], patches.swapaxes(1, 2)[:, ::3]], axis=1)
    return _deviation(_sorted_squares(lines[..., 4:] - lines[..., :-4])) / 2**0.5


def _sorted_squares(differences: Array) -> Array:
    """A row for each patch, with NaN last."""
    squares: Array = np.square(differences).reshape(len(differences), -1)
    squares.sort(axis=1)
    return squares


def _deviation(squares: Array) -> Array:
    """For each patch, leaving out the largest third, which an edge through it may have made."""
    counts = np.count_nonzero(squares >= 0, axis=1) * 2 // 3
    sums = squares.sum(axis=1, where=np.arange(squares.shape[1]) < counts[:, None])
    deviations: Array = np.sqrt(sums / np.maximum(counts, 1)) / TRIMMED_DEVIATION
    return deviations


def _lattice(patches: Array) -> tuple[Array, Array]:
    """Every third valid pixel along each axis, and its least difference from a neighbour."""
    here = slice(1, None, 3)
    before = slice(0, -2, 3)
    after = slice(2, None, 3)
    values = patches[:, here, here]
    neighbours = [(before, here), (after, here), (here, before), (here, after)]
    activity = np.fmin.reduce([abs(values - patches[:, *where]) for where in neighbours])
    is_valid = ~np.isnan(values)
    return values[is_valid], np.nan_to_num(activity[is_valid])


def _faint(differences: Array) -> float:
    """The size below which a difference is as good as none."""
    busy = np.sort(differences)[(BUSY * len(differences)).astype(int)]
    return FLAT * float(busy.mean())


def _ramp(values: Array, full: float) -> Array:
    """0 up to 0 and for NaN, rising to 1 at `full`."""
    rising: Array = np.fmax(values, 0)
    return np.minimum(rising, full) / full if full else np.sign(rising)
