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
    border_cue,
    border_sum,
    feature,
    histogram,
    region_feature,
    region_sum,
)
from msseg.hierarchy.learnt.tables.border_sum import LENGTH
from msseg.hierarchy.learnt.tables.region_cue import COLOUR_CHANNELS
from msseg.hierarchy.learnt.tables.region_sum import AREA, BINS, COLUMN, LIGHTNESS, ROW, U, V
from msseg.jit.compiling import inlined, shared

WEIGHTS = Path(__file__).with_name("weights.npy")

# The weights have a column for each hidden unit. They have a row for each feature, and then these.
BIAS_ROW = feature.COUNT
OUTPUT_ROW = feature.COUNT + 1
WEIGHT_ROWS = feature.COUNT + 2

# A row of the trace has the features of one cost, and then these.
TRACED_SMALLER = feature.COUNT
TRACED_LARGER = feature.COUNT + 1
TRACED_STEP = feature.COUNT + 2
TRACE_COLUMNS = feature.COUNT + 3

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
            features=np.zeros(feature.COUNT, np.float32),
            scratch=np.zeros(max(histogram.BIN_COUNT, weights.shape[1]), np.float32),
            trace_rows=np.zeros((max_traced, TRACE_COLUMNS), np.float32),
            trace_length=np.zeros(1, np.intp),
        )

    @classmethod
    def ward(cls) -> "Model":
        return cls.of(np.empty((0, 0)))

    def trace(self) -> Trace:
        rows = self.trace_rows[: self.trace_length[0]]
        return Trace(
            features=rows[:, : feature.COUNT],
            pairs=rows[:, [TRACED_SMALLER, TRACED_LARGER]].astype(int),
            steps=rows[:, TRACED_STEP].astype(int),
        )


class LearntCost(NamedTuple):
    """A criterion for `agglomerate`."""

    sums: Sums
    model: Model
    borders: Array  # those of the sums
    first_signed: int = border_sum.FIRST_SIGNED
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
        return np.float64(regions[keeper, AREA])


@inlined
def _merge_cost(
    sums: Sums, model: Model, first: int, second: int, edge: int, step: int
) -> np.float32:
    """The rise in variance or, with a network, the log odds that the regions should stay apart."""
    if sums.regions[first, AREA] > sums.regions[second, AREA]:
        first, second = second, first
    small = sums.regions[first]
    large = sums.regions[second]
    if not model.weights.size:
        distance = mean_distance(small, large, AREA + 1, small.size)
        return np.float32(distance**2 / (1 / small[AREA] + 1 / large[AREA]))

    border = sums.borders[edge]
    features = model.features
    describe_pair(small, large, border, features)
    describe_region(small, sums.rims[first], border[LENGTH], features[feature.SMALLER_REGION :])
    describe_region(large, sums.rims[second], border[LENGTH], features[feature.LARGER_REGION :])
    compare_histograms(small, large, model.scratch, features)

    row = model.trace_length[0]
    if row < len(model.trace_rows):
        for i in range(feature.COUNT):
            model.trace_rows[row, i] = features[i]
        model.trace_rows[row, TRACED_SMALLER] = first
        model.trace_rows[row, TRACED_LARGER] = second
        model.trace_rows[row, TRACED_STEP] = step
        model.trace_length[0] = row + 1

    return np.float32(_log_odds(model.weights, features, model.scratch) + _size_bias(small[AREA]))


@inlined
def _log_odds(weights: Array, features: Array, hidden: Array) -> np.float32:
    """One hidden layer of rectified linear units."""
    units = weights.shape[1]
    for unit in range(units):
        hidden[unit] = weights[BIAS_ROW, unit]
    for i in range(feature.COUNT):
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
        squares += (small[i] / small[AREA] - large[i] / large[AREA]) ** 2
    return float(np.sqrt(squares))


@inlined
def describe_pair(small: Array, large: Array, border: Array, out: Array) -> None:
    """How the regions' means differ, and what their border is like."""
    lightness_distance = mean_distance(small, large, LIGHTNESS, LIGHTNESS + 1)
    joint_lightness = (small[LIGHTNESS] + large[LIGHTNESS]) / (small[AREA] + large[AREA])
    out[feature.LIGHTNESS_DISTANCE] = floored_log(lightness_distance, 1.0)
    out[feature.CHROMA_DISTANCE] = floored_log(mean_distance(small, large, U, V + 1), 1.0)
    out[feature.CENTRE_DISTANCE] = floored_log(mean_distance(small, large, ROW, COLUMN + 1), 0.01)
    out[feature.JOINT_LIGHTNESS] = joint_lightness / MIDDLE_LIGHTNESS

    length = border[LENGTH]
    chroma_step = np.hypot(border[border_sum.U_STEP], border[border_sum.V_STEP])
    normal = np.hypot(border[border_sum.NORMAL_ACROSS], border[border_sum.NORMAL_DOWN])
    out[feature.BORDER_LENGTH] = floored_log(length, 2e-3)
    out[feature.LIGHTNESS_STEP] = floored_log(abs(border[border_sum.LIGHTNESS_STEP]) / length, 0.2)
    out[feature.CHROMA_STEP] = floored_log(chroma_step / length, 0.2)
    out[feature.STRAIGHTNESS] = normal / length
    out[feature.ALIGNMENT] = border[border_sum.ALIGNMENT] / length
    for cue in range(border_cue.COUNT):
        out[feature.BORDER_CUES + cue] = floored_log(border[border_sum.CUES + cue] / length, 0.01)


@shared
def describe_region(region: Array, rim: Array, border_length: float, out: Array) -> None:
    """`out` starts at this region's part of the features."""
    per_area = 1 / region[AREA]
    rim_length = max(rim[LENGTH], border_length)  # Rounding can leave the rim a little shorter.
    frame = region[region_sum.FRAME]
    out[region_feature.AREA] = floored_log(region[AREA], AREA_FLOOR)
    out[region_feature.SHARED_RIM] = np.sqrt(border_length / rim_length)
    out[region_feature.FRAME] = np.sqrt(frame / (rim_length + frame))
    out[region_feature.RAGGEDNESS] = floored_log(rim_length**2 * per_area, 1.0)

    relative_slope = rim[border_sum.RELATIVE_FINE_SLOPE] / rim_length
    coarse_slope = region[region_sum.COARSE_SLOPE] * per_area
    out[region_feature.RIM_RELATIVE_SLOPE] = floored_log(relative_slope, 0.05)
    out[region_feature.RIM_SLOPE] = floored_log(rim[border_sum.FINE_SLOPE] / rim_length, 0.1)
    out[region_feature.FINE_SLOPE] = region[region_sum.LOG_FINE_SLOPE] * per_area
    out[region_feature.COHERENCE] = region[region_sum.COHERENCE] * per_area
    out[region_feature.COARSE_SLOPE] = floored_log(coarse_slope, 0.05)

    lightness = region[LIGHTNESS] * per_area
    chroma_squared = (region[U] ** 2 + region[V] ** 2) * per_area**2
    lightness_variance = region[region_sum.LIGHTNESS_SQUARED] * per_area - lightness**2
    chroma_variance = region[region_sum.CHROMA_SQUARED] * per_area - chroma_squared
    out[region_feature.LIGHTNESS_VARIANCE] = floored_log(lightness_variance, 1.0)
    out[region_feature.CHROMA_VARIANCE] = floored_log(chroma_variance, 1.0)
    for channel in range(COLOUR_CHANNELS):
        mean = region[LIGHTNESS + channel] * per_area
        out[region_feature.LIGHTNESS + channel] = mean / (abs(mean) + HALF_SQUASHED)

    centre_squared = (region[ROW] ** 2 + region[COLUMN] ** 2) * per_area**2
    radius_squared = region[region_sum.RADIUS_SQUARED] * per_area
    out[region_feature.RADIUS] = np.sqrt(max(radius_squared, centre_squared))


@inlined
def compare_histograms(small: Array, large: Array, terms: Array, out: Array) -> None:
    """The terms of χ² are found first, since a loop without a running total is vectorised."""
    per_small_area = np.float32(1) / small[AREA]
    per_large_area = np.float32(1) / large[AREA]
    for i in range(histogram.BIN_COUNT):
        p = small[BINS + i] * per_small_area
        q = large[BINS + i] * per_large_area
        terms[i] = (p - q) * (p - q) / (p + q + EMPTY_BIN)
    for number in range(histogram.COUNT):
        chi_squared = np.float32(0)
        for i in range(histogram.STARTS[number], histogram.STARTS[number + 1]):
            chi_squared += terms[np.uintp(i)]  # unsigned, so numba need not test for a negative
        out[feature.HISTOGRAM_DISTANCES + number] = np.sqrt(chi_squared)
