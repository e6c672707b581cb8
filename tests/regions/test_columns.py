import numpy as np
import pytest
import skimage.measure
from scenes import photograph, texture

import msseg


@pytest.mark.parametrize("spacing", [(0.5, 0.5), (2, 0.5)])
@pytest.mark.parametrize("seed", range(3))
def test_shapes_agree_with_scikit_image(seed, spacing):
    image = texture(seed, (60, 70), 1, 6)[..., 0]
    labels = skimage.measure.label(image > 55, connectivity=2)
    table = msseg.region_table(labels, image, spacing=f"{spacing[0]},{spacing[1]}um")
    names = {
        "area_um2": "area",
        "equivalent_diameter_um": "equivalent_diameter_area",
        "axis_major_length_um": "axis_major_length",
        "axis_minor_length_um": "axis_minor_length",
        "eccentricity": "eccentricity",
        "orientation": "orientation",
    }
    theirs = skimage.measure.regionprops_table(labels, None, names.values(), spacing=spacing)
    for ours, name in list(names.items())[:-1]:
        np.testing.assert_allclose(table[ours], theirs[name], atol=1e-6, err_msg=ours)
    has_direction = table["eccentricity"] > 1e-3
    turns = (table["orientation"] - theirs["orientation"])[has_direction]
    np.testing.assert_allclose(np.sin(turns), 0, atol=1e-6)


@pytest.mark.parametrize("axes", ["yx", "zyx"])
def test_round_things_have_a_compactness_of_one(axes):
    offsets = np.indices([70] * len(axes)) - 35
    labels = np.int32(np.linalg.norm(offsets, axis=0) < 25)
    labels[..., :3, 5:65] = 2
    table = msseg.region_table(labels, labels, axes=axes)
    assert table["compactness"][0] == pytest.approx(1, abs=0.06)
    assert table["compactness"][1] < 0.3
    assert table["equivalent_diameter"][0] == pytest.approx(50, rel=0.01)
    assert table["touches_border"].tolist() == [0, 1]


def test_the_table_matches_scikit_image():
    image = photograph("astronaut", 1)[:300, :100]
    labels = msseg.segment_image(image)
    table = msseg.region_table(labels, image)
    names = "label", "area", "centroid", "bbox", "intensity_mean", "intensity_std"
    expected = skimage.measure.regionprops_table(labels, image, names)
    perimeters = table.pop("perimeter")
    first_columns = list(table.values())[: len(expected)]
    np.testing.assert_allclose(first_columns, list(expected.values()), atol=1e-9)
    for label in 1, 2, labels.max():
        inside = np.pad(labels == label, 1)
        assert (
            perimeters[label - 1] == np.diff(inside, axis=0).sum() + np.diff(inside, axis=1).sum()
        )


def test_the_table_leaves_out_invalid_pixels():
    table = msseg.region_table(np.ones((2, 2), int), [[1, 1], [1, np.nan]])
    assert (table["area"].tolist(), table["mean_1"].tolist()) == ([3], [1])
