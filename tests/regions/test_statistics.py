import numpy as np
import pytest
import skimage.measure
from scipy import ndimage

from msseg.regions.columns import RegionTable
from msseg.regions.statistics import measure
from msseg.tiling import boxes
from msseg.tiling.label_map import LabelMap
from msseg.tiling.workers import Workers


@pytest.mark.parametrize("size", [(37, 41), (1, 300), (300, 1), (11, 13, 17)])
@pytest.mark.parametrize("cell", [(256, 2**21), (4, 32)])
def test_sums_over_cells_match_scikit_image(size, cell, monkeypatch):
    monkeypatch.setattr(boxes, "CELL_ROWS", cell[0])
    monkeypatch.setattr(boxes, "CELL_PIXELS", cell[1])
    random = np.random.default_rng(1)
    smooth = ndimage.gaussian_filter(random.normal(size=(*size, 2)), (*[2] * len(size), 0))
    values = 7 * smooth / smooth.std()
    valid = random.random(size) > 0.1
    labels = np.int32((values[..., 0] // 4 % 9 + 1) * valid)  # neither connected nor complete
    pixels = values + 1e6
    statistics = measure(LabelMap.of(labels, 12), pixels.__getitem__, Workers(2))
    table = RegionTable(statistics).rows(np.arange(13))
    theirs = skimage.measure.regionprops(labels, pixels)
    axes = ["plane", "row", "col"][-len(size) :]
    expected = {
        ("label",): lambda region: region.label,
        ("area",): lambda region: region.area,
        tuple(f"centroid_{axis}" for axis in axes): lambda region: region.centroid,
        tuple(f"{end}_{a}" for end in ("min", "max") for a in axes): lambda region: region.bbox,
        ("mean_1", "mean_2"): lambda region: region.intensity_mean,
        ("std_1", "std_2"): lambda region: region.intensity_std,
        ("min_1", "min_2"): lambda region: region.intensity_min,
        ("max_1", "max_2"): lambda region: region.intensity_max,
        ("sum_1", "sum_2"): lambda region: pixels[labels == region.label].sum(axis=0),
        ("equivalent_diameter",): lambda region: region.equivalent_diameter_area,
        ("axis_major_length",): lambda region: region.axis_major_length,
        ("axis_minor_length",): lambda region: region.axis_minor_length,
    }
    for names, value_of in expected.items():
        ours = np.column_stack([table[name] for name in names])
        np.testing.assert_allclose(ours, [np.ravel(value_of(r)) for r in theirs], 1e-11, 1e-6)
    for label, perimeter in zip(table["label"], table["perimeter"], strict=True):
        inside = np.pad(labels == label, 1)
        assert perimeter == sum(np.diff(inside, axis=a).sum() for a in range(len(size)))
