import numpy as np
import pytest
from skimage.measure import label

import msseg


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
