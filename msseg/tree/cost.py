"""What it costs to merge two regions: Ward's criterion, or a small network's judgement."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, shared
from msseg.tree.features import (
    AREA_FLOOR,
    compare_histograms,
    describe_pair,
    describe_region,
    floored_log,
    mean_distance,
)
from msseg.tree.summing import Sums
from msseg.tree.tables import feature, histogram
from msseg.tree.tables.border_sum import LENGTH
from msseg.tree.tables.region_sum import AREA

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


@shared
def merge_cost(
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
