"""A class for each region, by mean shift on the regions' mean features."""

from collections.abc import Sequence

import numpy as np

from msseg.arrays import Array
from msseg.merging.partition import Partition
from msseg.points.palette import find_classes
from msseg.points.sample import Sample
from msseg.settings import Classes
from msseg.workers import Workers


def classify(frames: Sequence[Partition], classes: Classes, workers: Workers) -> list[Array]:
    """For each frame, each label's class from 1, largest first. All frames share the classes."""
    areas = np.concatenate([frame.features.area for frame in frames])
    means = np.concatenate([frame.features.means for frame in frames])
    has_pixels = areas > 0
    numbers = np.zeros(len(areas), np.int32)
    if has_pixels.any():
        sample = Sample(means[has_pixels], areas[has_pixels].astype(np.float64))
        numbers[has_pixels] = 1 + find_classes(sample, classes, workers).labels
    return np.split(numbers, np.cumsum([frame.regions.count + 1 for frame in frames])[:-1])
