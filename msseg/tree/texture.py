"""The slopes and textures of the thumbnail, from which both cues and histograms are made.

Every σ is in cells. A floor keeps a logarithm or a ratio steady where the image is flat.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.tree.blur import MaskedBlur
from msseg.workers import Workers

SCALE_SIGMAS = (0.7, 1.5, 3, 6)  # fine, medium, coarse and broad: each about twice the last
ROUGHNESS_SIGMA = 4
SLOPE_FLOOR = 0.1
ENERGY_FLOOR = 0.2


class Scale(NamedTuple):
    """The colour blurred by some σ, and the lengths of its slopes."""

    colour: Array
    light_slope: Array
    chroma_slope: Array


@dataclass(frozen=True)
class Texture:
    valid: Array
    blur: MaskedBlur
    colour: Array  # lightness, u and v
    fine: Scale
    medium: Scale
    coarse: Scale
    broad: Scale
    fine_slope: Array  # of all three channels
    log_fine_slope: Array
    detail: Array  # how far the fine lightness lies from the medium one
    roughness: Array  # the mean log detail nearby
    tensor: Array  # see `_structure_tensor`
    orientation: Array  # the tensor's direction alone, of a length up to 1


def measure_texture(colour: Array, valid: Array, workers: Workers) -> Texture:
    blur = MaskedBlur(valid)

    def at_scale(sigma: float) -> Scale:
        blurred = blur(colour, sigma)
        return Scale(
            blurred, light_slope=steepness(blurred[:1]), chroma_slope=steepness(blurred[1:])
        )

    fine, medium, coarse, broad = workers.map(at_scale, SCALE_SIGMAS)
    fine_slope = length(fine.light_slope, fine.chroma_slope)
    detail = abs(fine.colour[0] - medium.colour[0])
    tensor = _structure_tensor(fine)
    return Texture(
        valid=valid,
        blur=blur,
        colour=colour,
        fine=fine,
        medium=medium,
        coarse=coarse,
        broad=broad,
        fine_slope=fine_slope,
        log_fine_slope=np.log(fine_slope + SLOPE_FLOOR),
        detail=detail,
        roughness=blur(np.log(detail + SLOPE_FLOOR), ROUGHNESS_SIGMA),
        tensor=tensor,
        orientation=tensor[1:] / (tensor[0] + ENERGY_FLOOR),
    )


def steepness(planes: Array) -> Array:
    """The length of the slope of all planes together."""
    squares: Array = np.zeros_like(planes[0])
    for plane in planes:
        for slope in _slopes(plane):
            slope *= slope
            squares += slope
    np.sqrt(squares, out=squares)
    return squares


def length(first: Array, second: Array) -> Array:
    """`np.hypot` guards against overflow, and takes many times as long."""
    squares: Array = first * first
    squares += second * second
    np.sqrt(squares, out=squares)
    return squares


def _structure_tensor(scale: Scale) -> Array:
    """The lightness slope's energy, and then a vector of that length at twice the slope's angle.

    Under a blur the vectors add up along a line or an edge, and cancel in texture.
    """
    down, across = _slopes(scale.colour[0])
    return np.array([scale.light_slope**2, down * down - across * across, 2 * down * across])


def _slopes(plane: Array) -> Array:
    """Down and across, and 0 at the image's frame."""
    slopes = np.empty((2, *plane.shape), plane.dtype)
    down, across = slopes
    np.subtract(plane[2:], plane[:-2], out=down[1:-1])
    # As one long row, which is faster. What wraps around lands on the frame.
    np.subtract(plane.ravel()[2:], plane.ravel()[:-2], out=across.ravel()[1:-1])
    down[[0, -1]] = 0
    across[:, [0, -1]] = 0
    slopes *= 0.5
    return slopes
