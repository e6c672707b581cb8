"""How far a band's values spread, and how much of that is noise.

Noise is the nugget of the variogram: how much pixels differ at the shortest distance at which each
has noise of its own. Repeated pixels, compression and resampling lengthen that distance. Choices
are ramps, so that what is added to an image, such as dust or a border, comes to count by degrees.
"""

from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array

WIDEST_PITCH = 6  # pixels; larger blocks of one value are flat art
TAILS = np.geomspace(0.0002, 0.3, 26)  # the share left out at each end, for each of the spreads
MEAN_POWER = -1.5  # below 0, so narrow spreads count most: hiding objects is the worse mistake
NOISE_SPREAD = 16  # in standard deviations; a narrower spread may well be noise alone
QUIET = np.linspace(0.05, 0.3, 6)  # the quantiles of the patches that are noise; above lies texture
LOUDEST_NOISE = 0.3  # as a share of the spread; under it, hr keeps two levels apart
EIGHT_BIT_LEVELS = (1, 257, 1 / 255)  # one level, as 8 bits, as 16 and as a float


@dataclass(frozen=True)
class Spread:
    bottom: float
    width: float
    noise: float = 0  # a standard deviation
    flatness: float = 0  # 1 for flat art, such as a map of classes, and 0 for rough data
    low_step: float = 0  # the height of the lower edges in flat art

    @property
    def top(self) -> float:
        return self.bottom + self.width


def measure_pitch(patches: Array) -> float:
    """The least distance at which steps follow each other: 3 if pixels are repeated 3 times."""
    # Summed across a patch, a slanting edge makes a step everywhere, so only blocks have a pitch.
    some = patches[:: len(patches) // 1000 + 1].T.copy()  # with the patches last, for speed
    lines = np.concatenate([some, some.swapaxes(0, 1)], axis=2)
    steps = np.fmax(abs(np.diff(lines, axis=0)), 0).sum(axis=1)
    pairs = [np.minimum(steps[lag:], steps[:-lag]).sum() for lag in range(1, WIDEST_PITCH + 1)]
    if not any(pairs):
        return 1
    pitch = 1 + np.interp(np.maximum.accumulate(pairs) / max(pairs), (0.1, 0.4), (1, 0)).sum()
    return round(float(pitch) * 8) / 8  # so that like bands share a sample


def measure_spread(patches: Array) -> Spread:
    """`patches` is one band of `sample_patches`, taken at the band's pitch."""
    values = patches[:, 1::3, 1::3]
    is_valid = ~np.isnan(values)
    if not is_valid.any():
        return _extremes(patches)
    lines = np.stack([patches[:, 1::3], patches.swapaxes(1, 2)[:, 1::3]], axis=2)
    steps = abs(np.diff(lines))  # (patches, lines, across and down, steps)
    # A pixel's roughness is its least difference from a neighbour, which no edge raises.
    least = np.fmin(steps[..., 0::3], steps[..., 1::3])
    roughness = np.fmax(np.fmin(least[:, :, 0], least[:, :, 1].swapaxes(1, 2)), 0)

    # Borders and saturated patches are flat where real data are rough, and lie far from them.
    weights = _ramp(roughness, roughness.mean())
    weights = weights.clip(np.exp(-200 * weights.mean()))  # unless next to nothing is rough
    low, high = _quantiles(values, [0.01, 0.99], weights * is_valid)
    is_near = 1 - _ramp(np.fmax(low - values, values - high), high - low)
    weights = np.maximum(weights, is_near) * is_valid

    tails = np.maximum(TAILS, min(2.5 / is_valid.sum(), 0.01))  # Two hot pixels never count.
    quantiles = _quantiles(values, [*tails, *(1 - tails), 0.5], weights)
    lows, highs = quantiles[:-1].reshape(2, -1)
    if highs[0] == lows[0]:
        return _extremes(patches)
    bulk = np.interp(0.1, TAILS, highs - lows)
    near, far = (_variogram(patches, lag, weights.mean(axis=(1, 2)), bulk) for lag in (1, 4))
    flatness, low_step = _flat_art(steps, roughness)

    # Noise is the same in all quiet patches. Where they differ, part of it is texture.
    noise = near.mean() * np.interp(near[0] / (near[-1] or 1), (0.55, 0.8), (0.5, 1.1))
    bottom, width = _typical_spread(lows, highs, quantiles[-1], noise)
    # Far pixels differ by texture too. That is blurred noise only if it explains most of the bulk.
    noise = max(noise, np.interp(far[-1], (0.23 * bulk, 0.3 * bulk), (0, far[-1])))
    noise = min(noise * (1 - flatness), LOUDEST_NOISE * width)
    noise = max(noise, _rounded_noise(patches, bottom, width))
    return Spread(bottom, width, float(noise), flatness, low_step)


def _variogram(patches: Array, lag: int, weights: Array, bulk: float) -> Array:
    """The standard deviations in the quiet patches, from pixels that lie `lag` apart."""
    # A difference of differences is 0 on any slope and any upright edge, and doubles the noise.
    down = patches[:, lag:] - patches[:, :-lag]
    sizes = abs(down[..., lag:] - down[..., :-lag]).reshape(len(patches), -1) / 2
    counts = np.count_nonzero(sizes >= 0, axis=1).clip(1)
    sizes = np.fmax(np.minimum(sizes, 4 * bulk - sizes), 0)  # Far larger ones are dust.
    return _quantiles(np.sqrt(np.square(sizes).sum(axis=1) / counts), QUIET, weights)


def _rounded_noise(patches: Array, bottom: float, width: float) -> float:
    """Rounding and JPEG leave faint noise as small flat spots, a few 8-bit levels in all.

    Up to a gain and an offset that is a fine drawing, so here alone the values themselves count.
    """
    level = min(EIGHT_BIT_LEVELS, key=lambda level: abs(np.log(width / level)))
    is_faint = np.interp(width / level, (0.5, 1, 7, 10), (0, 1, 1, 0))
    is_faint *= np.interp(bottom / level, (2, 6), (0, 1))  # Classes start at 0 or 1.
    whole = patches[~np.isnan(patches).any(axis=(1, 2))] if is_faint else patches[:0]
    if not whole.any():
        return 0
    is_rounded = np.cos(2 * np.pi * whole[:, 0] / level).mean().clip(0) ** 4
    is_fine = np.interp(whole.var(axis=(1, 2)).mean() / (whole.var() or 1), (0.55, 0.65), (0, 1))
    return float(1.3 * level * is_faint * is_rounded * is_fine)


def _flat_art(steps: Array, roughness: Array) -> tuple[float, float]:
    """How surely all edges lie between flat areas, and the height of the lower ones."""
    heights = np.fmax.reduce(steps, axis=(1, 2, 3), initial=0)
    is_clean = _ramp(2 - 20 * roughness.max(axis=(1, 2)) / np.where(heights, heights, np.nan), 1)
    if not is_clean.any():
        return 0, 0
    low_step = float(_quantiles(heights, np.linspace(0.02, 0.18, 17), is_clean).mean())
    clean_share = np.average(is_clean, weights=_ramp(heights, low_step) ** 4)
    return float(np.interp(clean_share, (0.95, 1), (0, 1))), low_step


def _typical_spread(lows: Array, highs: Array, median: float, noise: float) -> tuple[float, float]:
    """The bottom and the width of a weighted mean of the spreads, which narrow along the arrays."""
    widest = highs[0] - lows[0]
    widths = np.maximum((highs - lows) / widest, 1e-30)
    # A spread that shrinks fast as more is left out ends on the flank of something, not on top.
    steadiness = (widths[2:] / widths[:-2]) ** 2 * (highs > lows)[2:] + 1e-60
    widths, lows = widths[:-2], lows[:-2]
    weights = steadiness / (1 + (NOISE_SPREAD * noise / widest / widths) ** 8)
    width = widest * np.average(widths**MEAN_POWER, weights=weights) ** (1 / MEAN_POWER)
    share_below = np.average((median - lows) / widest / widths, weights=weights)
    return float(max(min(median - share_below * width, highs[0] - width), lows[0])), float(width)


def _extremes(patches: Array) -> Spread:
    """Where only a speck differs from the ground, the speck sets the spread."""
    values = patches[~np.isnan(patches)] if patches.size else np.zeros(1)
    return Spread(float(values.min()), float(np.ptp(values)))


def _quantiles(values: Array, shares: Array | list[float], weights: Array) -> Array:
    order = values.argsort(axis=None)
    totals = weights.ravel()[order].cumsum()
    found: Array = values.ravel()[order[totals.searchsorted(np.multiply(shares, totals[-1]))]]
    return found


def _ramp(values: Array, full: float) -> Array:
    """0 up to 0 and for NaN, rising to 1 at `full`."""
    rising: Array = np.fmax(values, 0)
    return np.minimum(rising, full) / full if full else np.sign(rising)
