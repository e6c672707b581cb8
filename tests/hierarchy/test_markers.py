import imageio.v3 as iio
import numpy as np
import pytest
from PIL import Image, ImageDraw
from scenes import RGB

import msseg
from msseg.hierarchy.markers import markers_of_array
from msseg.tiling.workers import Workers

SIZE = RGB.shape[:2]


def test_soft_scribbles_make_two_classes(cli):
    drawn = np.zeros((*SIZE, 4), np.uint8)
    drawn[1:5] = [[(250, 5, 0, 40)], [(255, 0, 0, 180)], [(255, 0, 0, 255)], [(254, 1, 0, 200)]]
    drawn[-3] = 0, 0, 255, 255
    iio.imwrite("m.png", drawn)
    cli("segment in.png --markers m.png --class-map c.png")
    classes = msseg.merge_tree(RGB).grow(drawn)
    assert (iio.imread("c.png") == np.array([(255, 0, 0), (0, 0, 255)])[classes - 1]).all()


@pytest.mark.parametrize("width", [2, 3, 5, 12])
@pytest.mark.parametrize(
    ("mode", "ground", "paints"),
    [
        ("RGBA", (0, 0, 0, 0), [(237, 28, 36), "blue"]),
        ("RGB", "white", ["red", "blue"]),
        ("L", "white", ["grey", "black"]),
    ],
)
def test_thin_and_smoothed_strokes_keep_their_classes(width, mode, ground, paints):
    layer = Image.new(mode, (800, 600), ground)
    pen = ImageDraw.Draw(layer)
    pen.line([(40, 40), (760, 90)], paints[0], 4 * (12 if mode == "L" else width))
    pen.line([(40, 560), (400, 400), (760, 500)], paints[1], 4 * width)
    drawn = np.asarray(layer.resize((200, 150), Image.Resampling.LANCZOS))
    markers = markers_of_array(drawn, (150, 200), Workers())
    classes = markers.fetch((slice(0, 150), slice(0, 200)))
    assert markers.numbers.tolist() == [1, 2]
    assert [np.bincount(half[half > 0]).argmax() for half in np.split(classes, 2)] == [1, 2]
