"""The columns of the region table, and of the table of neighbours."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import field

import numpy as np

from msseg.arrays import Array
from msseg.image.units import Spacing
from msseg.records import Record
from msseg.regions.statistics import GREATEST, LEAST, Statistics

Table = dict[str, Array]
AXIS_NAMES = "plane", "row", "col"
LENGTHS = "equivalent_diameter", "axis_major_length", "axis_minor_length"
BALL_VOLUMES = {2: math.pi, 3: 4 / 3 * math.pi}  # for a radius of 1
# The sides of pixels along a round outline add up to this much more than its length.
STAIRCASES = {2: 4 / math.pi, 3: 3 / 2}


class Naming(Record):
    """What a frame's tables call its regions, and the unit that they measure in."""

    spacing: Spacing | None = None
    frame: int | None = None
    labels: Array | None = None  # what each region is called, if not by its number

    def names(self, labels: Array) -> Array:
        return labels if self.labels is None else self.labels[labels]

    def steps(self, axes: int) -> Array:
        return np.array(self.spacing if self.spacing else [1.0] * axes)

    @property
    def unit(self) -> str | None:
        return self.spacing.unit if self.spacing else None

    def frame_column(self, rows: int) -> Table:
        return {} if self.frame is None else {"frame": np.full(rows, self.frame)}

    def border_rows(self, pairs: Array, sides: Array) -> Table:
        """`sides` counts the sides of pixels that each pair shares, by the axis they face."""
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


class RegionTable(Record):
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


def side_sizes(sides: Array, steps: Array) -> Array:
    """The length of pixels' sides, or the area of voxels' faces, counted by the axis they face."""
    sizes: Array = (sides * (steps.prod() / steps)).sum(axis=1)
    return sizes


def measure_shapes(statistics: Statistics, steps: Array) -> dict[str, Array]:
    """As in `skimage.measure.regionprops`, for regions with pixels, in the unit of `steps`."""
    axes = len(steps)
    radius = (statistics.area * steps.prod() / BALL_VOLUMES[axes]) ** (1 / axes)
    covariance = statistics.scatter * np.outer(steps, steps) / statistics.area[:, None, None]
    variances = _principal_variances(covariance)
    # Those of the ellipse or the ellipsoid that has the same variances.
    major, minor = (2 * np.sqrt((axes + 2) * each) for each in variances)
    axis_ratio = np.divide(minor, major, out=np.ones_like(major), where=major > 0)
    shapes = {
        "equivalent_diameter": 2 * radius,
        "axis_major_length": major,
        "axis_minor_length": minor,
        "eccentricity": np.sqrt(1 - axis_ratio**2),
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
