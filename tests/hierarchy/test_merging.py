import imageio.v3 as iio
import numpy as np
import pytest
from PIL import Image, ImageDraw
from scenes import RGB, texture
from skimage.measure import label

import msseg
from msseg.hierarchy import random_walk
from msseg.hierarchy.markers import markers_of_array
from msseg.regions.graph import RegionGraph
from msseg.tiling.workers import Workers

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


def test_pixels_without_a_region_change_no_class():
    image = np.uint16(texture(0, (40, 60), 4) * 40)
    labels = msseg.segment_image(image, hr=3) * (np.arange(60) < 30)
    changed = np.where(labels[..., None] > 0, image, image * np.uint16([9, 1, 1, 0]))
    first, second = (msseg.classify_regions(labels, each, classes=4) for each in (image, changed))
    np.testing.assert_array_equal(first, second)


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


@pytest.mark.parametrize("seed", range(3))
def test_markers_spread_as_a_random_walk_does(seed):
    random = np.random.default_rng(seed)
    pairs = np.int32([(a, b) for a in range(1, 30) for b in (a + 1, a + 6) if b <= 30])
    levels = random.random(len(pairs))
    seeds = np.zeros(31, np.int32)
    seeds[random.choice(range(1, 31), 5, replace=False)] = 7, 7, 2, 2, 90
    areas = random.integers(1, 9, 31)
    moves = np.zeros((31, 31))
    moves[*pairs.T] = moves[*pairs.T[::-1]] = np.exp(-random_walk.LEVEL_DECAY * levels)
    is_end = (seeds > 0) | (np.arange(31) == 0)
    moves[is_end] = np.eye(31)[is_end]
    ends = np.linalg.matrix_power(moves / moves.sum(axis=1, keepdims=True), 2**24)
    chances = [ends[:, seeds == n].sum(axis=1) * areas[seeds == n].sum() ** 0.5 for n in (2, 7, 90)]
    found = random_walk.random_walk(
        seeds, RegionGraph(pairs, {"area": areas, "colour": np.zeros((31, 1))}, {}), levels
    )
    np.testing.assert_array_equal(found[1:], np.take([2, 7, 90], np.argmax(chances, axis=0))[1:])


@pytest.mark.parametrize("most", [0, 2, 10_000])
def test_markers_spread_when_regions_are_joined_first(most, monkeypatch):
    monkeypatch.setattr(random_walk, "MOST_WALKED", most)
    pairs = np.int32([(label, label + 1) for label in range(1, 9)])  # Region 10 is an island.
    colours = np.float32([[0]] * 7 + [[50]] * 4)
    seeds = np.int32([0, 4, 0, 0, 0, 0, 0, 0, 0, 5, 0])
    graph = RegionGraph(pairs, {"area": np.ones(11), "colour": colours}, {})
    found = random_walk.random_walk(seeds, graph, np.where(pairs[:, 0] == 6, 0.9, 0.1))
    assert found.tolist() == [0, *[4] * 6, *[5] * 4]
