"""What each cell of the thumbnail says about edges, colour and texture.

Every σ is in cells. The weights are fitted to these constants, so changing one needs a refit.
"""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.hierarchy.learnt.tables import border_cue, histogram, region_cue
from msseg.hierarchy.learnt.texture import SLOPE_FLOOR, Texture, length, measure_texture, steepness
from msseg.hierarchy.learnt.thumbnail import Thumbnail
from msseg.tiling.workers import Workers

COHERENCE_SIGMA = 2.5
GRAIN_SLOPE_SIGMA = 4
FINE_SURROUND_SIGMA = 8
COARSE_SURROUND_SIGMA = 12
RATIO_FLOOR = 0.05  # keeps a ratio steady where the image is flat
LOG_SLOPE_LIFT = 2.4  # just over -log(SLOPE_FLOOR), since border cues must be positive


class Cues(NamedTuple):
    """All are (cues, rows, columns)."""

    border: Array  # averaged along a border; see `tables.border_cue`
    region: Array  # averaged over a region; see `tables.region_cue`
    bins: Array  # counted over a region; see `tables.histogram`
    colour: Array  # at the medium scale, compared across a border


def find_cues(thumbnail: Thumbnail, workers: Workers, *, is_luv: bool) -> Cues:
    texture = measure_texture(thumbnail.colour(is_luv=is_luv), thumbnail.valid, workers)
    border, bins = workers.map(lambda find: find(texture), (_border_cues, find_bins))
    region = _region_cues(texture, coherence=border[border_cue.COHERENCE])
    return Cues(border=border, region=region, bins=bins, colour=texture.medium.colour)


def _border_cues(texture: Texture) -> Array:
    busyness = texture.blur(texture.fine_slope, FINE_SURROUND_SIGMA)
    coarse_slope = length(texture.coarse.light_slope, texture.coarse.chroma_slope)
    coarse_surround = texture.blur(coarse_slope, COARSE_SURROUND_SIGMA)
    grain = texture.blur(texture.orientation, GRAIN_SLOPE_SIGMA)
    lightness = abs(texture.medium.colour[0])

    cues = np.empty((border_cue.COUNT, *texture.valid.shape), np.float32)
    cues[border_cue.RELATIVE_FINE_SLOPE] = texture.fine_slope / (busyness + SLOPE_FLOOR)
    cues[border_cue.FINE_SLOPE] = texture.fine_slope
    cues[border_cue.MEDIUM_LIGHT_SLOPE] = texture.medium.light_slope
    cues[border_cue.MEDIUM_CHROMA_SLOPE] = texture.medium.chroma_slope
    cues[border_cue.COARSE_LIGHT_SLOPE] = texture.coarse.light_slope
    cues[border_cue.COARSE_CHROMA_SLOPE] = texture.coarse.chroma_slope
    cues[border_cue.BROAD_LIGHT_SLOPE] = texture.broad.light_slope
    cues[border_cue.BROAD_CHROMA_SLOPE] = texture.broad.chroma_slope
    cues[border_cue.RELATIVE_COARSE_SLOPE] = coarse_slope / (coarse_surround + RATIO_FLOOR)
    cues[border_cue.BUSYNESS] = busyness
    cues[border_cue.COHERENCE] = _coherence(texture)
    cues[border_cue.DETAIL] = texture.detail
    cues[border_cue.LOG_FINE_SLOPE] = texture.log_fine_slope + LOG_SLOPE_LIFT
    cues[border_cue.ROUGHNESS_SLOPE] = steepness(texture.roughness[None])
    cues[border_cue.GRAIN_SLOPE] = steepness(grain)
    cues[border_cue.WEBER_CONTRAST] = texture.medium.light_slope / (lightness + DARK_FLOOR)
    return cues


def _region_cues(texture: Texture, coherence: Array) -> Array:
    lightness, u, v = texture.colour
    cues = np.empty((region_cue.COUNT, *texture.valid.shape), np.float32)
    cues[region_cue.LIGHTNESS] = lightness
    cues[region_cue.U] = u
    cues[region_cue.V] = v
    cues[region_cue.LIGHTNESS_SQUARED] = lightness**2
    cues[region_cue.CHROMA_SQUARED] = u**2 + v**2
    cues[region_cue.LOG_FINE_SLOPE] = texture.log_fine_slope
    cues[region_cue.COHERENCE] = coherence
    cues[region_cue.COARSE_SLOPE] = length(texture.coarse.light_slope, texture.coarse.chroma_slope)
    return cues


def _coherence(texture: Texture) -> Array:
    """Near 1 on lines and edges, which have one direction, and near 0 in texture."""
    energy, straight, diagonal = texture.blur(texture.tensor, COHERENCE_SIGMA)
    coherence: Array = length(straight, diagonal) / (energy + RATIO_FLOOR)
    return coherence


# JOINED Each cell's bin in each of the histograms that `tables.histogram` names.
#
# Turning or mirroring the image only permutes bins, which no distance notices.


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
