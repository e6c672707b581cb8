import numpy as np
from scipy import ndimage

from msseg.hierarchy.learnt.texture import MaskedBlur


def test_the_blur_is_gaussian():
    planes = np.random.default_rng(0).random((2, 30, 40), np.float32)
    options = {"sigma": (0, 3, 3), "mode": "constant", "radius": (0, 8, 8)}
    expected = ndimage.gaussian_filter(planes, **options) / ndimage.gaussian_filter(
        np.ones_like(planes), **options
    )
    np.testing.assert_allclose(MaskedBlur(np.ones((30, 40), bool))(planes, 3), expected, atol=1e-5)
