import imageio.v3 as iio
import numpy as np
from scenes import RGB, texture

import msseg


def test_classes_and_colours_are_exact(cli):
    assert msseg.classify_regions(msseg.segment_image(RGB), RGB, classes=3).max() == 3
    cli("cluster in.png --colours 5 -o five.png")
    assert len(np.unique(iio.imread("five.png").reshape(-1, 3), axis=0)) == 5


def test_pixels_without_a_region_change_no_class():
    image = np.uint16(texture(0, (40, 60), 4) * 40)
    labels = msseg.segment_image(image, hr=3) * (np.arange(60) < 30)
    changed = np.where(labels[..., None] > 0, image, image * np.uint16([9, 1, 1, 0]))
    first, second = (msseg.classify_regions(labels, each, classes=4) for each in (image, changed))
    np.testing.assert_array_equal(first, second)
