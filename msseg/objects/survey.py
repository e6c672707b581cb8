"""How large and how bright the objects are, judged from the blobs of a sample at every scale.

A blob is a spot that curves the same way in all directions, more than at the scales beside its own.
Edges and ramps of light are no blobs, so the ground need not be known.
"""

import math
from collections.abc import Iterator

import numpy as np

from msseg.arrays import Array, Mask
from msseg.objects.filters import blurred, curvatures, highest
from msseg.records import Record

# Two scales an octave. Each has the gaps of its further blur, and its variance after that.
OCTAVE = (((1,), 0.75), ((1, 1), 1.75))
RADIUS_PER_SIGMA = 1.75  # measured on discs
HEIGHT_PER_CURVATURE = 2.7  # with which a disc answers with about its own height
SHORTEST_SIDE = 6  # of the coarsest octave, so that a field's vignette is no blob
RIVALRY = 0.9  # A blob within a larger one counts for what it has above this share of that one.
# Dust covers under this share of the blobs' area, and is over this many times as high as the rest.
DUST_SHARE, DUST_FACTOR = 0.05, 5.0
SIZE_POWER = 1.1  # A vote grows with the radius: by 1, specks win too often, and by 2, clumps.

# The vote on the size. These were chosen on the fitting images and on planes of a confocal stack.
VIVID = 1.75  # in typical heights. No blob counts as higher, lest a few vivid ones set the size.
HEIGHT_POWER = 2.5  # A clump is a lower blob than its members. By 3, bright rims win too often.
HOST_RUNGS = 5  # A blob's host is this many scales wider, over five times: more than most clumps.
TEXTURE_DISCOUNT = 10.0  # A blob that is this many times as high as its host keeps half its vote.
OBJECT_SHARE = 0.95  # of a blob's radius, since neighbours that touch make blobs wider

# In deviations of the noise. Noise often reaches the first, and the second once in a billion.
NOTICED, SIGNIFICANT = 3.5, 6.0
SPREAD_VALUES = 2048  # of each scale, from which its spread is measured
QUANTILES = {0.5: 0.674, 0.97: 2.17}  # of the absolute values of Gaussian noise, in deviations
CORRELATION = 2.0  # Noise is often this many times as strong as its grain suggests,
ROUGHEST = 4.0  # and compression or uneven light may multiply that by this much.
GAUSSIAN_MISFIT = 0.15  # between the QUANTILES, as a logarithm; Gaussian noise has about 0.04
# How far the tails fall short of a Gaussian's, times the root of the number of values. Smoothed
# noise seldom passes the first, and lattices of discs have 6 to 12.
SHORT_TAILS = (4.0, 7.0)
# The weaker sign's strength over the stronger's: objects stay under the first, noise over both.
BALANCE = (0.65, 0.85)


class Survey(Record):
    """Lengths are in the pixels of the surveyed planes."""

    radii: Array  # of each blob
    heights: Array  # of each blob; negative if it is dark
    votes: Array  # of each blob, on the sign and the contrast
    merits: Array  # of each blob: the share of its height that neither noise nor a rival explains
    hosts: Array  # of each blob: the height of a much wider one of its sign around it, or 0
    scales: Array  # the radius that each scale answers to
    noise: Array  # the deviation of heights at each scale

    @property
    def is_dark(self) -> bool:
        """The gaps in a crowd are blobs too, and may be larger, but they are less high."""
        return bool((self.heights * self.votes).sum() < 0)

    def radius(self, dark: bool) -> float | None:
        """Of a typical blob, if there is any."""
        own = (self.heights < 0) == dark
        if not own.any():
            return None
        radii = self.radii[own]
        heights = abs(self.heights[own])
        # Weighted by area, so that the typical height is not that of the small, vivid things.
        ceiling = VIVID * _typical(heights, self.votes[own] * radii)
        # The square of the merit quiets the lobes of an object, which barely outdo it.
        votes = self.merits[own] ** 2 * np.minimum(heights, ceiling) ** HEIGHT_POWER * radii
        # Specks and bright rims may be higher than the object that they lie on.
        votes /= 1 + TEXTURE_DISCOUNT * self.hosts[own] / heights
        return OBJECT_SHARE * _typical(radii, votes, middle=0.3)

    def contrast(self, dark: bool, radius: float) -> float | None:
        """The typical height of the blobs of about this radius."""
        own = (self.heights < 0) == dark
        if not own.any():
            return None
        nearness = 1 / (1 + np.log2(self.radii[own] / radius) ** 4)
        return _typical(abs(self.heights[own]), self.votes[own] * nearness)

    def noise_at(self, radius: float) -> float:
        return float(np.interp(radius, self.scales, self.noise))


class Scale(Record):
    radius: float
    step: int  # between its pixels, in those of the plane
    heights: Array  # how much of a blob each pixel is
    spreads: Array  # the deviation of noise that each of the QUANTILES suggests


def survey(planes: list[tuple[Array, Mask | None]], grain: float, least_noise: float) -> Survey:
    """The planes have one shape, and square pixels.

    `grain` is the noise at radius 1, if it were independent from pixel to pixel.
    """
    found = [np.empty((4, 0))]
    bounds = []
    for plane, valid in planes:
        ladder = list(_ladder(plane, valid))
        bounds.append(_noise_bounds(ladder, grain, least_noise))
        found += _blobs(ladder, NOTICED * bounds[-1][0])
    radii, heights, rivals, hosts = np.concatenate(found, axis=1)
    scales = np.array([scale.radius for scale in ladder])

    # A wide spread is either a crowd of objects or rough noise. Only noise has dark blobs as
    # strong as its bright ones.
    low, high = np.median(bounds, axis=0)
    strengths = (abs(heights) - rivals) ** 3 * radii
    weaker, stronger = sorted(np.bincount(heights < 0, strengths, minlength=2))
    roughness = np.interp(weaker / stronger if stronger else 1, BALANCE, (0, 1))
    noise = low * (high / low) ** roughness

    belief = 1 - (SIGNIFICANT * np.interp(radii, scales, noise) / heights) ** 2
    columns = np.array([radii, heights, rivals, hosts, belief])
    radii, heights, rivals, hosts, belief = columns[:, belief > 0]
    ceiling = _dust_ceiling(radii, abs(heights))
    votes = belief * np.minimum(abs(heights) - rivals, ceiling) * radii**SIZE_POWER
    return Survey(
        radii=radii,
        heights=heights.clip(-ceiling, ceiling),
        votes=votes,
        merits=belief * (1 - rivals / abs(heights)),
        hosts=hosts,
        scales=scales,
        noise=noise,
    )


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
    tails = ((widest + least_noise) / (usual + least_noise))[: 2 * len(OCTAVE)]
    misfit = abs(np.log(tails)).mean()
    roughest = ROUGHEST + (GAUSSIAN_MISFIT / max(misfit, 0.01)) ** 4
    # A packed crowd has gaps as strong as its objects, but its tails are shorter than any noise's.
    counts = np.minimum([scale.heights.size for scale in ladder[: len(tails)]], SPREAD_VALUES)
    shortfall = ((1 - tails) * np.sqrt(counts)).mean()
    roughest **= np.interp(shortfall, SHORT_TAILS, (1, 0))
    return np.array([low, np.clip(widest, low, roughest * low)])


def _blobs(ladder: list[Scale], thresholds: Array) -> Iterator[Array]:
    """For each scale from the coarsest: its blobs' radii, heights, rivals and hosts."""
    rivals = np.zeros_like(ladder[-1].heights)
    # By rung: the heights of the bright and of the dark blobs that are at least so wide.
    covers = {len(ladder) - 1: np.array([rivals, rivals])}
    for rung in reversed(range(len(ladder) - 1)):
        scale = ladder[rung]
        strength = abs(scale.heights)
        rivals = _enlarged(rivals, strength.shape)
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
        heights = heights[is_blob]
        wide = min(rung + HOST_RUNGS, len(ladder) - 1)
        rows, columns = places[:, is_blob] // ladder[wide].step
        hosts = covers[wide][(heights < 0).astype(int), rows, columns]
        yield np.array([radii, heights, rivals.take(peaks), hosts])
        if rung and peaks.size:
            rivals = np.maximum(rivals, _painted(scale, peaks, RIVALRY * abs(heights)))
        if rung >= HOST_RUNGS:
            own = [_painted(scale, peaks, np.maximum(sign * heights, 0)) for sign in (1, -1)]
            covers[rung] = np.maximum(_enlarged(covers[rung + 1], strength.shape), own)


def _enlarged(values: Array, shape: tuple[int, ...]) -> Array:
    """On the grid of the next finer scale, which has this shape."""
    if values.shape[-2:] == shape:
        return values
    return values.repeat(2, -2).repeat(2, -1)[..., : shape[0], : shape[1]]


def _painted(scale: Scale, peaks: Array, values: Array) -> Array:
    """A map in which each blob's value covers the blob."""
    marks = np.zeros_like(scale.heights)
    marks.ravel()[peaks] = values
    return highest(marks, *[1] * int(scale.radius / scale.step))


def _heights_at(scale: Scale, places: Array) -> Array:
    own = (places + scale.step // 2) // scale.step
    places = np.ravel_multi_index(tuple(own), scale.heights.shape, mode="clip")
    return np.asarray(scale.heights.take(places))


def _typical(values: Array, votes: Array, middle: float = 0.5) -> float:
    """The geometric mean of a middle share of the votes, which is steadier than their median."""
    order = values.argsort()
    shares = np.cumsum(votes[order]) / votes.sum()
    tail = (1 - middle) / 2
    weights = np.diff(shares.clip(tail, 1 - tail), prepend=tail)
    return float(np.exp(np.average(np.log(values[order]), weights=weights)))
