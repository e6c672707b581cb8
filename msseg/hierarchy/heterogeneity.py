"""Merging by the regions' variance and shape: under a scale, and on the way to superpixels.

The cost of a scale is that of Baatz and Schäpe, "Multiresolution segmentation: an optimization
approach for high quality multi-scale image segmentation", Angewandte Geographische
Informationsverarbeitung XII, 2000.
"""

import math
from typing import NamedTuple

import numpy as np

from msseg.arrays import Array
from msseg.hierarchy.agglomeration import History, agglomerate
from msseg.jit.compiling import inlined
from msseg.regions.partition import Partition

# A region is a row of numbers. After these come its mean in each feature, and then for each
# feature the sum of its squared deviations from that mean.
AREA, OUTLINE, SPREAD, MEANS = (np.intp(column) for column in range(4))

LARGEST_SUPERPIXEL = 5  # in mean areas
LAST_RESORT = 1e30  # above all other costs, and finite as a float32


class Heterogeneity(NamedTuple):
    """A criterion for `agglomerate`."""

    regions: Array
    borders: Array  # with one sum: the length
    shape: float  # the weight of compactness
    dimensions: float  # 2 or 3
    superpixel_area: float = 0.0  # the mean that is aimed at; 0 for the cost of a scale
    first_signed: int = 1
    is_rechecked: bool = True

    @classmethod
    def of(
        cls, partition: Partition, means: Array, deviations: Array, shape: float
    ) -> "Heterogeneity":
        """The regions' features are (labels, features)."""
        areas = partition.features.area.astype(np.float64)
        faces = 1 / partition.steps  # the size of a pixel's side that faces along each axis
        outlines = (partition.features.open_sides * faces).sum(axis=1)
        spreads = areas * deviations.sum(axis=1)
        squares = areas[:, None] * deviations**2
        lengths = (partition.graph.borders["sides"] * faces).sum(axis=1, keepdims=True)
        return cls(
            regions=np.ascontiguousarray(
                np.column_stack([areas, outlines, spreads, means, squares])
            ),
            borders=lengths.astype(np.float32),
            shape=float(shape),
            dimensions=float(len(faces)),
        )

    @inlined
    def cost(self, first: int, second: int, edge: int, _: int) -> np.float32:
        one = self.regions[first]
        other = self.regions[second]
        if self.superpixel_area:
            return np.float32(_superpixel_cost(one, other, self.borders[edge, 0], self))
        return np.float32(_scale_cost(one, other, self.borders[edge, 0], self))

    @inlined
    def absorb(self, keeper: int, joiner: int, edge: int) -> float:
        _absorb(self.regions[keeper], self.regions[joiner], self.borders[edge, 0])
        return float(self.regions[keeper, AREA])


def merge_by_scale(partition: Partition, shape: float, scale: float = math.inf) -> History:
    """Merge while the cost is under the square of `scale`."""
    features = partition.features
    criterion = Heterogeneity.of(partition, features.means, features.deviations, shape)
    most = partition.labels.count - 1
    return agglomerate(partition.graph.pairs, features.area, criterion, most, cost_limit(scale))


def cost_limit(scale: float) -> np.float32:
    return np.float32(min(float(scale) * float(scale), float(np.finfo(np.float32).max)))


@inlined
def _bands(region: Array) -> int:
    return int(region.size - MEANS) // 2


@inlined
def _joint_squares(first: Array, second: Array, band: int) -> float:
    """The sum of squared deviations of two regions as one."""
    gap = first[MEANS + band] - second[MEANS + band]
    column = MEANS + _bands(first) + band
    weight = first[AREA] * second[AREA] / (first[AREA] + second[AREA])
    squares: float = first[column] + second[column] + weight * gap * gap
    return squares


@inlined
def _sprawl(area: float, outline: float, criterion: Heterogeneity) -> float:
    """The area, times the outline relative to that of a square or a cube of this area."""
    side: float = np.sqrt(area) if criterion.dimensions == 2 else np.cbrt(area)
    return outline * side


@inlined
def _absorb(keeper: Array, joiner: Array, border: float) -> None:
    """Make `keeper` the two regions together. `border` is the length that they share."""
    bands = _bands(keeper)
    area = keeper[AREA] + joiner[AREA]
    spread = 0.0
    for band in range(bands):
        squares = _joint_squares(keeper, joiner, band)
        keeper[MEANS + bands + band] = squares
        keeper[MEANS + band] += (joiner[MEANS + band] - keeper[MEANS + band]) * joiner[AREA] / area
        spread += np.sqrt(area * squares)
    keeper[AREA] = area
    keeper[OUTLINE] += joiner[OUTLINE] - 2 * border
    keeper[SPREAD] = spread  # the area times the standard deviation, summed over the features


@inlined
def _scale_cost(first: Array, second: Array, border: float, criterion: Heterogeneity) -> float:
    """Baatz and Schäpe's rise in heterogeneity, of colour and of shape."""
    area = first[AREA] + second[AREA]
    colour = -(first[SPREAD] + second[SPREAD])
    for band in range(_bands(first)):
        colour += np.sqrt(area * _joint_squares(first, second, band))
    before = _sprawl(first[AREA], first[OUTLINE], criterion)
    before += _sprawl(second[AREA], second[OUTLINE], criterion)
    after = _sprawl(area, first[OUTLINE] + second[OUTLINE] - 2 * border, criterion)
    cost: float = (1 - criterion.shape) * colour + criterion.shape * (after - before)
    return cost


@inlined
def _superpixel_cost(first: Array, second: Array, border: float, criterion: Heterogeneity) -> float:
    """Ward's criterion, which is dearer across a short border, and without bound near the limit.

    The features include the position, so this keeps regions compact as well as uniform.
    """
    area = first[AREA] + second[AREA]
    fullness = area / (LARGEST_SUPERPIXEL * criterion.superpixel_area)
    if fullness >= 1:
        return float(LAST_RESORT * fullness)
    distance = 0.0
    for band in range(_bands(first)):
        distance += (first[MEANS + band] - second[MEANS + band]) ** 2
    ward = distance * first[AREA] * second[AREA] / area
    looseness = min(first[OUTLINE], second[OUTLINE]) / border
    cost: float = ward * looseness**criterion.shape / (1 - fullness)
    return cost
