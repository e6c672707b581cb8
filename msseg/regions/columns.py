"""The columns of the region table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from msseg.arrays import Array
from msseg.regions.statistics import Statistics
from msseg.units import Spacing

Table = dict[str, Array]
AXIS_NAMES = "plane", "row", "col"


@dataclass(frozen=True)
class RegionTable:
    """The regions of one frame."""

    statistics: Statistics
    band_numbers: Sequence[int] | None = None  # in the file, if only some were chosen
    spacing: Spacing | None = None
    frame: int | None = None
    is_map: bool = False  # A distance from a map's corner is of no use.
    extra: Mapping[str, Array] = field(default_factory=dict)  # with a value for each label

    def __len__(self) -> int:
        """The labels, 0 included."""
        return len(self.statistics.area)

    def rows(self, labels: Array) -> Table:
        """Named columns, with a row for each of the labels that has pixels."""
        labels = labels[self.statistics.area[labels] > 0]
        chosen = self.statistics.of(labels)
        axes = AXIS_NAMES[-chosen.boxes.shape[2] :]
        bands = self.band_numbers or range(1, chosen.moments.shape[1] + 1)
        return {
            "label": labels,
            "area": chosen.area,
            **_named("centroid_{}", axes, chosen.centroids),
            **_named("min_{}", axes, chosen.boxes[:, 0].astype(np.int64)),
            **_named("max_{}", axes, chosen.boxes[:, 1].astype(np.int64)),
            "perimeter": chosen.open_sides.sum(axis=1),
            **_named("mean_{}", bands, chosen.means),
            **_named("std_{}", bands, chosen.deviations),
            **({} if self.frame is None else {"frame": np.full(len(labels), self.frame)}),
            **self._physical(chosen, axes),
            **{name: values[labels] for name, values in self.extra.items()},
        }

    def _physical(self, chosen: Statistics, axes: Sequence[str]) -> Table:
        steps = np.array(self.spacing.steps if self.spacing else [1.0] * len(axes))
        size = math.prod(steps)
        unit = self.spacing and self.spacing.unit
        if not unit:
            return {"volume": chosen.area * size} if len(axes) == 3 else {}
        names = f"area_{unit}2", f"perimeter_{unit}"
        if len(axes) == 3:
            names = f"volume_{unit}3", f"surface_{unit}2"
        outline = (chosen.open_sides * (size / steps)).sum(axis=1)
        sizes = {names[0]: chosen.area * size, names[1]: outline}
        if self.is_map:
            return sizes
        return sizes | _named(f"centroid_{{}}_{unit}", axes, chosen.centroids * steps)


def _named(pattern: str, names: Sequence[object], values: Array) -> Table:
    columns = np.ascontiguousarray(values.T)
    return {pattern.format(name): column for name, column in zip(names, columns, strict=True)}
