"""What each cell of the thumbnail says about edges, colour and texture.

Every σ is in cells. The weights are fitted to these constants, so changing one needs a refit.
"""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.hierarchy.learnt.histograms import DARK_FLOOR, find_bins
from msseg.hierarchy.learnt.tables import border_cue, region_cue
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
