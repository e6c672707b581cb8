"""Regions of the foreground and the borders between them, as sums that add when regions merge."""

import itertools
import math

import numpy as np

from msseg.arrays import Array
from msseg.objects.network import Cues
from msseg.records import Record
from msseg.tiling.boxes import Box, size_of

Sums = dict[str, Array]  # by name, a sum for each region or border

BALLS = {2: math.pi, 3: 4 / 3 * math.pi}  # the volume at radius 1
SECTIONS = {2: 8 / math.pi, 3: 1.5 * math.pi}  # faces of pixels in a slanting cut of radius 1
PIXEL_VARIANCE = 1 / 12
# The pixels' values whose means are cues.
ON_BORDERS = ("depth", "core", "contact", "odds", "filtered")
IN_REGIONS = (*ON_BORDERS, "slope", "relief", "contrast", "clarity", "side")
IN_SCENES = ("stained", "volume")


class Graph(Record):
    dimensions: int
    regions: Sums
    peaks: Array  # each region's greatest depth
    pairs: Array  # (2, borders): the lower region, and the higher
    borders: Sums
    necks: Array  # each border's greatest depth

    def merged(self, numbers: Array) -> "Graph":
        """`numbers` has each region's new number."""
        regions = {name: np.bincount(numbers, sums) for name, sums in self.regions.items()}
        borders = _distinct(numbers[self.pairs], self.borders, self.necks)
        return Graph(self.dimensions, regions, _maxima(numbers, self.peaks), *borders)

    def region_cues(self) -> Cues:
        cues = self._shapes(self.regions, self.peaks)
        count = self.regions["count"]
        shared = np.bincount(self.pairs.ravel(), np.tile(self.borders["count"], 2), len(count))
        cues["shared"] = shared / count ** (1 - 1 / self.dimensions)
        return cues | {name: self.regions[name] / count for name in IN_REGIONS + IN_SCENES}

    def pair_cues(self) -> Cues:
        count = self.regions["count"]
        is_in_order = count[self.pairs[0]] <= count[self.pairs[1]]
        small, large = np.where(is_in_order, self.pairs, self.pairs[::-1])
        union = {name: sums[small] + sums[large] for name, sums in self.regions.items()}
        cues = self._shapes(union, np.maximum(self.peaks[small], self.peaks[large]))
        for name, values in self.region_cues().items():
            if name in IN_SCENES:
                cues[name] = values[small]
            else:
                cues[f"small {name}"] = values[small]
                cues[f"large {name}"] = values[large]
        faces = self.borders["count"]
        cues |= {f"border {name}": self.borders[name] / faces for name in ON_BORDERS}
        width = (faces / SECTIONS[self.dimensions]) ** (1 / (self.dimensions - 1))
        centres = (self.regions[f"place {axis}"] / count for axis in range(self.dimensions))
        distance = np.sqrt(sum((centre[small] - centre[large]) ** 2 for centre in centres))
        return cues | {
            "width": np.sqrt(width / cues["small radius"] ** 2),
            "distance": distance / (cues["small radius"] ** 2 + cues["large radius"] ** 2),
            "small neck": self.necks / self.peaks[small],
            "large neck": self.necks / self.peaks[large],
            "gain in fill": cues["fill"] - np.minimum(cues["small fill"], cues["large fill"]),
        }

    def _shapes(self, sums: Sums, peaks: Array) -> dict[str, Array]:
        """How regions compare with the ellipsoids that have their moments."""
        axes = range(self.dimensions)
        count = sums["count"]
        centre = [sums[f"place {axis}"] / count for axis in axes]
        moments = np.empty((len(count), self.dimensions, self.dimensions))
        for one, other in itertools.combinations_with_replacement(axes, 2):
            moment = sums[f"moment {one}{other}"] / count - centre[one] * centre[other]
            moments[:, one, other] = moment + PIXEL_VARIANCE * (one == other)
            moments[:, other, one] = moments[:, one, other]
        variance = np.linalg.det(moments) ** (1 / self.dimensions)
        radius = (count / BALLS[self.dimensions]) ** (1 / self.dimensions)
        return {
            "radius": np.sqrt(radius),  # The root tames sizes beyond those of the fitting.
            "fill": radius / np.sqrt((self.dimensions + 2) * variance),
            "roundness": self.dimensions * variance / np.trace(moments, axis1=1, axis2=2),
            "plumpness": peaks / (radius + 1),
        }


def graph_of(places: Array, owners: Array, values: Cues, box: Box) -> Graph:
    """`places` are flat indices into `box`. Each has a region in `owners`, and `values`."""
    size = size_of(box)
    indices = np.unravel_index(places, size)
    # Positions in the scene make every window round alike.
    positions = [index + float(span.start) for index, span in zip(indices, box, strict=True)]
    terms = dict(values) | {f"place {axis}": position for axis, position in enumerate(positions)}
    for one, other in itertools.combinations_with_replacement(range(len(size)), 2):
        terms[f"moment {one}{other}"] = positions[one] * positions[other]
    regions = {name: np.bincount(owners, term) for name, term in terms.items()}
    regions["count"] = np.bincount(owners).astype(float)

    members = np.full(size, -1, np.int32)
    members.ravel()[places] = np.arange(len(places))
    touching = []
    for axis, index in enumerate(indices):
        here = np.flatnonzero(index)
        there = members.take(places[here] - math.prod(size[axis + 1 :]))
        differs = (there >= 0) & (owners[here] != owners[there])
        touching.append([here[differs], there[differs]])
    ends = np.concatenate(touching, axis=1)
    faces = {name: values[name][ends].mean(axis=0) for name in ON_BORDERS}
    faces["count"] = np.ones(ends.shape[1])
    borders = _distinct(owners[ends], faces, faces["depth"])
    return Graph(len(size), regions, _maxima(owners, values["depth"]), *borders)


def _distinct(pairs: Array, sums: Sums, necks: Array) -> tuple[Array, Sums, Array]:
    """One border for each pair of different regions."""
    kept = np.flatnonzero(pairs[0] != pairs[1])
    keys = np.minimum(*pairs[:, kept]) << 32 | np.maximum(*pairs[:, kept])
    keys, borders = np.unique(keys, return_inverse=True)
    sums = {name: np.bincount(borders, values[kept]) for name, values in sums.items()}
    return np.array(np.divmod(keys, 2**32)), sums, _maxima(borders, necks[kept])


def _maxima(groups: Array, values: Array) -> Array:
    maxima = np.zeros(groups.max(initial=-1) + 1, values.dtype)
    np.maximum.at(maxima, groups, values)
    return maxima
