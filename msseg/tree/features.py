"""From the sums of two regions and their border to the features that `tables.feature` names.

A floor under a logarithm is about the least value that matters. The weights depend on each floor.
"""

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import inlined, shared
from msseg.tree.tables import border_cue, border_sum, feature, histogram, region_feature, region_sum
from msseg.tree.tables.border_sum import LENGTH
from msseg.tree.tables.region_cue import COLOUR_CHANNELS
from msseg.tree.tables.region_sum import AREA, BINS, COLUMN, LIGHTNESS, ROW, U, V

AREA_FLOOR = 5e-5  # of the image: 8 cells of a full thumbnail
MIDDLE_LIGHTNESS = 50
HALF_SQUASHED = 30  # the value of a colour channel that is squashed to one half
EMPTY_BIN = np.float32(1e-9)  # keeps χ² from dividing 0 by 0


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
