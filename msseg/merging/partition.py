"""One frame's regions, with the means to measure them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.engine.executors import Executor
from msseg.features.space import Space
from msseg.grid.boxes import Box
from msseg.regions.borders import Borders, find_borders
from msseg.regions.label_map import LabelMap
from msseg.regions.statistics import Statistics, measure
from msseg.tree.scanning import FARTHEST
from msseg.units import Spacing


@dataclass(frozen=True)
class Partition:
    """A picture or a volume, divided into regions. Neither need be in memory."""

    regions: LabelMap
    pixels_of: Callable[[Box], Array]
    space: Space
    spacing: Spacing | None
    executor: Executor

    @functools.cached_property
    def features(self) -> Statistics:
        """The regions' statistics, of features on the scale of 0 to 100."""
        features_of = functools.partial(_features_in, self.pixels_of, self.space)
        return measure(self.regions, features_of, self.executor)

    @functools.cached_property
    def borders(self) -> Borders:
        return find_borders(self.regions, self.executor)

    @property
    def steps(self) -> Array:
        """The length of a pixel along each axis, in units that give it an area or volume of 1."""
        steps = np.array(self.spacing.aspect if self.spacing else [1.0] * len(self.regions.size))
        scaled: Array = steps / math.prod(steps) ** (1 / len(steps))
        return scaled


def _features_in(pixels_of: Callable[[Box], Array], space: Space, box: Box) -> Array:
    features = space.to_percent(pixels_of(box))
    return np.moveaxis(features.clip(-FARTHEST, FARTHEST, out=features), 0, -1)
