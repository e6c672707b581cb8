"""Which pixels of the working grid belong to objects.

Every cue is relative to the ground and to the nearest peak, so a dim object looks like a bright
one. Lengths are in working pixels, of which a typical object's radius has four to six.
"""

import math

import numpy as np

from msseg.arrays import Array, Mask
from msseg.features.space import Space
from msseg.image.axes import Layout
from msseg.image.scene import Scene
from msseg.objects.filters import blurred, curvatures, highest, lowest, steepness
from msseg.objects.network import Cues, Network
from msseg.objects.plan import ObjectPlan
from msseg.objects.resampling import GridBox, resampled
from msseg.records import Record
from msseg.settings import Settings
from msseg.solvers.plan import Plan, seek
from msseg.tiling.boxes import whole
from msseg.tiling.workers import Workers, spans

COARSE_STEP = 4  # What varies slowly is found on a grid of pixels this wide.
GROUND_GAPS = (1, 3, 4)  # on that grid: no object is as wide as this box of 11 radii
# The box may reach this much farther out of the image, so that the ground follows light that rises
# to a side. With more, an object in a corner would become ground.
OVERHANG = 5
LEAST_SPAN = 0.02  # of the typical contrast, so that a faint haze is not stretched to an object
SIGNIFICANCE = 4.0  # in deviations of the noise, for the nearest peak; noise seldom reaches it
LEAST_SHARE = 0.12  # of the nearest peak's height. Lower pixels are ground without asking.
# Cues that run from 0 to 1 are a half at these spans: of the typical contrast, and of the noise.
HALF_CONTRAST, HALF_CLARITY = 0.5, 10.0
SURE = 6.0  # in log odds; stronger ones would drag interpolated outlines
FILTER = Settings(hs=2.1, search="exact", max_iter=2)  # Two steps flatten enough.
FILTER_HR = 20.0  # in hundredths of the nearest peak's height
CHUNK = 8192  # pixels that the network judges at a time


class Candidates(Record):
    """The pixels that may belong to objects, and what surrounds them."""

    places: Array  # flat indices
    ground: Array
    span: Array  # from the ground to the nearest peak
    levels: dict[str, Array]  # cues in brightness, from which the ground is still to be taken
    changes: dict[str, Array]  # cues that are differences of brightness
    filtered: Array  # by mean shift, as a share of the span
    plan: ObjectPlan

    def cues(self, places: Array) -> Cues:
        ground = self.ground.take(places)
        span = self.span.take(places)
        cues = {name: (level.take(places) - ground) / span for name, level in self.levels.items()}
        cues |= {name: change.take(places) / span for name, change in self.changes.items()}
        # These may be many times the span, beside a much brighter object.
        for name in "wide blur", "surroundings", "far peak":
            cues[name] = cues[name] / (1 + abs(cues[name]))
        return cues | self._general_cues(places, span)

    def traits(self, places: Array) -> dict[str, Array]:
        """The values whose means describe a region."""
        span = self.span.take(places)
        relief = self.levels["middle blur"].take(places) - self.levels["wide blur"].take(places)
        return self._general_cues(places, span) | {
            "slope": self.changes["fine slope"].take(places) / span,
            "relief": relief / span,
            "squared relief": (relief / self.plan.noise) ** 2,
        }

    def _general_cues(self, places: Array, span: Array) -> dict[str, Array]:
        return {
            "filtered": self.filtered.take(places),
            "contrast": span / (span + HALF_CONTRAST),
            "clarity": span / (span + HALF_CLARITY * self.plan.noise),
            "stained": np.full(len(places), self.plan.is_stained),
            "volume": np.full(len(places), self.span.ndim == 3),
        }


def find_candidates(
    brightness: Array, valid: Mask | None, plan: ObjectPlan, workers: Workers
) -> Candidates:
    """The window must start on the coarse grid."""
    fine = blurred(brightness, 1)
    middle = blurred(fine, 1, 2)
    wide = blurred(middle, 4)
    ground, surroundings, far_peak, far_low = _coarse_levels(fine)
    near_peak = highest(fine, 1)
    peak = highest(near_peak, 3)
    span = np.maximum(peak - ground, 0) + np.float32(LEAST_SPAN + plan.noise)

    is_candidate = np.maximum(fine, middle) - ground > LEAST_SHARE * span
    is_candidate &= highest(middle, 2) - ground > SIGNIFICANCE * plan.noise
    if valid is not None:
        is_candidate &= valid
    filtered = _mean_shift((brightness - ground) / span, is_candidate, workers)
    near_low = lowest(fine, 1)
    levels = {
        "own": brightness,
        "fine blur": fine,
        "middle blur": middle,
        "wide blur": wide,
        "surroundings": surroundings,
        "near peak": near_peak,
        "far peak": far_peak,
        "near low": near_low,
        "low": lowest(near_low, 3),
        "far low": far_low,
        "closed": lowest(peak, 1, 3),
        "opened": highest(near_low, 1),
    }
    changes = _shape_cues("fine", fine, 1) | _shape_cues("middle", middle, 2)
    changes["roughness"] = blurred(changes["fine slope"], 2)
    return Candidates(np.flatnonzero(is_candidate), ground, span, levels, changes, filtered, plan)


def judge_pixels(candidates: Candidates, network: Network, workers: Workers) -> Array:
    """A map of log odds for each of the network's outputs."""
    odds = np.full((len(network.layers[-1]), candidates.span.size), -SURE, np.float32)

    def judge(chunk: slice) -> None:
        places = candidates.places[chunk]
        for row, values in zip(odds, network(candidates.cues(places)), strict=True):
            row[places] = values.clip(-SURE, SURE)

    workers.map(judge, spans(len(candidates.places), CHUNK))
    return odds.reshape(-1, *candidates.span.shape)


def _coarse_levels(smooth: Array) -> list[Array]:
    """The ground, and the mean, the highest and the lowest level within a few radii."""
    size = tuple(math.ceil(length / COARSE_STEP) for length in smooth.shape)
    grid = GridBox.whole(size)
    window = GridBox(tuple(COARSE_STEP * length for length in size), whole(smooth.shape))
    coarse = resampled(smooth, window, grid)
    opened = highest(lowest(np.pad(coarse, OVERHANG, "edge"), *GROUND_GAPS), *GROUND_GAPS)
    ground = blurred(opened[(slice(OVERHANG, -OVERHANG),) * coarse.ndim], 1, 2)
    levels = ground, blurred(coarse, 1, 2), highest(coarse, 1, 1), lowest(coarse, 1, 1)
    return [resampled(level, grid, window) for level in levels]


def _mean_shift(shares: Array, valid: Mask, workers: Workers) -> Array:
    space = Space("bands", low=np.zeros(1), high=np.ones(1))
    plan = Plan.of(FILTER, space, Layout(shares.shape), FILTER_HR)
    colours = seek(Scene(shares[..., None], valid), plan, Workers(workers.count)).colours
    return colours.reshape(shares.shape) / 100


def _shape_cues(name: str, smooth: Array, gap: int) -> dict[str, Array]:
    bulge, ridge = curvatures(smooth, gap)
    return {f"{name} slope": steepness(smooth), f"{name} bulge": bulge, f"{name} ridge": ridge}
