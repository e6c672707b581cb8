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
SHORTEST_SIDE = 6  # of the coarsest octave, so that a field's vignette is no blob
SIGNIFICANCE = 6.0  # in deviations of the noise, which Gaussian noise reaches once in a billion
DEVIATION_PER_MEDIAN = 1.48  # for the absolute values of Gaussian noise
HEIGHT_POWER = 1.0
AREA_POWER = 1.0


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
        return bool((self.votes * self.heights).sum() < 0)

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


def survey(planes: list[tuple[Array, Mask | None]], least_noise: float) -> Survey:
    """The planes have one shape, and square pixels."""
    blobs = [np.empty((3, 0))]
    ladders = []
    for plane, valid in planes:
        scales, heights, noise = zip(*_ladder(plane, valid, least_noise), strict=True)
        blobs += [_blobs(scales, heights, noise, rung) for rung in range(len(scales) - 1)]
        ladders.append(noise)
    radii, signed_heights, votes = np.concatenate(blobs, axis=1)
    return Survey(radii, signed_heights, votes, np.array(scales), np.median(ladders, axis=0))


def _ladder(
    plane: Array, valid: Mask | None, least_noise: float
) -> Iterator[tuple[float, Array, float]]:
    """For each scale: its radius, how much of a blob each pixel is, and the noise in that."""
    noise = math.inf
    step = 1
    while step == 1 or min(plane.shape) >= SHORTEST_SIDE:
        for gaps, variance in OCTAVE:
            plane = blurred(plane, *gaps)
            mean, difference = curvatures(plane)
            # A disc then answers with about its own height.
            gain = 2.7 * (variance + 0.25)
            heights = np.copysign(np.sqrt(np.maximum(mean**2 - difference**2, 0)), mean) * gain
            some = mean.ravel()
            if valid is not None and valid[::step, ::step].any():
                heights *= valid[::step, ::step]
                some = mean[valid[::step, ::step]]
            some = np.sort(abs(some[:: len(some) // 2048 | 1]))
            # Noise does not grow with the scale. What does is crowded objects.
            noise = min(noise, DEVIATION_PER_MEDIAN * gain * float(some[len(some) // 2]))
            radius = RADIUS_PER_SIGMA * step * math.sqrt(variance)
            yield radius, heights, max(noise, least_noise)
        plane = blurred(plane[::2, ::2])
        step *= 2


def _blobs(
    scales: tuple[float, ...], heights: tuple[Array, ...], noise: tuple[float, ...], rung: int
) -> Array:
    """The radii, heights and votes of the blobs at one scale."""
    strength = abs(heights[rung])
    threshold = SIGNIFICANCE * noise[rung]
    peaks = np.flatnonzero((strength > threshold) & (strength == highest(strength, 1)))
    places = np.unravel_index(peaks, strength.shape)
    own = heights[rung][places]

    def strength_at(other: int) -> Array:
        zoom = 2.0 ** (rung // len(OCTAVE) - other // len(OCTAVE))
        pairs = zip(places, heights[other].shape, strict=True)
        found: Array = heights[other][
            tuple(np.minimum((p * zoom + 0.5).astype(int), n - 1) for p, n in pairs)
        ]
        return found * np.sign(own)

    fall_to_finer = abs(own) - (strength_at(rung - 1) if rung else 0)
    fall_to_coarser = abs(own) - strength_at(rung + 1)
    is_blob = (fall_to_finer > 0) & (fall_to_coarser >= 0)
    # The top of the parabola through the three scales lies between them.
    shift = (fall_to_finer - fall_to_coarser)[is_blob] / (fall_to_finer + fall_to_coarser)[is_blob]
    radii = scales[rung] * 2 ** (shift / 2 / len(OCTAVE))
    own = own[is_blob]
    return np.array([radii, own, (abs(own) - threshold) ** HEIGHT_POWER * radii**AREA_POWER])


def _typical(values: Array, votes: Array) -> float | None:
    """The geometric mean of the middle half of the votes, which is steadier than their median."""
    if not len(values):
        return None
    order = values.argsort()
    shares = np.cumsum(votes[order]) / votes.sum()
    weights = np.diff(shares.clip(0.25, 0.75), prepend=0.25)
    return float(np.exp(np.average(np.log(values[order]), weights=weights)))
