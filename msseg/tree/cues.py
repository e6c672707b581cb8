"""What each cell of the miniature says about edges, colour and texture.

Turning or mirroring the image only permutes bins or changes signs, which no distance notices.
"""

from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.compiling import kernel

# Each histogram's bins along its axes.
HISTOGRAMS = ((24,), (20,), (20,), (6, 7, 7), (16,), (4, 6), (12,), (12,), (9, 9))
EDGE_CUES, CELL_VALUES = 16, 8
LIGHT_SLOPE, CHROMA_SLOPE = 2, 3  # among the edge cues; at the scale of `Cues.sides`


class Cues(NamedTuple):
    """All are (cues, rows, columns)."""

    edges: Array  # averaged along a boundary
    sides: Array  # blurred colour, compared across a boundary
    values: Array  # averaged over a region
    bins: Array  # counted over a region


class Canvas:
    """Blurs that take no values from invalid cells, or from beyond the image."""

    def __init__(self, valid: Array) -> None:
        self._valid = valid.astype(np.float32)
        self._scales: dict[float, Array] = {}

    def blur(self, planes: Array, sigma: float) -> Array:
        if sigma not in self._scales:
            self._scales[sigma] = 1 / np.maximum(_gaussian(self._valid, sigma), 1e-6)
        blurred: Array = _gaussian(planes * self._valid, sigma)
        blurred *= self._scales[sigma]
        return blurred


def find_cues(miniature: Array, is_luv: bool) -> Cues:
    valid = miniature[0] > 0
    canvas, colour = Canvas(valid), _three_channels(miniature, valid, is_luv)
    fine, medium, coarse, broad = (canvas.blur(colour, sigma) for sigma in (0.7, 1.5, 3, 6))
    slopes = [_slopes(planes) for planes in (fine, medium, coarse, broad)]
    light = [_length(slope[:, 0]) for slope in slopes]
    chroma = [_length(slope[:, 1:]) for slope in slopes]
    sharp, soft = _length(np.array([light[0], chroma[0]])), _length(np.array([light[2], chroma[2]]))
    busy, softly_busy = canvas.blur(sharp, 8), canvas.blur(soft, 12)

    # The structure tensor tells lines and edges, which have one direction, from texture.
    down, across = slopes[0][:, 0]
    tensor = np.array([light[0] ** 2, down * down - across * across, 2 * down * across])
    near = canvas.blur(tensor, 2.5)
    direction = near[1:] / (near[0] + 0.05)
    coherence = _length(direction)
    spot, blob = fine[0] - medium[0], medium[0] - coarse[0]
    roughness = np.log(abs(spot) + 0.1)
    grain = canvas.blur(np.array([roughness, *(tensor[1:] / (tensor[0] + 0.2))]), 4)
    grain_slopes = _slopes(grain)

    edges = [
        sharp / (busy + 0.1),
        sharp,
        light[1],
        chroma[1],
        light[2],
        chroma[2],
        light[3],
        chroma[3],
    ]
    edges += [soft / (softly_busy + 0.05), busy, coherence, abs(spot), np.log(sharp + 0.1) + 2.4]
    edges += [
        _length(grain_slopes[:, 0]),
        _length(grain_slopes[:, 1:]),
        light[1] / (abs(medium[0]) + 10),
    ]
    values = [
        *colour,
        colour[0] ** 2,
        colour[1] ** 2 + colour[2] ** 2,
        np.log(sharp + 0.1),
        coherence,
        soft,
    ]

    known = colour[:, valid]
    standard = (colour - known.mean(axis=1)[:, None, None]) / (known.std(axis=1) + 2)[:, None, None]
    oriented = abs(np.array([down, across, 0.7071 * (down + across), 0.7071 * (down - across)]))
    saturation = colour[1:] / (abs(colour[0]) + 10)
    places = [
        [colour[0] / 100],
        *([0.5 + np.arcsinh(channel / 15) / 5] for channel in colour[1:]),
        0.5 + standard / 4.5,
        [(np.log(light[0] + 0.05) + 3) / 6],
        [(oriented.argmax(axis=0) + 0.5) / 4, (np.log(light[0] + 0.1) + 2) / 4.5],
        [0.5 + np.arcsinh(blob * 3) / 8],
        [(grain[0] + 2.3) / 4],
        0.5 + np.arcsinh(saturation * 5) / 5,
    ]
    return Cues(np.array(edges), medium, np.array(values), _to_bins(places))


def smooth_histograms(counts: Array) -> None:
    """Blur each row's histograms in place, so that nearby values count as alike."""
    start = 0
    for shape in HISTOGRAMS:
        part = counts[:, start : (start := start + int(np.prod(shape)))]
        cube = part.reshape(-1, *shape)
        for axis, bins in enumerate(shape, 1):
            if bins > 4:  # The four directions have no order.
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
        colour[0] = bands.mean(axis=0)
        bands -= colour[0]
        bands -= bands[:, valid].mean(axis=1)[:, None, None]
        axes = np.linalg.eigh(np.cov(bands[:, valid], bias=True))[1][:, :-3:-1].T
        colour[1:] = np.tensordot(axes * (6 / len(bands)) ** 0.5, bands, 1)
    return colour.clip(-200, 200)


def _to_bins(places: list[Array | list[Array]]) -> Array:
    """Places run from 0 to 1 along each axis. Bins are numbered through all histograms."""
    bins, start = [], 0
    for shape, place in zip(HISTOGRAMS, places, strict=True):
        number = np.zeros(place[0].shape, np.int16)
        for length, share in zip(shape, place, strict=True):
            number = number * length + (share * length).clip(0, length - 1).astype(np.int16)
        bins.append(number + start)
        start += int(np.prod(shape))
    return np.array(bins)


def _slopes(planes: Array) -> Array:
    """(2, planes, rows, columns): down and across."""
    slopes = np.zeros((2, *planes.shape), np.float32)
    np.subtract(planes[:, 2:], planes[:, :-2], out=slopes[0, :, 1:-1])
    np.subtract(planes[:, :, 2:], planes[:, :, :-2], out=slopes[1, :, :, 1:-1])
    slopes *= 0.5
    return slopes


def _length(parts: Array) -> Array:
    flat = parts.reshape(-1, *parts.shape[-2:])
    lengths: Array = np.sqrt(np.einsum("ijk,ijk->jk", flat, flat))
    return lengths


def _gaussian(planes: Array, sigma: float) -> Array:
    """Unnormalised, with zeros outside. SciPy's filter takes ten times as long."""
    taps = np.exp(-0.5 * (np.arange(int(2.5 * sigma) + 2) / sigma) ** 2).astype(np.float32)
    blurred, line = (
        np.empty(planes.shape, np.float32),
        np.zeros(planes.shape[-1] + 2 * len(taps), np.float32),
    )
    for index in np.ndindex(planes.shape[:-2]):
        _convolve(np.ascontiguousarray(planes[index], np.float32), taps, line, blurred[index])
    return blurred


@kernel
def _convolve(plane: Array, taps: Array, line: Array, blurred: Array) -> None:
    height, width = plane.shape
    middle = line[taps.size : taps.size + width]
    for row in range(height):
        for i in range(width):
            middle[i] = blurred[row, i] = 0
        for other in range(max(row - taps.size + 1, 0), min(row + taps.size, height)):
            tap, values = taps[abs(other - row)], plane[other]
            for i in range(width):
                middle[i] += tap * values[i]
        for shift in range(1 - taps.size, taps.size):
            tap, values, total = taps[abs(shift)], line[taps.size + shift :], blurred[row]
            for i in range(width):
                total[i] += tap * values[i]
