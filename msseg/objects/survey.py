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
CORRELATION = 2.0  # Coarse noise may be this much stronger than if all pixels were independent.
RIVALRY = 0.7  # A blob within a larger one counts for what it has above this share of that one.
SIZE_POWER = 1.25  # A vote grows with the radius: by 1, specks win too often, and by 2, clumps.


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
        blobs += _blobs(scales, heights, noise)
        ladders.append(noise)
    radii, signed_heights, votes = np.concatenate(blobs, axis=1)
    return Survey(radii, signed_heights, votes, np.array(scales), np.median(ladders, axis=0))


def _ladder(
    plane: Array, valid: Mask | None, least_noise: float
) -> Iterator[tuple[float, Array, float]]:
    """For each scale: its radius, how much of a blob each pixel is, and the noise in that."""
    noise = white = math.inf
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
            radius = RADIUS_PER_SIGMA * step * math.sqrt(variance)
            # Noise falls as the scale grows. A spread that does not is from crowded objects.
            noise = min(noise, DEVIATION_PER_MEDIAN * gain * float(some[len(some) // 2]))
            white = min(white, noise * radius)
            yield radius, heights, max(min(noise, CORRELATION * white / radius), least_noise)
        plane = blurred(plane[::2, ::2])
        step *= 2


def _blobs(
    scales: tuple[float, ...], heights: tuple[Array, ...], noise: tuple[float, ...]
) -> Iterator[Array]:
    """The radii, heights and votes of the blobs at each scale, from the coarsest."""
    rivals = np.zeros_like(heights[-1])  # the strongest larger blob around each pixel
    for rung in reversed(range(len(scales) - 1)):
        strength = abs(heights[rung])
        if rivals.shape != strength.shape:
            rivals = rivals.repeat(2, 0).repeat(2, 1)[: len(strength), : strength.shape[1]]
        # The bumps on an object and the bends of its rim are weaker blobs than it is.
        floor = np.maximum(RIVALRY * rivals, SIGNIFICANCE * noise[rung])
        strongest = highest(strength, 1)
        peaks = np.flatnonzero((strength > floor) & (strength == strongest))
        places = np.unravel_index(peaks, strength.shape)
        own = heights[rung][places]
        finer = _height_at(heights, rung - 1, places, rung) if rung else 0
        fall_to_finer = (own - finer) * np.sign(own)
        fall_to_coarser = (own - _height_at(heights, rung + 1, places, rung)) * np.sign(own)
        is_blob = (fall_to_finer > 0) & (fall_to_coarser >= 0)
        # The top of the parabola through the three scales lies between them.
        shift = (fall_to_finer - fall_to_coarser)[is_blob]
        shift /= 2 * (fall_to_finer + fall_to_coarser)[is_blob]
        radii = scales[rung] * 2 ** (shift / len(OCTAVE))
        excess = abs(own[is_blob]) - floor[places][is_blob]
        yield np.array([radii, own[is_blob], excess * radii**SIZE_POWER])
        if rung:
            marks = np.zeros_like(strength)
            marks.flat[peaks[is_blob]] = abs(own[is_blob])
            rivals = np.maximum(rivals, highest(marks, *[1] * (1 + rung % 2)))


def _height_at(heights: tuple[Array, ...], rung: int, places: tuple[Array, ...], of: int) -> Array:
    """At one scale, for places on the grid of another."""
    zoom = 2.0 ** (of // len(OCTAVE) - rung // len(OCTAVE))
    moved = [(place * zoom + 0.5).astype(int) for place in places]
    found: Array = heights[rung].take(np.ravel_multi_index(moved, heights[rung].shape, mode="clip"))
    return found


def _typical(values: Array, votes: Array) -> float | None:
    """The geometric mean of the middle half of the votes, which is steadier than their median."""
    if not len(values):
        return None
    order = values.argsort()
    shares = np.cumsum(votes[order]) / votes.sum()
    weights = np.diff(shares.clip(0.25, 0.75), prepend=0.25)
    return float(np.exp(np.average(np.log(values[order]), weights=weights)))
