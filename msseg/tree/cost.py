"""What it costs to merge two regions: Ward's criterion, or a small network's judgement."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, shared
from msseg.tree.cues import CELL_VALUES, EDGE_CUES, HISTOGRAMS

WEIGHTS = Path(__file__).with_name("weights.npy")

SPECK_SHARE = 2e-4  # of the image; far smaller regions merge first, whatever they look like

# A region's sums. Areas are shares of the image, and lengths shares of the root of its area.
AREA, FRAME, ROW, COLUMN, RADIUS_SQUARED, VALUES = range(6)
BINS = VALUES + CELL_VALUES
BIN_STARTS = tuple(np.cumsum([BINS, *map(np.prod, HISTOGRAMS.values())]).tolist())
# An edge's sums. The signed ones run from its first region to its second.
LENGTH, CUES = range(2)
ALIGNMENT = CUES + EDGE_CUES
SIGNED = ALIGNMENT + 1  # three colour steps, then the normal
EDGE_SUMS = SIGNED + 5
RIM_SUMS = 3  # an edge's first sums, over all of a region's edges

REGION_FEATURES = 15
FEATURES = 9 + 2 * REGION_FEATURES + EDGE_CUES + len(HISTOGRAMS)
SMALLER_AREA_FEATURE = 9 + EDGE_CUES
NO_TRACE = np.empty((0, FEATURES + 3), np.float32)


class Sums(NamedTuple):
    regions: Array
    rims: Array
    edges: Array

    @classmethod
    def for_ward(cls, regions: Array) -> "Sums":
        """Each region has its area, then its features."""
        return cls(regions.astype(np.float32), *np.empty((2, 0, 0), np.float32))


class Model(NamedTuple):
    # (FEATURES + 2, hidden units): their weights, their biases, and their weights in the output.
    # Empty for Ward's criterion.
    weights: Array
    scratch: Array
    trace: (
        Array  # for fitting: the features, regions and step of each cost, after a row that counts
    )

    @classmethod
    def of(cls, weights: Array, trace: Array = NO_TRACE) -> "Model":
        return cls(weights.astype(np.float32), np.zeros((2, 1024), np.float32), trace)


@shared
def merge_cost(
    sums: Sums, model: Model, first: int, second: int, edge: int, step: int
) -> np.float32:
    if sums.regions[first, AREA] > sums.regions[second, AREA]:
        first, second = second, first
    small, large = sums.regions[first], sums.regions[second]
    if not model.weights.size:
        return np.float32(
            _distance(small, large, 1, small.size) ** 2 / (1 / small[AREA] + 1 / large[AREA])
        )

    features, hidden = model.scratch[0], model.scratch[1]
    _describe(small, large, sums.rims[first], sums.rims[second], sums.edges[edge], features, hidden)
    if model.trace.size and model.trace[0, 0] < len(model.trace) - 1:
        model.trace[0, 0] += 1
        record = model.trace[int(model.trace[0, 0])]
        for i in range(FEATURES):
            record[i] = features[i]
        record[-3], record[-2], record[-1] = first, second, step

    units = model.weights.shape[1]
    for unit in range(units):
        hidden[unit] = model.weights[FEATURES, unit]
    for i in range(FEATURES):
        feature = features[i]
        for unit in range(units):
            hidden[unit] += feature * model.weights[i, unit]
    odds = np.float32(0)
    for unit in range(units):
        odds += max(hidden[unit], np.float32(0)) * model.weights[FEATURES + 1, unit]
    return np.float32(odds + _size_bias(small[AREA]))


@inlined
def _size_bias(area: float) -> float:
    """Added to the log odds of keeping a region of this share of the image apart.

    The network weighs information, and would merge middling parts that people count as regions.
    It has seen few specks, and would keep a vivid one to the end.
    """
    return float(-0.12 * (_log(area, 5e-5) + 3.5) - 4 * _log(SPECK_SHARE / area, 1))


@shared
def _distance(small: Array, large: Array, start: int, stop: int) -> float:
    """Between the means of some sums."""
    squares = 0.0
    for i in range(start, stop):
        squares += (small[i] / small[AREA] - large[i] / large[AREA]) ** 2
    return float(np.sqrt(squares))


@shared
def _log(value: float, floor: float) -> np.float32:
    return np.float32(np.log(np.float32(max(value, 0) + floor)))


@inlined
def _describe(
    small: Array,
    large: Array,
    small_rim: Array,
    large_rim: Array,
    edge: Array,
    out: Array,
    terms: Array,
) -> None:
    length = edge[LENGTH]
    out[0] = _log(length, 2e-3)
    out[1] = _log(_distance(small, large, VALUES, VALUES + 1), 1)
    out[2] = _log(_distance(small, large, VALUES + 1, VALUES + 3), 1)
    out[3] = _log(_distance(small, large, ROW, COLUMN + 1), 0.01)
    out[4] = _log(abs(edge[SIGNED]) / length, 0.2)
    out[5] = _log(np.hypot(edge[SIGNED + 1], edge[SIGNED + 2]) / length, 0.2)
    out[6] = np.hypot(edge[SIGNED + 3], edge[SIGNED + 4]) / length
    out[7] = edge[ALIGNMENT] / length
    out[8] = (small[VALUES] + large[VALUES]) / (small[AREA] + large[AREA]) / 50
    at = 9
    for i in range(EDGE_CUES):
        out[at + i] = _log(edge[CUES + i] / length, 0.01)
    at += EDGE_CUES

    for side in range(2):
        region, rim = (large, large_rim) if side else (small, small_rim)
        share, rim_length = 1 / region[AREA], max(rim[LENGTH], length)
        lightness = region[VALUES] * share
        chroma = (region[VALUES + 1] ** 2 + region[VALUES + 2] ** 2) * share**2
        off_centre = (region[ROW] ** 2 + region[COLUMN] ** 2) * share**2
        out[at] = _log(region[AREA], 5e-5)
        out[at + 1] = np.sqrt(length / rim_length)
        out[at + 2] = np.sqrt(region[FRAME] / (rim_length + region[FRAME]))
        out[at + 3] = _log(rim_length**2 * share, 1)
        out[at + 4] = _log(rim[1] / rim_length, 0.05)
        out[at + 5] = _log(rim[2] / rim_length, 0.1)
        out[at + 6] = _log(region[VALUES + 3] * share - lightness**2, 1)
        out[at + 7] = _log(region[VALUES + 4] * share - chroma, 1)
        out[at + 8] = region[VALUES + 5] * share
        out[at + 9] = region[VALUES + 6] * share
        out[at + 10] = _log(region[VALUES + 7] * share, 0.05)
        out[at + 11] = np.sqrt(max(region[RADIUS_SQUARED] * share, off_centre))
        for channel in range(3):
            mean = region[VALUES + channel] * share
            out[at + 12 + channel] = mean / (abs(mean) + 30)
        at += REGION_FEATURES

    small_share, large_share = np.float32(1) / small[AREA], np.float32(1) / large[AREA]
    for i in range(BINS, BIN_STARTS[-1]):
        p, q = small[i] * small_share, large[i] * large_share
        terms[i] = (p - q) * (p - q) / (p + q + np.float32(1e-9))
    for histogram in range(len(BIN_STARTS) - 1):
        chi_squared = np.float32(0)
        for i in range(BIN_STARTS[histogram], BIN_STARTS[histogram + 1]):
            chi_squared += terms[i]
        out[at + histogram] = np.sqrt(chi_squared)
