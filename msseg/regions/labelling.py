"""Number the connected pieces of linked pixels."""

from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.grid.sides import BACK, LEFT, UP
from msseg.jit.compiling import inlined, kernel
from msseg.lookup import look_up
from msseg.regions.forest import number_sets, unite
from msseg.regions.links import VALID
from msseg.workers import Workers


@dataclass(frozen=True)
class Regions:
    labels: Array  # int32: 1..count in raster order of first pixel, 0 if invalid
    count: int


def label_links(links: Array, workers: Workers) -> Regions:
    """No link may lead out of the array."""
    labels = np.empty(links.shape, np.int32)
    parents = np.empty(links.size + 1, np.int32)  # pages that stay untouched cost no memory
    rows, columns = links.shape[-2:]
    count = _label(links.reshape(-1), columns, rows * columns, labels.reshape(-1), parents)
    return merge_sets(Regions(labels, 0), parents[:count], workers)


def merge_sets(regions: Regions, parents: Array, workers: Workers) -> Regions:
    """Give each set of labels one number. Both arrays are changed in place."""
    count = number_sets(parents)
    look_up(parents, regions.labels, workers)
    return Regions(regions.labels, count)


@inlined
def _meet(label: int, other: int, parents: Array) -> int:
    return unite(parents, label, other) if label and label != other else other


@kernel
def _label(links: Array, width: int, plane: int, labels: Array, parents: Array) -> int:
    """Give provisional labels, unite those that meet, and return how many there are, 0 included."""
    parents[0] = label = 0
    count = 1
    for pixel in range(links.size):
        flags = links[pixel]
        if not flags & LEFT:
            label = 0
        if flags & UP:
            label = _meet(label, labels[pixel - width], parents)
        if flags & BACK:
            label = _meet(label, labels[pixel - plane], parents)
        if flags == VALID:  # and linked to nothing before it
            parents[count] = label = count
            count += 1
        labels[pixel] = label
    return count
