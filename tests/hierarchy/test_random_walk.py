import numpy as np
import pytest

from msseg.hierarchy import random_walk
from msseg.regions.graph import RegionGraph


@pytest.mark.parametrize("seed", range(3))
def test_markers_spread_as_a_random_walk_does(seed):
    random = np.random.default_rng(seed)
    pairs = np.int32([(a, b) for a in range(1, 30) for b in (a + 1, a + 6) if b <= 30])
    levels = random.random(len(pairs))
    seeds = np.zeros(31, np.int32)
    seeds[random.choice(range(1, 31), 5, replace=False)] = 7, 7, 2, 2, 90
    areas = random.integers(1, 9, 31)
    moves = np.zeros((31, 31))
    moves[*pairs.T] = moves[*pairs.T[::-1]] = np.exp(-random_walk.LEVEL_DECAY * levels)
    is_end = (seeds > 0) | (np.arange(31) == 0)
    moves[is_end] = np.eye(31)[is_end]
    ends = np.linalg.matrix_power(moves / moves.sum(axis=1, keepdims=True), 2**24)
    chances = [ends[:, seeds == n].sum(axis=1) * areas[seeds == n].sum() ** 0.5 for n in (2, 7, 90)]
    found = random_walk.random_walk(
        seeds, RegionGraph(pairs, {"area": areas, "colour": np.zeros((31, 1))}, {}), levels
    )
    np.testing.assert_array_equal(found[1:], np.take([2, 7, 90], np.argmax(chances, axis=0))[1:])


@pytest.mark.parametrize("most", [0, 2, 10_000])
def test_markers_spread_when_regions_are_joined_first(most, monkeypatch):
    monkeypatch.setattr(random_walk, "MOST_WALKED", most)
    pairs = np.int32([(label, label + 1) for label in range(1, 9)])  # Region 10 is an island.
    colours = np.float32([[0]] * 7 + [[50]] * 4)
    seeds = np.int32([0, 4, 0, 0, 0, 0, 0, 0, 0, 5, 0])
    graph = RegionGraph(pairs, {"area": np.ones(11), "colour": colours}, {})
    found = random_walk.random_walk(seeds, graph, np.where(pairs[:, 0] == 6, 0.9, 0.1))
    assert found.tolist() == [0, *[4] * 6, *[5] * 4]
