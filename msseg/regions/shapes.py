"""Measures of a region's shape, from its sums. They follow `skimage.measure.regionprops`."""

import math

import numpy as np

from msseg.arrays import Array
from msseg.regions.statistics import Statistics

BALL_VOLUMES = {2: math.pi, 3: 4 / 3 * math.pi}  # for a radius of 1
# The sides of pixels along a round outline add up to this much more than its length.
STAIRCASES = {2: 4 / math.pi, 3: 3 / 2}


def side_sizes(sides: Array, steps: Array) -> Array:
    """The length of pixels' sides, or the area of voxels' faces, counted by the axis they face."""
    sizes: Array = (sides * (steps.prod() / steps)).sum(axis=1)
    return sizes


def measure_shapes(statistics: Statistics, steps: Array) -> dict[str, Array]:
    """For regions that have pixels. Lengths are in the unit of `steps`."""
    axes = len(steps)
    radius = (statistics.area * steps.prod() / BALL_VOLUMES[axes]) ** (1 / axes)
    covariance = statistics.scatter * np.outer(steps, steps) / statistics.area[:, None, None]
    variances = _principal_variances(covariance)
    # Those of the ellipse or the ellipsoid that has the same variances.
    major, minor = (2 * np.sqrt((axes + 2) * each) for each in variances)
    shapes = {
        "equivalent_diameter": 2 * radius,
        "axis_major_length": major,
        "axis_minor_length": minor,
        "eccentricity": np.sqrt(1 - (minor / np.maximum(major, 1e-300)) ** 2) * (major > 0),
    }
    if axes == 2:
        (rows, mixed), (_, columns) = covariance.transpose(1, 2, 0)
        is_level = abs(rows - columns) <= 1e-12 * (rows + columns)
        diagonal = np.where(mixed > 0, math.pi / 4, -math.pi / 4)
        shapes["orientation"] = np.where(
            is_level, diagonal, np.arctan2(2 * mixed, rows - columns) / 2
        )
    round_outline = STAIRCASES[axes] * axes * BALL_VOLUMES[axes] * radius ** (axes - 1)
    compactness = (round_outline / side_sizes(statistics.open_sides, steps)) ** axes
    return shapes | {"compactness": compactness}


def _principal_variances(covariance: Array) -> tuple[Array, Array]:
    """The largest and the smallest."""
    if covariance.shape[1] == 3:
        variances = np.linalg.eigvalsh(covariance).clip(0)
        return variances[:, -1], variances[:, 0]
    (rows, mixed), (_, columns) = covariance.transpose(1, 2, 0)
    middle = (rows + columns) / 2
    spread = np.hypot((rows - columns) / 2, mixed)
    return middle + spread, (middle - spread).clip(0)
