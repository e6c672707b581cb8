import numpy as np

from msseg.arrays import save_npy


def test_any_layout_comes_back_the_same(tmp_path):
    array = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    for layout in (array, array.T, array[:, ::2], array[:0]):
        save_npy(tmp_path / "a.npy", layout)
        np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), layout, strict=True)
