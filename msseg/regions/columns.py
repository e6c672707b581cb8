"""The columns of the region table, and of the table of neighbours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from msseg.arrays import Array
from msseg.regions.shapes import measure_shapes, side_sizes
from msseg.regions.statistics import GREATEST, LEAST, Statistics
from msseg.units import Spacing

Table = dict[str, Array]
AXIS_NAMES = "plane", "row", "col"
LENGTHS = "equivalent_diameter", "axis_major_length", "axis_minor_length"


@dataclass(frozen=True)
class Naming:
    """What a frame's tables call its regions, and the unit that they measure in."""

    spacing: Spacing | None = None
    frame: int | None = None
    labels: Array | None = None  # what each region is called, if not by its number

    def names(self, labels: Array) -> Array:
        return labels if self.labels is None else self.labels[labels]

    def steps(self, axes: int) -> Array:
        return np.array(self.spacing.steps if self.spacing else [1.0] * axes)

    @property
    def unit(self) -> str | None:
        return self.spacing.unit if self.spacing else None

    def frame_column(self, rows: int) -> Table:
        return {} if self.frame is None else {"frame": np.full(rows, self.frame)}

    def border_rows(self, pairs: Array, sides: Array) -> Table:
        """For the arrays of `borders.Borders`."""
        axes = sides.shape[1]
        columns = {
            "label": self.names(pairs[:, 0]),
            "neighbour": self.names(pairs[:, 1]),
            "length": sides.sum(axis=1),
            **self.frame_column(len(pairs)),
        }
        if self.unit:
            name = f"length_{self.unit}" if axes == 2 else f"surface_{self.unit}2"
            columns[name] = side_sizes(sides, self.steps(axes))
        return columns


@dataclass(frozen=True)
class RegionTable:
    """The regions of one frame."""

    statistics: Statistics
    naming: Naming = Naming()
    band_numbers: Sequence[int] | None = None  # in the file, if only some were chosen
    # A band's stored value stands for `value * scale + offset`.
    scales: Array | float = 1.0
    offsets: Array | float = 0.0
    is_map: bool = False  # A distance from a map's corner is of no use.
    extra: Mapping[str, Array] = field(default_factory=dict)  # with a value for each label

    def __len__(self) -> int:
        """The labels, 0 included."""
        return len(self.statistics.area)

    def rows(self, labels: Array) -> Table:
        """Named columns, with a row for each of the labels that has pixels."""
        naming = self.naming
        labels = labels[self.statistics.area[labels] > 0]
        chosen = self.statistics.of(labels)
        axes = AXIS_NAMES[-len(chosen.size) :]
        steps = naming.steps(len(axes))
        shapes = measure_shapes(chosen, steps / steps[-1])
        starts, stops = chosen.boxes.swapaxes(0, 1).astype(np.int64)
        touches_border = ((starts == 0) | (stops == chosen.size)).any(axis=1)
        return {
            "label": naming.names(labels),
            "area": chosen.area,
            **_named("centroid_{}", axes, chosen.centroids),
            **_named("min_{}", axes, starts),
            **_named("max_{}", axes, stops),
            "perimeter": chosen.open_sides.sum(axis=1),
            **self._band_values(chosen),
            **shapes,
            "touches_border": touches_border.astype(np.int64),
            **naming.frame_column(len(labels)),
            **self._physical(chosen, shapes, steps, naming.unit),
            **{name: values[labels] for name, values in self.extra.items()},
        }

    def _band_values(self, chosen: Statistics) -> Table:
        bands = self.band_numbers or range(1, chosen.moments.shape[1] + 1)
        # A negative scale makes the least stored value the greatest.
        ends = [chosen.moments[..., end] * self.scales + self.offsets for end in (LEAST, GREATEST)]
        sums = chosen.sums * self.scales + chosen.area[:, None] * self.offsets
        return {
            **_named("mean_{}", bands, chosen.means * self.scales + self.offsets),
            **_named("std_{}", bands, chosen.deviations * np.abs(self.scales)),
            **_named("min_{}", bands, np.minimum(*ends)),
            **_named("max_{}", bands, np.maximum(*ends)),
            **_named("sum_{}", bands, sums),
        }

    def _physical(self, chosen: Statistics, shapes: Table, steps: Array, unit: str | None) -> Table:
        sizes = chosen.area * steps.prod()
        if not unit:
            return {"volume": sizes} if len(steps) == 3 else {}
        names = f"area_{unit}2", f"perimeter_{unit}"
        if len(steps) == 3:
            names = f"volume_{unit}3", f"surface_{unit}2"
        columns = {names[0]: sizes, names[1]: side_sizes(chosen.open_sides, steps)}
        columns |= {f"{name}_{unit}": shapes[name] * steps[-1] for name in LENGTHS}
        if self.is_map:
            return columns
        axes = AXIS_NAMES[-len(steps) :]
        return columns | _named(f"centroid_{{}}_{unit}", axes, chosen.centroids * steps)


def _named(pattern: str, names: Sequence[object], values: Array) -> Table:
    columns = np.ascontiguousarray(values.T)
    return {pattern.format(name): column for name, column in zip(names, columns, strict=True)}
