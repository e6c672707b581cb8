"""Cut the foreground into basins, each of which lies within one object."""

import numpy as np

from msseg.arrays import Array, Mask
from msseg.objects.filters import blurred, highest

CORE_WEIGHT = 4.0  # how many pixels of depth it is worth that a pixel is surely in a core
CONTACT_WEIGHT = 4.0  # and how many it costs that it is surely where two objects touch
PLACE_BITS = 40  # of a key. The other bits hold the height.
HEIGHT_STEPS = 2**14  # in a pixel of depth


def find_basins(inside: Mask, depth: Array, core: Array, contact: Array) -> tuple[Array, Array]:
    """The flat indices of the pixels inside, and for each its basin, counted from 0.

    Every pixel steps to its highest neighbour until it reaches a mode.
    """
    relief = blurred(depth + CORE_WEIGHT * core - CONTACT_WEIGHT * contact, 1)
    places = np.flatnonzero(inside)
    own = np.arange(len(places))
    # The highest key names its pixel, and raster order settles ties, in any window alike.
    heights = ((relief.take(places) + CONTACT_WEIGHT + 1) * HEIGHT_STEPS).astype(np.int64)
    keys = np.zeros(inside.shape, np.int64)
    keys.ravel()[places] = (heights << PLACE_BITS) + own
    goals = highest(keys, 1).take(places) % 2**PLACE_BITS
    while not np.array_equal(farther := goals[goals], goals):
        goals = farther
    return places, (np.cumsum(goals == own) - 1)[goals]
