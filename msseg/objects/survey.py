"""How large and how bright the objects are, judged from the blobs of a sample at every scale.

A blob is a spot that curves the same way in all directions, more than at the scales beside its own.
Edges and ramps of light are no blobs, so the ground need not be known.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array, Mask
from msseg.objects.filters import blurred, curvatures, highest

# Two scales an octave. Each has the gaps of its further blur, and its variance after that.
OCTAVE = (((1,), 0.75), ((1, 1), 1.75))
RADIUS_PER_SIGMA = 1.75  # measured on discs
HEIGHT_PER_CURVATURE = 2.7  # with which a disc answers with about its own height
SHORTEST_SIDE = 6  # of the coarsest octave, so that a field's vignette is no blob
RIVALRY = 0.9  # A blob within a larger one counts for what it has above this share of that one.
# Dust covers under this share of the blobs' area, and is over this many times as high as the rest.
DUST_SHARE, DUST_FACTOR = 0.05, 5.0
SIZE_POWER = 1.1  # A vote grows with the radius: by 1, specks win too often, and by 2, clumps.

# In deviations of the noise. Noise often reaches the first, and the second once in a billion.
NOTICED, SIGNIFICANT = 3.5, 6.0
SPREAD_VALUES = 2048  # of each scale, from which its spread is measured
QUANTILES = {0.5: 0.674, 0.97: 2.17}  # of the absolute values of Gaussian noise, in deviations
CORRELATION = 2.0  # Noise is often this many times as strong as its grain suggests,
ROUGHEST = 4.0  # and compression or uneven light may multiply that by this much.
GAUSSIAN_MISFIT = 0.15  # between the QUANTILES, as a logarithm; Gaussian noise has about 0.04
# The weaker sign's strength over the stronger's: objects stay under the first, noise over both.
BALANCE = (0.65, 0.85)


@dataclass(frozen=True)
class Survey:
    """Lengths are in the pixels of the surveyed planes."""

    radii: Array  # of each blob
    heights: Array  # of each blob; negative if it is dark
    votes: Array  # of each blob
    scales: Array  # the radius that each scale answers to
    noise: Array  # the deviation of heights at each scale

    @property
    def is_dark(self) -> bool:
        """The gaps in a crowd are blobs too, and may be larger, but they are less high."""
        return bool((self.heights * self.votes).sum() < 0)

    def radius(self, dark: bool) -> float | None:
        """Of a typical blob, if there is any."""
        own = (self.heights < 0) == dark
        return _typical(self.radii[own], self.votes[own])

    def contrast(self, dark: bool, radius: float) -> float | None:
        """The typical height of the blobs of about this radius."""
        own = (self.heights < 0) == dark
        nearness = 1 / (1 + np.log2(self.radii[own] / radius) ** 4)
        return _typical(abs(self.heights[own]), self.votes[own] * nearness)

    def noise_at(self, radius: float) -> float:
        return float(np.interp(radius, self.scales, self.noise))


@dataclass(frozen=True)
class Scale:
    radius: float
    step: int  # between its pixels, in those of the plane
    heights: Array  # how much of a blob each pixel is
    spreads: Array  # the deviation of noise that each of the QUANTILES suggests


def survey(planes: list[tuple[Array, Mask | None]], grain: float, least_noise: float) -> Survey:
    """The planes have one shape, and square pixels.

    `grain` is the noise at radius 1, if it were independent from pixel to pixel.
    """
    found = [np.empty((3, 0))]
    bounds = []
    for plane, valid in planes:
        ladder = list(_ladder(plane, valid))
        bounds.append(_noise_bounds(ladder, grain, least_noise))
        found += _blobs(ladder, NOTICED * bounds[-1][0])
    radii, heights, rivals = np.concatenate(found, axis=1)
    scales = np.array([scale.radius for scale in ladder])

    # A wide spread is either a crowd of objects or rough noise. Only noise has dark blobs as
    # strong as its bright ones.
    low, high = np.median(bounds, axis=0)
    strengths = (abs(heights) - rivals) ** 3 * radii
    weaker, stronger = sorted(np.bincount(heights < 0, strengths, minlength=2))
    roughness = np.interp(weaker / stronger if stronger else 1, BALANCE, (0, 1))
    noise = low * (high / low) ** roughness

    belief = 1 - (SIGNIFICANT * np.interp(radii, scales, noise) / heights) ** 2
    radii, heights, rivals, belief = np.array([radii, heights, rivals, belief])[:, belief > 0]
    ceiling = _dust_ceiling(radii, abs(heights))
    votes = belief * np.minimum(abs(heights) - rivals, ceiling) * radii**SIZE_POWER
    return Survey(radii, heights.clip(-ceiling, ceiling), votes, scales, noise)


def _dust_ceiling(radii: Array, heights: Array) -> float:
    """No blob counts as higher than this, so that a few glaring specks cannot outvote the rest."""
    if not len(heights):
        return math.inf
    order = np.argsort(-heights)
    areas = np.cumsum(radii[order] ** 2)
    return DUST_FACTOR * float(heights[order[areas.searchsorted(DUST_SHARE * areas[-1])]])


def _ladder(plane: Array, valid: Mask | None) -> Iterator[Scale]:
    step = 1
    while step == 1 or min(plane.shape) >= SHORTEST_SIDE:
        for gaps, variance in OCTAVE:
            plane = blurred(plane, *gaps)
            mean, difference = curvatures(plane)
            gain = HEIGHT_PER_CURVATURE * (variance + 0.25)  # The differences blur a little too.
            heights = np.copysign(np.sqrt(np.maximum(mean**2 - difference**2, 0)), mean) * gain
            some = mean.ravel()
            if valid is not None and valid[::step, ::step].any():
                heights *= valid[::step, ::step]
                some = mean[valid[::step, ::step]]
            some = np.sort(abs(some[:: len(some) // SPREAD_VALUES | 1]))
            spreads = [some[int(share * len(some))] / usual for share, usual in QUANTILES.items()]
            radius = RADIUS_PER_SIGMA * step * math.sqrt(variance)
            yield Scale(radius, step, heights, gain * np.array(spreads, float))
        plane = plane[::2, ::2]
        step *= 2


def _noise_bounds(ladder: list[Scale], grain: float, least_noise: float) -> Array:
    """The least and the most noise that each scale may have."""
    radii = np.array([scale.radius for scale in ladder])
    usual, widest = np.array([scale.spreads for scale in ladder]).T
    steady = np.minimum.accumulate(usual)  # Noise does not grow with the scale, but objects do.
    low = np.maximum(np.minimum(steady, CORRELATION * grain / radii), least_noise)
    # Smoothed noise has no grain to bound it, but unlike objects it keeps the Gaussian's tails.
    misfit = abs(np.log((widest + least_noise) / (usual + least_noise)))[: 2 * len(OCTAVE)].mean()
    roughest = ROUGHEST + (GAUSSIAN_MISFIT / max(misfit, 0.01)) ** 4
    return np.array([low, np.clip(widest, low, roughest * low)])


def _blobs(ladder: list[Scale], thresholds: Array) -> Iterator[Array]:
    """For each scale from the coarsest: its blobs' radii and heights, and their rivals' heights."""
    rivals = np.zeros_like(ladder[-1].heights)
    for rung in reversed(range(len(ladder) - 1)):
        scale = ladder[rung]
        strength = abs(scale.heights)
        if rivals.shape != strength.shape:
            rivals = rivals.repeat(2, 0).repeat(2, 1)[: len(strength), : strength.shape[1]]
        # The bumps on an object and the bends of its rim are weaker blobs than it is.
        is_strong = strength > np.maximum(rivals, float(thresholds[rung]))
        peaks = np.flatnonzero(is_strong & (strength == highest(strength, 1)))
        places = np.array(np.unravel_index(peaks, strength.shape)) * scale.step
        heights = scale.heights.take(peaks)
        finer = _heights_at(ladder[rung - 1], places) if rung else 0
        fall_to_finer = (heights - finer) * np.sign(heights)
        fall_to_coarser = (heights - _heights_at(ladder[rung + 1], places)) * np.sign(heights)
        is_blob = (fall_to_finer > 0) & (fall_to_coarser >= 0)
        peaks = peaks[is_blob]
        # The top of the parabola through the three scales lies between them.
        shift = (fall_to_finer - fall_to_coarser)[is_blob]
        shift /= 2 * (fall_to_finer + fall_to_coarser)[is_blob]
        radii = scale.radius * 2 ** (shift / len(OCTAVE))
        yield np.array([radii, heights[is_blob], rivals.take(peaks)])
        if rung and peaks.size:
            marks = np.zeros_like(strength)
            marks.ravel()[peaks] = RIVALRY * strength.take(peaks)
            reach = int(scale.radius / scale.step)
            rivals = np.maximum(rivals, highest(marks, *[1] * reach))


def _heights_at(scale: Scale, places: Array) -> Array:
    own = (places + scale.step // 2) // scale.step
    places = np.ravel_multi_index(tuple(own), scale.heights.shape, mode="clip")
    return np.asarray(scale.heights.take(places))


def _typical(values: Array, votes: Array) -> float | None:
    """The geometric mean of the middle half of the votes, which is steadier than their median."""
    if not len(values):
        return None
    order = values.argsort()
    shares = np.cumsum(votes[order]) / votes.sum()
    weights = np.diff(shares.clip(0.25, 0.75), prepend=0.25)
    return float(np.exp(np.average(np.log(values[order]), weights=weights)))
