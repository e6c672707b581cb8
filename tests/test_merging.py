import imageio.v3 as iio
import numpy as np
import pytest
from scenes import RGB
from skimage.measure import label

import msseg

SIZE = RGB.shape[:2]


def test_a_scale_merges_as_the_slow_way_does():
    image = np.random.default_rng(0).uniform(0, 100, (6, 7, 2)).astype(np.float32)
    options = {"hr": 0.01, "min_size": 1, "range": (0, 100)}
    labels = msseg.segment_image(image, **options)

    def heterogeneity(inside):
        padded = np.pad(inside, 1)
        outline = sum(np.diff(padded, axis=axis).sum() for axis in (0, 1))
        area = inside.sum()
        return 0.9 * area * image[inside].std(axis=0).sum() + 0.1 * outline * area**0.5

    def cost(pair):
        first, second = (labels == each for each in pair)
        return heterogeneity(first | second) - heterogeneity(first) - heterogeneity(second)

    while True:
        sides = [(labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])]
        pairs = {p for a, b in sides for p in zip(a.flat, b.flat, strict=True) if p[0] != p[1]}
        cheapest = min(pairs, key=cost)
        if cost(cheapest) >= 8**2:
            break
        labels[labels == max(cheapest)] = min(cheapest)
    assert (msseg.segment_image(image, scale=8, **options) == label(labels, connectivity=1)).all()


@pytest.mark.parametrize("count", [1, 7, 60, 600])
def test_superpixels_of_a_flat_image(count):
    labels = msseg.segment_image(np.full((20, 30, 3), 200, np.uint8), superpixels=count)
    assert labels.max() == count
    assert (label(labels, connectivity=1) == labels).all()
    assert np.bincount(labels.ravel()).max() <= 5 * labels.size / count


@pytest.mark.parametrize("way", ["--scale 10 --classes 3", "--superpixels 20 --classes auto"])
def test_tiles_give_the_same_bytes(way, cli, tmp_path):
    for name, tiles in ("a", ""), ("b", "--tile 24"):
        outputs = f"-o {name}.png --table {name}.csv --class-map {name}.c.png"
        cli(f"segment in.png {way} {outputs} {tiles}")
    for end in "png", "csv", "c.png":
        assert (tmp_path / f"a.{end}").read_bytes() == (tmp_path / f"b.{end}").read_bytes()


def test_scales_name_their_parents(cli):
    cli("segment in.png --scale 20,5 --labels {scale}.npy --table {scale}.csv")
    parents = np.genfromtxt("5.csv", delimiter=",", names=True)["parent"]
    assert (parents[np.load("5.npy") - 1] == np.load("20.npy")).all()
    cli("sweep in.png --scale 5,20 -o sheet.png")


def test_classes_and_colours_are_exact(cli):
    assert msseg.classify_regions(msseg.segment_image(RGB), RGB, classes=3).max() == 3
    cli("cluster in.png --colours 5 -o five.png")
    assert len(np.unique(iio.imread("five.png").reshape(-1, 3), axis=0)) == 5


def test_soft_scribbles_make_two_classes(cli):
    drawn = np.zeros((*SIZE, 4), np.uint8)
    drawn[1:5] = [[(250, 5, 0, 40)], [(255, 0, 0, 180)], [(255, 0, 0, 255)], [(254, 1, 0, 200)]]
    drawn[-3] = 0, 0, 255, 255
    iio.imwrite("m.png", drawn)
    cli("segment in.png --markers m.png --class-map c.png")
    classes = msseg.merge_tree(RGB).grow(drawn)
    assert (iio.imread("c.png") == np.array([(255, 0, 0), (0, 0, 255)])[classes - 1]).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--scale 5 --regions 3", "not both"),
        ("--classes 2 --markers m.png", "not both"),
        ("--shape 0.5", "for --scale"),
        ("--class-map c.png", "needs --classes"),
        ("--scale 5,9", "{scale}"),
    ],
)
def test_contradictions(options, words, refused):
    refused(f"segment in.png -o out.png {options}", words, 2)
