import numpy as np
import pytest
from skimage.measure import label

import msseg


@pytest.mark.parametrize("count", [1, 7, 60, 600])
def test_superpixels_of_a_flat_image(count):
    labels = msseg.segment_image(np.full((20, 30, 3), 200, np.uint8), superpixels=count)
    assert labels.max() == count
    assert (label(labels, connectivity=1) == labels).all()
    assert np.bincount(labels.ravel()).max() <= 5 * labels.size / count
