"""Each cell's bin in each of the histograms that `tables.histogram` names.

Turning or mirroring the image only permutes bins, which no distance notices.
"""

import numpy as np

from msseg.arrays import Array
from msseg.hierarchy.learnt.tables import histogram
from msseg.hierarchy.learnt.texture import Texture, length

BUSYNESS_SIGMA = 3
GRAIN_SIGMA = 2.5
DARK_FLOOR = 10  # added to a lightness that divides, since dark cells are mostly noise
COLOUR_SPREAD_FLOOR = 2  # These two keep a flat image's noise from filling the bins.
BUSYNESS_SPREAD_FLOOR = 0.1

# What an axis spans. Values beyond it fall in the outermost bins.
LIGHTNESS_SPAN = 100
STANDARD_SPAN = 4.5  # in standard deviations
ARCSINH_SPAN = 5
NEIGHBOUR_SPAN = 6  # in three bins, so a neighbour within 1 of a cell's lightness is alike
ROUGHNESS_SPAN = 4
LEAST_ROUGHNESS = -2.3  # the logarithm of the floor under the detail
DIRECTIONS = histogram.GRAIN.shape[0]

# Bins are narrow near grey, and widen beyond these.
CHROMA_KNEE = 15
CHROMATICITY_GAIN = 5  # one over the knee

# The share of the difference between two adjacent bins that smoothing moves.
FLOW_ALONG_ONE_AXIS = 0.25
FLOW_ALONG_SEVERAL_AXES = 0.12
FEWEST_SMOOTHED_BINS = 5  # Directions have no order, and three classes are too few to blur.


def find_bins(texture: Texture) -> Array:
    """(histograms, rows, columns), with the bins numbered through all histograms."""
    places = _places(texture)
    bins = np.zeros((histogram.COUNT, *texture.valid.shape), np.int16)
    for numbers, entry, start in zip(bins, histogram.TABLE, histogram.STARTS[:-1], strict=True):
        for count, place in zip(entry.shape, places[entry], strict=True):
            along_axis = place * count
            numbers *= count
            numbers += along_axis.clip(0, count - 1, out=along_axis).astype(np.int16)
        numbers += start
    return bins


def smooth_histograms(counts: Array) -> None:
    """Blur each row's histograms in place, so that nearby values count as alike."""
    for number, entry in enumerate(histogram.TABLE):
        part = counts[:, histogram.STARTS[number] : histogram.STARTS[number + 1]]
        # With the regions along the last axis, every step below runs over long rows.
        cube = np.ascontiguousarray(part.T).reshape(*entry.shape, -1)
        share = FLOW_ALONG_ONE_AXIS if len(entry.shape) == 1 else FLOW_ALONG_SEVERAL_AXES
        for axis, count in enumerate(entry.shape):
            if count >= FEWEST_SMOOTHED_BINS:
                line = np.moveaxis(cube, axis, 0)
                flow = np.diff(line, axis=0) * share
                line[:-1] += flow
                line[1:] -= flow
        part[:] = cube.reshape(-1, len(part)).T


def _places(texture: Texture) -> dict[histogram.Histogram, list[Array]]:
    """Each cell's place, from 0 to 1, along each axis of each histogram."""
    lightness, u, v = texture.colour
    standard_colour = [
        _standard_place(channel, texture.valid, COLOUR_SPREAD_FLOOR) for channel in texture.colour
    ]
    busyness = texture.blur(texture.log_fine_slope, BUSYNESS_SIGMA)
    grain = texture.blur(texture.orientation, GRAIN_SIGMA)
    chromaticity = CHROMATICITY_GAIN * texture.colour[1:] / (abs(lightness) + DARK_FLOOR)
    return {
        histogram.LIGHTNESS: [lightness / LIGHTNESS_SPAN],
        histogram.U: [_arcsinh_place(u / CHROMA_KNEE)],
        histogram.V: [_arcsinh_place(v / CHROMA_KNEE)],
        histogram.STANDARD_COLOUR: standard_colour,
        histogram.CHROMATICITY: list(_arcsinh_place(chromaticity)),
        histogram.ROUGHNESS: [(texture.roughness - LEAST_ROUGHNESS) / ROUGHNESS_SPAN],
        histogram.BUSYNESS: [
            standard_colour[0],
            _standard_place(busyness, texture.valid, BUSYNESS_SPREAD_FLOOR),
        ],
        histogram.GRAIN: [_direction(grain) / np.float32(DIRECTIONS), length(*grain)],
        histogram.PATTERN: [
            0.5 + (neighbour - lightness) / NEIGHBOUR_SPAN for neighbour in _neighbours(lightness)
        ],
    }


def _standard_place(plane: Array, valid: Array, spread_floor: float) -> Array:
    known = plane.ravel() if valid.all() else plane[valid]
    place: Array = 0.5 + (plane - known.mean()) / (known.std() + spread_floor) / STANDARD_SPAN
    return place


def _arcsinh_place(values: Array) -> Array:
    place: Array = 0.5 + np.arcsinh(values) / ARCSINH_SPAN
    return place


def _direction(grain: Array) -> Array:
    """0 for down, 1 for across, and 2 or 3 for the diagonals."""
    straight, diagonal = grain
    is_diagonal = abs(straight) < abs(diagonal)
    is_negative = (is_diagonal & (diagonal < 0)) | (~is_diagonal & (straight < 0))
    direction: Array = np.int8(2) * is_diagonal + is_negative
    return direction


def _neighbours(plane: Array) -> list[Array]:
    """Below, above, right and left."""
    framed = np.pad(plane, 1, "edge")
    return [framed[2:, 1:-1], framed[:-2, 1:-1], framed[1:-1, 2:], framed[1:-1, :-2]]
