"""The level of each merge. Levels never fall, and lie strictly between 0 and 1."""

import numpy as np

from msseg.arrays import Array

WARD_LEVEL = 0.01  # Merges by mean colour lie up to this level, and all others above it.


def merge_levels(ward_merges: int, log_odds: Array) -> Array:
    """For the merges by mean colour, and then for those that the network gave `log_odds`."""
    ward_levels = np.linspace(0, WARD_LEVEL, ward_merges + 1)[1:]
    # A merge can make the next one cheaper, but cuts nest only if no level falls.
    highest_so_far = np.maximum.accumulate(log_odds)
    chances = 0.5 + 0.5 * np.tanh(highest_so_far / 2)  # the logistic function, without overflow
    learnt_levels = WARD_LEVEL + (1 - 2 * WARD_LEVEL) * chances
    return np.concatenate([ward_levels, learnt_levels]).astype(np.float32)
