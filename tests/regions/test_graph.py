import numpy as np
import pytest

from msseg.regions.graph import graph_of_labels
from msseg.tiling import boxes
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.workers import Workers


@pytest.mark.parametrize("size", [(23, 40), (7, 9, 20), (1, 1)])
def test_borders_are_counted_across_cells(size, monkeypatch):
    monkeypatch.setattr(boxes, "CELL_ROWS", 4)
    monkeypatch.setattr(boxes, "CELL_PIXELS", 64)
    labels = np.random.default_rng(0).integers(0, 6, size, np.int32)
    found = graph_of_labels(LabelMap.of(labels, 5), Workers(2), Budget())
    expected = np.zeros((6, 6, len(size)), int)
    for axis in range(len(size)):
        lines = np.moveaxis(labels, axis, 0)
        np.add.at(expected, (*np.sort([lines[1:], lines[:-1]], axis=0), axis), 1)
    expected[0] = expected[range(6), range(6)] = 0
    np.testing.assert_array_equal(found.pairs, np.argwhere(expected.any(axis=2)))
    np.testing.assert_array_equal(found.borders["sides"], expected[*found.pairs.T])
