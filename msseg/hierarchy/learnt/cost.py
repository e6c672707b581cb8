"""What it costs to merge two regions: Ward's criterion, or a small network's judgement.

The network's features come from the sums of the two regions and of their border. A floor under a
logarithm is about the least value that matters, and the weights depend on each floor. For the
criterion, see Ward, "Hierarchical grouping to optimize an objective function", JASA 58, 1963.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.hierarchy.learnt.summing import Sums
from msseg.hierarchy.learnt.tables import (
    BIN_COUNT,
    BORDER_CUE,
    BORDER_SUM,
    COLOUR_CHANNELS,
    CUE_SUM,
    FEATURE,
    FIRST_BINS,
    HISTOGRAM_COUNT,
    REGION_FEATURE,
    REGION_SUM,
)
from msseg.jit.compiling import inlined, shared

WEIGHTS = Path(__file__).with_name("weights.npy")

# The weights have a column for each hidden unit. They have a row for each feature, and then these.
BIAS_ROW = FEATURE.end
OUTPUT_ROW = FEATURE.end + 1
WEIGHT_ROWS = FEATURE.end + 2

# A row of the trace has the features of one cost, and then these.
TRACED_SMALLER = FEATURE.end
TRACED_LARGER = FEATURE.end + 1
TRACED_STEP = FEATURE.end + 2
TRACE_COLUMNS = FEATURE.end + 3

# The network weighs information, and would merge middling parts that people count as regions.
SMALL_REGION_BONUS = 0.12  # in log odds, for each factor of e by which a region is smaller
NEUTRAL_LOG_AREA = -3.5  # A region of 3% of the image gets no bonus.
# It has seen few specks, and would keep a vivid one to the end.
SPECK_SHARE = 2e-4  # of the image; far smaller regions merge first, whatever they look like
SPECK_PENALTY = 4  # in log odds, for each factor of e below that share

AREA_FLOOR = 5e-5  # of the image: 8 cells of a full thumbnail
MIDDLE_LIGHTNESS = 50
HALF_SQUASHED = 30  # the value of a colour channel that is squashed to one half
EMPTY_BIN = np.float32(1e-9)  # keeps χ² from dividing 0 by 0


class Trace(NamedTuple):
    """The costs that were asked for, in order. The weights are fitted to these."""

    features: Array
    pairs: Array  # the smaller region, then the larger
    steps: Array  # how many merges had been made


class Model(NamedTuple):
    """The network with its working memory, so each thread needs its own."""

    weights: Array  # empty for Ward's criterion
    features: Array
    scratch: Array  # the terms of χ², and then the hidden units
    trace_rows: Array
    trace_length: Array  # one number: the rows in use

    @classmethod
    def of(cls, weights: Array, *, max_traced: int = 0) -> "Model":
        return cls(
            weights=weights.astype(np.float32),
            features=np.zeros(FEATURE.end, np.float32),
            scratch=np.zeros(max(BIN_COUNT, weights.shape[1]), np.float32),
            trace_rows=np.zeros((max_traced, TRACE_COLUMNS), np.float32),
            trace_length=np.zeros(1, np.intp),
        )

    @classmethod
    def ward(cls) -> "Model":
        return cls.of(np.empty((0, 0)))

    def trace(self) -> Trace:
        rows = self.trace_rows[: self.trace_length[0]]
        return Trace(
            features=rows[:, : FEATURE.end],
            pairs=rows[:, [TRACED_SMALLER, TRACED_LARGER]].astype(int),
            steps=rows[:, TRACED_STEP].astype(int),
        )


class LearntCost(NamedTuple):
    """A criterion for `agglomerate`."""

    sums: Sums
    model: Model
    borders: Array  # those of the sums
    first_signed: int = BORDER_SUM.lightness_step
    is_rechecked: bool = False  # The weights are fitted to costs that lag.

    @inlined
    def cost(self, first: int, second: int, edge: int, step: int) -> np.float32:
        return _merge_cost(self.sums, self.model, first, second, edge, step)

    @inlined
    def absorb(self, keeper: int, joiner: int, edge: int) -> float:
        regions, rims, borders = self.sums
        for i in range(regions.shape[1]):
            regions[keeper, i] += regions[joiner, i]
        # The border between the two was part of both rims, and now lies inside.
        for i in range(rims.shape[1]):
            rims[keeper, i] += rims[joiner, i] - 2 * borders[edge, i]
        return np.float64(regions[keeper, REGION_SUM.area])


@inlined
def _merge_cost(
    sums: Sums, model: Model, first: int, second: int, edge: int, step: int
) -> np.float32:
    """The rise in variance or, with a network, the log odds that the regions should stay apart."""
    if sums.regions[first, REGION_SUM.area] > sums.regions[second, REGION_SUM.area]:
        first, second = second, first
    small = sums.regions[first]
    large = sums.regions[second]
    if not model.weights.size:
        distance = mean_distance(small, large, REGION_SUM.area + 1, small.size)
        return np.float32(distance**2 / (1 / small[REGION_SUM.area] + 1 / large[REGION_SUM.area]))

    border = sums.borders[edge]
    length = border[BORDER_SUM.length]
    features = model.features
    describe_pair(small, large, border, features)
    describe_region(small, sums.rims[first], length, features[FEATURE.smaller_region :])
    describe_region(large, sums.rims[second], length, features[FEATURE.larger_region :])
    compare_histograms(small, large, model.scratch, features)

    row = model.trace_length[0]
    if row < len(model.trace_rows):
        for i in range(FEATURE.end):
            model.trace_rows[row, i] = features[i]
        model.trace_rows[row, TRACED_SMALLER] = first
        model.trace_rows[row, TRACED_LARGER] = second
        model.trace_rows[row, TRACED_STEP] = step
        model.trace_length[0] = row + 1

    log_odds = _log_odds(model.weights, features, model.scratch)
    return np.float32(log_odds + _size_bias(small[REGION_SUM.area]))


@inlined
def _log_odds(weights: Array, features: Array, hidden: Array) -> np.float32:
    """One hidden layer of rectified linear units."""
    units = weights.shape[1]
    for unit in range(units):
        hidden[unit] = weights[BIAS_ROW, unit]
    for i in range(FEATURE.end):
        value = features[i]
        for unit in range(units):
            hidden[unit] += value * weights[i, unit]
    log_odds = np.float32(0)
    for unit in range(units):
        log_odds += max(hidden[unit], np.float32(0)) * weights[OUTPUT_ROW, unit]
    return log_odds


@inlined
def _size_bias(area: float) -> float:
    """Added to the log odds of keeping a region of this share of the image apart."""
    bonus = -SMALL_REGION_BONUS * (floored_log(area, AREA_FLOOR) - NEUTRAL_LOG_AREA)
    penalty = SPECK_PENALTY * floored_log(SPECK_SHARE / area, 1.0)
    return float(bonus - penalty)


@shared
def floored_log(value: float, floor: float) -> np.float32:
    return np.float32(np.log(np.float32(max(value, 0) + floor)))


@shared
def mean_distance(small: Array, large: Array, start: int, stop: int) -> float:
    """The distance between two regions' means of the sums from `start` to before `stop`."""
    squares = 0.0
    for i in range(start, stop):
        squares += (small[i] / small[REGION_SUM.area] - large[i] / large[REGION_SUM.area]) ** 2
    return float(np.sqrt(squares))


@inlined
def describe_pair(small: Array, large: Array, border: Array, out: Array) -> None:
    """How the regions' means differ, and what their border is like."""
    lightness_distance = mean_distance(small, large, CUE_SUM.lightness, CUE_SUM.lightness + 1)
    chroma_distance = mean_distance(small, large, CUE_SUM.u, CUE_SUM.v + 1)
    centre_distance = mean_distance(small, large, REGION_SUM.row, REGION_SUM.column + 1)
    joint_area = small[REGION_SUM.area] + large[REGION_SUM.area]
    joint_lightness = (small[CUE_SUM.lightness] + large[CUE_SUM.lightness]) / joint_area
    out[FEATURE.lightness_distance] = floored_log(lightness_distance, 1.0)
    out[FEATURE.chroma_distance] = floored_log(chroma_distance, 1.0)
    out[FEATURE.centre_distance] = floored_log(centre_distance, 0.01)
    out[FEATURE.joint_lightness] = joint_lightness / MIDDLE_LIGHTNESS

    length = border[BORDER_SUM.length]
    chroma_step = np.hypot(border[BORDER_SUM.u_step], border[BORDER_SUM.v_step])
    normal = np.hypot(border[BORDER_SUM.normal_across], border[BORDER_SUM.normal_down])
    out[FEATURE.border_length] = floored_log(length, 2e-3)
    out[FEATURE.lightness_step] = floored_log(abs(border[BORDER_SUM.lightness_step]) / length, 0.2)
    out[FEATURE.chroma_step] = floored_log(chroma_step / length, 0.2)
    out[FEATURE.straightness] = normal / length
    out[FEATURE.alignment] = border[BORDER_SUM.alignment] / length
    for cue in range(BORDER_CUE.end):
        out[FEATURE.border_cues + cue] = floored_log(border[BORDER_SUM.cues + cue] / length, 0.01)


@shared
def describe_region(region: Array, rim: Array, border_length: float, out: Array) -> None:
    """`out` starts at this region's part of the features."""
    per_area = 1 / region[REGION_SUM.area]
    # Rounding can leave the rim a little shorter than the border.
    rim_length = max(rim[BORDER_SUM.length], border_length)
    frame = region[REGION_SUM.frame]
    out[REGION_FEATURE.area] = floored_log(region[REGION_SUM.area], AREA_FLOOR)
    out[REGION_FEATURE.shared_rim] = np.sqrt(border_length / rim_length)
    out[REGION_FEATURE.frame] = np.sqrt(frame / (rim_length + frame))
    out[REGION_FEATURE.raggedness] = floored_log(rim_length**2 * per_area, 1.0)

    relative_slope = rim[BORDER_SUM.cues + BORDER_CUE.relative_fine_slope] / rim_length
    rim_slope = rim[BORDER_SUM.cues + BORDER_CUE.fine_slope] / rim_length
    coarse_slope = region[CUE_SUM.coarse_slope] * per_area
    out[REGION_FEATURE.rim_relative_slope] = floored_log(relative_slope, 0.05)
    out[REGION_FEATURE.rim_slope] = floored_log(rim_slope, 0.1)
    out[REGION_FEATURE.fine_slope] = region[CUE_SUM.log_fine_slope] * per_area
    out[REGION_FEATURE.coherence] = region[CUE_SUM.coherence] * per_area
    out[REGION_FEATURE.coarse_slope] = floored_log(coarse_slope, 0.05)

    lightness = region[CUE_SUM.lightness] * per_area
    chroma_squared = (region[CUE_SUM.u] ** 2 + region[CUE_SUM.v] ** 2) * per_area**2
    lightness_variance = region[CUE_SUM.lightness_squared] * per_area - lightness**2
    chroma_variance = region[CUE_SUM.chroma_squared] * per_area - chroma_squared
    out[REGION_FEATURE.lightness_variance] = floored_log(lightness_variance, 1.0)
    out[REGION_FEATURE.chroma_variance] = floored_log(chroma_variance, 1.0)
    for channel in range(COLOUR_CHANNELS):
        mean = region[CUE_SUM.lightness + channel] * per_area
        out[REGION_FEATURE.lightness + channel] = mean / (abs(mean) + HALF_SQUASHED)

    centre_squared = (region[REGION_SUM.row] ** 2 + region[REGION_SUM.column] ** 2) * per_area**2
    radius_squared = region[REGION_SUM.radius_squared] * per_area
    out[REGION_FEATURE.radius] = np.sqrt(max(radius_squared, centre_squared))


@inlined
def compare_histograms(small: Array, large: Array, terms: Array, out: Array) -> None:
    """The terms of χ² are found first, since a loop without a running total is vectorised."""
    per_small_area = np.float32(1) / small[REGION_SUM.area]
    per_large_area = np.float32(1) / large[REGION_SUM.area]
    for i in range(BIN_COUNT):
        p = small[REGION_SUM.bins + i] * per_small_area
        q = large[REGION_SUM.bins + i] * per_large_area
        terms[i] = (p - q) * (p - q) / (p + q + EMPTY_BIN)
    for number in range(HISTOGRAM_COUNT):
        chi_squared = np.float32(0)
        for i in range(FIRST_BINS[number], FIRST_BINS[number + 1]):
            chi_squared += terms[np.uintp(i)]  # unsigned, so numba need not test for a negative
        out[FEATURE.histogram_distances + number] = np.sqrt(chi_squared)
