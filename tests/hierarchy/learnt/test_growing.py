import numpy as np
import oracle
from scenes import photograph, same_partition

import msseg
from msseg.hierarchy.learnt import growing


def test_early_merges_follow_ward(monkeypatch):
    monkeypatch.setattr(growing, "FEW_REGIONS", 30)
    image = np.random.default_rng(0).uniform(0, 100, (9, 10, 3))
    tree = msseg.merge_tree(image, range=(0, 100), space="bands", hr=0.01, min_size=1)
    assert same_partition(tree.cut(regions=30), oracle.ward_merges(tree.cut(0), image, 60))


def test_ward_levels_rise_evenly_below_all_others(monkeypatch):
    monkeypatch.setattr(growing, "FEW_REGIONS", 30)
    tree = msseg.merge_tree(photograph())
    ward_merges = tree.max_regions - 30
    expected = 0.01 * np.arange(1, ward_merges + 1) / ward_merges
    np.testing.assert_allclose(tree.levels[:ward_merges], expected, rtol=1e-6)
    assert tree.cut(0).max() == tree.max_regions
    assert tree.cut(0.01).max() == 30
