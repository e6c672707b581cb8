"""Number the connected pieces of linked pixels."""

from dataclasses import dataclass

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel
from msseg.lookup import look_up
from msseg.regions.forest import number_sets, unite
from msseg.regions.links import LEFT, UP, VALID
from msseg.workers import Workers


@dataclass(frozen=True)
class Regions:
    labels: Array  # int32 (rows, columns): 1..count in raster order of first pixel, 0 if invalid
    count: int


def label_links(links: Array, workers: Workers) -> Regions:
    """The first row must have no links up, and the first column none to the left."""
    labels = np.empty(links.shape, np.int32)
    parents = np.empty(links.size + 1, np.int32)  # pages that stay untouched cost no memory
    parents = parents[: _label(links.reshape(-1), links.shape[1], labels.reshape(-1), parents)]
    return merge_sets(Regions(labels, 0), parents, workers)


def merge_sets(regions: Regions, parents: Array, workers: Workers) -> Regions:
    """Give each set of labels one number. Both arrays are changed in place."""
    count = number_sets(parents)
    look_up(parents, regions.labels, workers)
    return Regions(regions.labels, count)


@kernel
def _label(links: Array, width: int, labels: Array, parents: Array) -> int:
    """Give provisional labels, unite those that meet, and return how many there are, 0 included."""
    parents[0] = label = 0
    count = 1
    for pixel in range(links.size):
        flags = links[pixel]
        if flags & UP:
            above = labels[pixel - width]
            label = unite(parents, label, above) if flags & LEFT and label != above else above
        elif flags == VALID:
            parents[count] = label = count
            count += 1
        elif not flags:
            label = 0
        labels[pixel] = label
    return count
