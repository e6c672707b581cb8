"""How well two labellings agree."""

import numpy as np

from msseg.arrays import Array


def adjusted_rand_index(first: Array, second: Array) -> float:
    """1 for the same partition, and about 0 for unrelated ones."""

    def pairs(labels: Array) -> float:
        counts = np.unique(labels, return_counts=True)[1].astype(np.float64)
        return float((counts * (counts - 1)).sum() / 2)

    joint_labels = first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second
    both = pairs(joint_labels)
    in_first = pairs(first)
    in_second = pairs(second)
    chance = in_first * in_second / max(first.size * (first.size - 1) / 2, 1)
    best = (in_first + in_second) / 2
    return (both - chance) / (best - chance) if both != best else 1.0
