"""What each cell of the miniature says about edges, colour and texture.

Turning or mirroring the image only permutes bins or changes signs, which no distance notices.
"""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.features.levels import widening
from msseg.tree.canvas import Canvas
from msseg.workers import Workers

# Each histogram's bins along its axes.
HISTOGRAMS = {
    "lightness": (24,),
    "u": (20,),
    "v": (20,),
    "standardised colour": (6, 7, 7),
    "chromaticity": (9, 9),
    "roughness": (12,),
    "lightness and busyness": (10, 8),
    "grain's direction and strength": (4, 6),
    "neighbours darker, alike or lighter": (3, 3, 3, 3),
}
EDGE_CUES, CELL_VALUES = 16, 8
LIGHT_SLOPE, CHROMA_SLOPE = 2, 3  # among the edge cues; at the scale of `Cues.sides`


class Cues(NamedTuple):
    """All are (cues, rows, columns)."""

    edges: Array  # averaged along a boundary
    sides: Array  # blurred colour, compared across a boundary
    values: Array  # averaged over a region
    bins: Array  # counted over a region


class Scale(NamedTuple):
    """The colour blurred by some σ, and the lengths of its slopes."""

    colour: Array
    light: Array
    chroma: Array


def find_cues(miniature: Array, is_luv: bool, workers: Workers) -> Cues:
    valid = miniature[0] > 0
    canvas, colour = Canvas(valid), _three_channels(miniature, valid, is_luv)

    def at_scale(sigma: float) -> Scale:
        blurred = canvas.blur(colour, sigma)
        return Scale(blurred, _steepness(blurred[:1]), _steepness(blurred[1:]))

    fine, medium, coarse, broad = workers.map(at_scale, (0.7, 1.5, 3, 6))
    sharp, soft = _length(fine.light, fine.chroma), _length(coarse.light, coarse.chroma)
    log_sharp, spot = np.log(sharp + 0.1), abs(fine.colour[0] - medium.colour[0])
    down, across = _slopes(fine.colour[0])
    # The structure tensor tells lines and edges, which have one direction, from texture.
    tensor = np.array([fine.light**2, down * down - across * across, 2 * down * across])
    unit_tensor = tensor[1:] / (tensor[0] + 0.2)
    roughness = canvas.blur(np.log(spot + 0.1), 4)

    def edges_and_values() -> list[Array]:
        near, busy = canvas.blur(tensor, 2.5), canvas.blur(sharp, 8)
        coherence = _length(near[1], near[2]) / (near[0] + 0.05)
        grain = canvas.blur(unit_tensor, 4)
        edges = [sharp / (busy + 0.1), sharp, *medium[1:], *coarse[1:], *broad[1:]]
        edges += [soft / (canvas.blur(soft, 12) + 0.05), busy, coherence, spot, log_sharp + 2.4]
        edges += [_steepness(roughness[None]), _steepness(grain)]
        edges += [medium.light / (abs(medium.colour[0]) + 10)]
        values = [
            *colour,
            colour[0] ** 2,
            colour[1] ** 2 + colour[2] ** 2,
            log_sharp,
            coherence,
            soft,
        ]
        return [np.array(edges), np.array(values)]

    def bins() -> list[Array]:
        known = [channel[valid] for channel in colour]
        standard = [(c - k.mean()) / (k.std() + 2) for c, k in zip(colour, known, strict=True)]
        busyness, grain = canvas.blur(log_sharp, 3), canvas.blur(unit_tensor, 2.5)
        busyness = (busyness - busyness[valid].mean()) / (busyness[valid].std() + 0.1)
        # Four directions: down, across, and the two diagonals.
        direction = np.where(abs(grain[0]) >= abs(grain[1]), np.int8(0), np.int8(2))
        direction += np.where(direction, grain[1], grain[0]) < 0
        framed = np.pad(colour[0], 1, "edge")
        neighbours = framed[2:, 1:-1], framed[:-2, 1:-1], framed[1:-1, 2:], framed[1:-1, :-2]
        places = [  # in the order of HISTOGRAMS
            [colour[0] / 100],
            *([0.5 + np.arcsinh(channel / 15) / 5] for channel in colour[1:]),
            [0.5 + channel / 4.5 for channel in standard],
            list(0.5 + np.arcsinh(5 * colour[1:] / (abs(colour[0]) + 10)) / 5),
            [(roughness + 2.3) / 4],
            [0.5 + standard[0] / 4.5, 0.5 + busyness / 4.5],
            [direction / np.float32(4), _length(*grain)],
            [0.5 + (neighbour - colour[0]) / 6 for neighbour in neighbours],
        ]
        return [_to_bins(places)]

    (edges, values), (numbers,) = workers.map(lambda part: part(), (edges_and_values, bins))
    return Cues(edges, medium.colour, values, numbers)


def smooth_histograms(counts: Array) -> None:
    """Blur each row's histograms in place, so that nearby values count as alike."""
    start = 0
    for shape in HISTOGRAMS.values():
        part = counts[:, start : (start := start + int(np.prod(shape)))]
        cube = part.reshape(-1, *shape)
        for axis, bins in enumerate(shape, 1):
            if bins > 4:  # Directions have no order, and three classes are too few to blur.
                line = np.moveaxis(cube, axis, 0)
                flow = np.diff(line, axis=0) * (0.25 if len(shape) == 1 else 0.12)
                line[:-1] += flow
                line[1:] -= flow
        part[:] = cube.reshape(len(part), -1)


def _three_channels(miniature: Array, valid: Array, is_luv: bool) -> Array:
    """Lightness and two chroma channels. For other bands, the mean and two principal components."""
    bands = miniature[1:] / np.maximum(miniature[0], 1)
    colour = np.zeros((3, *valid.shape), np.float32)
    if is_luv or len(bands) == 1:
        colour[: len(bands)] = bands
    else:
        bands = 50 + (bands - 50) * widening(len(bands))  # back to the contrast of one band
        colour[0] = bands.mean(axis=0)
        bands -= colour[0]
        bands -= bands[:, valid].mean(axis=1)[:, None, None]
        axes = np.linalg.eigh(np.cov(bands[:, valid], bias=True))[1][:, :-3:-1].T
        colour[1:] = np.tensordot(axes * (6 / len(bands)) ** 0.5, bands, 1)
    return colour.clip(-200, 200)


def _to_bins(places: list[list[Array]]) -> Array:
    """Places run from 0 to 1 along each axis. Bins are numbered through all histograms."""
    bins, start = [], 0
    for shape, place in zip(HISTOGRAMS.values(), places, strict=True):
        number = np.zeros(place[0].shape, np.int16)
        for length, share in zip(shape, place, strict=True):
            number = number * length + (share * length).clip(0, length - 1).astype(np.int16)
        bins.append(number + start)
        start += int(np.prod(shape))
    return np.array(bins)


def _slopes(plane: Array) -> tuple[Array, Array]:
    """Down and across, and 0 at the image's edges."""
    down, across = np.zeros_like(plane), np.zeros_like(plane)
    np.subtract(plane[2:], plane[:-2], out=down[1:-1])
    np.subtract(plane[:, 2:], plane[:, :-2], out=across[:, 1:-1])
    down *= 0.5
    across *= 0.5
    return down, across


def _steepness(planes: Array) -> Array:
    return _length(*(slope for plane in planes for slope in _slopes(plane)))


def _length(first: Array, *others: Array) -> Array:
    squares: Array = first * first
    for part in others:
        squares += part * part
    np.sqrt(squares, out=squares)
    return squares
