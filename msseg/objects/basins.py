"""Cut the foreground into basins, each of which lies within one object."""

import math

import numpy as np

from msseg.arrays import Array
from msseg.objects.filters import blurred, depth_in
from msseg.objects.foreground import Candidates
from msseg.objects.graph import Graph, graph_of
from msseg.objects.network import chance
from msseg.records import Record
from msseg.tiling.boxes import Box, Size

DEEPEST = 14  # working pixels. Only objects of over twice the typical radius are deeper.
# In pixels of depth. The scores change little between 4 and 16.
CORE_WEIGHT = 12.0  # what it is worth that a pixel is surely in an object's core
CONTACT_WEIGHT = 8.0  # what it costs that it is surely where two objects touch


class Basins(Record):
    places: Array  # the foreground's flat indices
    owners: Array  # the basin of each, from 0
    graph: Graph


def cut_into_basins(candidates: Candidates, odds: Array, box: Box) -> Basins:
    """`odds` are those of `judge_pixels`, and cover `box` of the working grid."""
    inside = odds[0] > 0
    places = np.flatnonzero(inside)
    terrain = depth_in(inside, DEEPEST)
    is_at_side = np.ones(inside.shape, bool)
    is_at_side[(slice(1, -1),) * inside.ndim] = False
    values = candidates.traits(places) | {
        "depth": terrain.take(places),
        "odds": odds[0].take(places),
        "core": chance(odds[1].take(places)),
        "contact": chance(odds[2].take(places)),
        "side": is_at_side.take(places),
    }
    terrain.ravel()[places] += CORE_WEIGHT * values["core"] - CONTACT_WEIGHT * values["contact"]
    owners = climb(blurred(terrain, 1).take(places), places, inside.shape)
    return Basins(places, owners, graph_of(places, owners, values, box[-inside.ndim :]))


def climb(heights: Array, places: Array, size: Size) -> Array:
    """The mode, counted from 0, that each place reaches by stepping to its highest neighbour."""
    # In a frame of ground, every pixel has all its neighbours.
    framed_size = tuple(length + 2 for length in size)
    indices = [index + 1 for index in np.unravel_index(places, size)]
    framed = np.ravel_multi_index(indices, framed_size)
    terrain = np.full(math.prod(framed_size), -np.inf, np.float32)
    terrain[framed] = heights
    offsets = np.ravel_multi_index(tuple(np.indices((3,) * len(size))), framed_size).ravel()
    offsets -= offsets[len(offsets) // 2]
    choices = np.zeros(len(places), np.int8)
    best = np.full_like(heights, -np.inf)
    for number, offset in enumerate(offsets):  # The first in raster order wins a tie.
        other = terrain.take(framed + offset)
        np.maximum(choices, (other > best) * np.int8(number), out=choices)
        np.maximum(best, other, out=best)

    own = np.arange(len(places))
    members = np.empty(len(terrain), np.int32)
    members[framed] = own
    goals = members.take(framed + offsets.take(choices))
    while not np.array_equal(farther := goals.take(goals), goals):
        goals = farther
    modes: Array = (np.cumsum(goals == own) - 1).take(goals)
    return modes
