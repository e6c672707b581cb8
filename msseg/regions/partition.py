"""One frame's regions together with its image, and what is measured of them."""

import functools
import math
from dataclasses import replace

import numpy as np

from msseg.arrays import Array
from msseg.features.space import Space
from msseg.image.source import Source
from msseg.records import Record
from msseg.regions.columns import Naming, RegionTable
from msseg.regions.graph import RegionGraph, graph_of_labels
from msseg.regions.statistics import Statistics, measure
from msseg.tiling.boxes import Box
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.stitching import Store
from msseg.tiling.workers import Executor

FARTHEST = 1e4  # in hundredths of the range; keeps a wild pixel from overflowing the sums


class Partition(Record):
    """A picture or a volume, divided into regions. Neither need be in memory."""

    labels: LabelMap
    image: Source
    space: Space  # in which regions are compared and shown
    executor: Executor
    store: Store  # where labels that are derived from these may wait
    budget: Budget
    number: int | None = None  # of the frame, in a time series
    # These have a value for each label:
    names: Array | None = None  # what its file or array calls it
    parents: Array | None = None  # its label at the next scale
    classes: Array | None = None

    def with_labels(self, labels: LabelMap) -> "Partition":
        """Other regions of the same image."""
        return replace(self, labels=labels, names=None, parents=None, classes=None)

    @functools.cached_property
    def statistics(self) -> Statistics:
        """Of the stored values."""
        image = self.image  # Workers are sent what the function uses, which should be little.
        dead = image.metadata.dead_bands
        return measure(self.labels, lambda box: image.pixels(*box), self.executor, dead)

    @functools.cached_property
    def features(self) -> Statistics:
        """The same statistics, of features on the scale of 0 to 100."""
        features_of = functools.partial(_features_in, self.image, self.space)
        return measure(self.labels, features_of, self.executor)

    @functools.cached_property
    def graph(self) -> RegionGraph:
        """With the borders' `sides`."""
        return graph_of_labels(self.labels, self.executor, self.budget)

    @property
    def steps(self) -> Array:
        """The length of a pixel along each axis, in units that give it an area or volume of 1."""
        spacing = self.image.layout.spacing
        steps = np.array(spacing.aspect if spacing else [1.0] * len(self.labels.size))
        scaled: Array = steps / math.prod(steps) ** (1 / len(steps))
        return scaled

    @property
    def naming(self) -> Naming:
        return Naming(self.image.layout.spacing, self.number, self.names)

    @property
    def table(self) -> RegionTable:
        metadata = self.image.metadata
        bands = metadata.each_band(self.image.bands)
        extra = {"parent": self.parents, "class": self.classes}
        return RegionTable(
            statistics=self.statistics,
            band_numbers=metadata.band_numbers,
            scales=np.array([band.scale for band in bands]),
            offsets=np.array([band.offset for band in bands]),
            naming=self.naming,
            is_map=bool(metadata.geotags),
            extra={name: values for name, values in extra.items() if values is not None},
        )


def _features_in(image: Source, space: Space, box: Box) -> Array:
    features = space.to_percent(image.pixels(*box))
    return np.moveaxis(features.clip(-FARTHEST, FARTHEST, out=features), 0, -1)
