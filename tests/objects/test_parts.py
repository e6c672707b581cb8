import numpy as np
import pytest
from scipy import ndimage

from msseg.objects import filters
from msseg.objects.network import fitted_networks
from msseg.objects.outlines import fill_holes
from msseg.objects.resampling import GridBox, resampled


@pytest.mark.parametrize("size", [(23, 31), (3, 11, 14)])
def test_filters_agree_with_scipy(size):
    values = np.random.default_rng(0).random(size, np.float32)
    assert np.array_equal(filters.highest(values, 1, 3), ndimage.maximum_filter(values, 9))
    assert np.array_equal(filters.lowest(values, 1), ndimage.minimum_filter(values, 3))
    expected = values
    for axis in range(values.ndim):
        expected = ndimage.convolve1d(expected, [0.25, 0, 0.5, 0, 0.25], axis, mode="nearest")
    assert np.allclose(filters.blurred(values, 2), expected)
    inside = values > 0.02
    depth = ndimage.distance_transform_edt(inside)
    assert np.allclose(filters.depth_in(inside, 4), np.minimum(depth, 4))


@pytest.mark.parametrize("size", [(17, 23), (60, 80), (131, 200)])
def test_resampling_keeps_a_ramp_in_place(size):
    def ramp(size):
        rows, columns = np.indices(size, np.float32) + 0.5
        return rows / size[0] + 2 * columns / size[1]

    result = resampled(ramp((60, 80)), GridBox.whole((60, 80)), GridBox.whole(size))
    assert np.allclose(result[2:-2, 2:-2], ramp(size)[2:-2, 2:-2], atol=3e-3)


def test_only_holes_within_one_object_are_filled():
    labels = np.array([[1, 1, 1, 1, 2, 2, 0], [1, 0, 1, 0, 2, 0, 0], [1, 1, 1, 1, 2, 2, 2]])
    expected = labels.copy()
    expected[1, 1] = 1
    fill_holes(labels)
    assert np.array_equal(labels, expected)


def test_a_network_equals_plain_matrix_products():
    network = fitted_networks().pixels
    values = np.random.default_rng(0).random((len(network.names), 700))
    odds = network(dict(zip(network.names, values, strict=True)))
    for layer in network.layers:
        values = layer[:, :-1] @ np.maximum(values, 0) + layer[:, -1:]
    assert np.allclose(odds, values, atol=1e-3)
