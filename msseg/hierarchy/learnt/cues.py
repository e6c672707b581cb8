"""What each cell of the thumbnail says about edges, colour and texture.

Every σ is in cells. The weights are fitted to these constants, so changing one needs a refit.
"""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.hierarchy.learnt.tables import (
    BORDER_CUE,
    FIRST_BINS,
    HISTOGRAM_COUNT,
    HISTOGRAMS,
    REGION_CUE,
)
from msseg.hierarchy.learnt.texture import SLOPE_FLOOR, Texture, length, measure_texture, steepness
from msseg.hierarchy.learnt.thumbnail import Thumbnail
from msseg.tiling.workers import Workers

COHERENCE_SIGMA = 2.5
GRAIN_SLOPE_SIGMA = 4
FINE_SURROUND_SIGMA = 8
COARSE_SURROUND_SIGMA = 12
BUSYNESS_SIGMA = 3
GRAIN_SIGMA = 2.5

RATIO_FLOOR = 0.05  # keeps a ratio steady where the image is flat
LOG_SLOPE_LIFT = 2.4  # just over -log(SLOPE_FLOOR), since border cues must be positive
DARK_FLOOR = 10  # added to a lightness that divides, since dark cells are mostly noise
COLOUR_SPREAD_FLOOR = 2  # These two keep a flat image's noise from filling the bins.
BUSYNESS_SPREAD_FLOOR = 0.1

# What a histogram's axis spans. Values beyond it fall in the outermost bins.
LIGHTNESS_SPAN = 100
STANDARD_SPAN = 4.5  # in standard deviations
ARCSINH_SPAN = 5
NEIGHBOUR_SPAN = 6  # in three bins, so a neighbour within 1 of a cell's lightness is alike
ROUGHNESS_SPAN = 4
LEAST_ROUGHNESS = -2.3  # the logarithm of the floor under the detail
DIRECTIONS = HISTOGRAMS["grain"][0]

# Bins are narrow near grey, and widen beyond these.
CHROMA_KNEE = 15
CHROMATICITY_GAIN = 5  # one over the knee

# The share of the difference between two adjacent bins that smoothing moves.
FLOW_ALONG_ONE_AXIS = 0.25
FLOW_ALONG_SEVERAL_AXES = 0.12
FEWEST_SMOOTHED_BINS = 5  # Directions have no order, and three classes are too few to blur.


class Cues(NamedTuple):
    """All are (cues, rows, columns)."""

    border: Array  # averaged along a border; see `tables.BorderCue`
    region: Array  # averaged over a region; see `tables.RegionCue`
    bins: Array  # counted over a region; see HISTOGRAMS
    colour: Array  # at the medium scale, compared across a border


def find_cues(thumbnail: Thumbnail, workers: Workers, *, is_luv: bool) -> Cues:
    texture = measure_texture(thumbnail.colour(is_luv=is_luv), thumbnail.valid, workers)
    border, bins = workers.map(lambda find: find(texture), (_border_cues, _bins))
    region = _region_cues(texture, coherence=border[BORDER_CUE.coherence])
    return Cues(border=border, region=region, bins=bins, colour=texture.medium.colour)


def smooth_histograms(counts: Array) -> None:
    """Blur each row's histograms in place, so that nearby values count as alike."""
    for number, shape in enumerate(HISTOGRAMS.values()):
        part = counts[:, FIRST_BINS[number] : FIRST_BINS[number + 1]]
        # With the regions along the last axis, every step below runs over long rows.
        cube = np.ascontiguousarray(part.T).reshape(*shape, -1)
        share = FLOW_ALONG_ONE_AXIS if len(shape) == 1 else FLOW_ALONG_SEVERAL_AXES
        for axis, count in enumerate(shape):
            if count >= FEWEST_SMOOTHED_BINS:
                line = np.moveaxis(cube, axis, 0)
                flow = np.diff(line, axis=0) * share
                line[:-1] += flow
                line[1:] -= flow
        part[:] = cube.reshape(-1, len(part)).T


def _border_cues(texture: Texture) -> Array:
    busyness = texture.blur(texture.fine_slope, FINE_SURROUND_SIGMA)
    coarse_slope = length(texture.coarse.light_slope, texture.coarse.chroma_slope)
    coarse_surround = texture.blur(coarse_slope, COARSE_SURROUND_SIGMA)
    grain = texture.blur(texture.orientation, GRAIN_SLOPE_SIGMA)
    lightness = abs(texture.medium.colour[0])

    cues = np.empty((BORDER_CUE.end, *texture.valid.shape), np.float32)
    cues[BORDER_CUE.relative_fine_slope] = texture.fine_slope / (busyness + SLOPE_FLOOR)
    cues[BORDER_CUE.fine_slope] = texture.fine_slope
    cues[BORDER_CUE.medium_light_slope] = texture.medium.light_slope
    cues[BORDER_CUE.medium_chroma_slope] = texture.medium.chroma_slope
    cues[BORDER_CUE.coarse_light_slope] = texture.coarse.light_slope
    cues[BORDER_CUE.coarse_chroma_slope] = texture.coarse.chroma_slope
    cues[BORDER_CUE.broad_light_slope] = texture.broad.light_slope
    cues[BORDER_CUE.broad_chroma_slope] = texture.broad.chroma_slope
    cues[BORDER_CUE.relative_coarse_slope] = coarse_slope / (coarse_surround + RATIO_FLOOR)
    cues[BORDER_CUE.busyness] = busyness
    cues[BORDER_CUE.coherence] = _coherence(texture)
    cues[BORDER_CUE.detail] = texture.detail
    cues[BORDER_CUE.log_fine_slope] = texture.log_fine_slope + LOG_SLOPE_LIFT
    cues[BORDER_CUE.roughness_slope] = steepness(texture.roughness[None])
    cues[BORDER_CUE.grain_slope] = steepness(grain)
    cues[BORDER_CUE.weber_contrast] = texture.medium.light_slope / (lightness + DARK_FLOOR)
    return cues


def _region_cues(texture: Texture, coherence: Array) -> Array:
    lightness, u, v = texture.colour
    cues = np.empty((REGION_CUE.end, *texture.valid.shape), np.float32)
    cues[REGION_CUE.lightness] = lightness
    cues[REGION_CUE.u] = u
    cues[REGION_CUE.v] = v
    cues[REGION_CUE.lightness_squared] = lightness**2
    cues[REGION_CUE.chroma_squared] = u**2 + v**2
    cues[REGION_CUE.log_fine_slope] = texture.log_fine_slope
    cues[REGION_CUE.coherence] = coherence
    cues[REGION_CUE.coarse_slope] = length(texture.coarse.light_slope, texture.coarse.chroma_slope)
    return cues


def _coherence(texture: Texture) -> Array:
    """Near 1 on lines and edges, which have one direction, and near 0 in texture."""
    energy, straight, diagonal = texture.blur(texture.tensor, COHERENCE_SIGMA)
    coherence: Array = length(straight, diagonal) / (energy + RATIO_FLOOR)
    return coherence


def _bins(texture: Texture) -> Array:
    """(histograms, rows, columns): each cell's bin, numbered through all histograms.

    Turning or mirroring the image only permutes bins, which no distance notices.
    """
    places = _places(texture)
    bins = np.zeros((HISTOGRAM_COUNT, *texture.valid.shape), np.int16)
    for numbers, name, start in zip(bins, HISTOGRAMS, FIRST_BINS[:-1], strict=True):
        for count, place in zip(HISTOGRAMS[name], places[name], strict=True):
            along_axis = place * count
            numbers *= count
            numbers += along_axis.clip(0, count - 1, out=along_axis).astype(np.int16)
        numbers += start
    return bins


def _places(texture: Texture) -> dict[str, list[Array]]:
    """Each cell's place, from 0 to 1, along each axis of each histogram."""
    lightness, u, v = texture.colour
    standard_colour = [
        _standard_place(channel, texture.valid, COLOUR_SPREAD_FLOOR) for channel in texture.colour
    ]
    busyness = texture.blur(texture.log_fine_slope, BUSYNESS_SIGMA)
    grain = texture.blur(texture.orientation, GRAIN_SIGMA)
    chromaticity = CHROMATICITY_GAIN * texture.colour[1:] / (abs(lightness) + DARK_FLOOR)
    return {
        "lightness": [lightness / LIGHTNESS_SPAN],
        "u": [_arcsinh_place(u / CHROMA_KNEE)],
        "v": [_arcsinh_place(v / CHROMA_KNEE)],
        "standard colour": standard_colour,
        "chromaticity": list(_arcsinh_place(chromaticity)),
        "roughness": [(texture.roughness - LEAST_ROUGHNESS) / ROUGHNESS_SPAN],
        "busyness": [
            standard_colour[0],
            _standard_place(busyness, texture.valid, BUSYNESS_SPREAD_FLOOR),
        ],
        "grain": [_direction(grain) / np.float32(DIRECTIONS), length(*grain)],
        "pattern": [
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
