import itertools

import numpy as np
import oracle
import pytest
from PIL import Image
from scenes import GREY, RGB, TRUTH, assert_well_formed, photograph, same_partition, texture
from scipy import ndimage

import msseg
from msseg.features.space import Space
from msseg.points.agreement import adjusted_rand_index
from msseg.regions.label_map import LabelMap
from msseg.regions.labelling import Regions
from msseg.settings import SOLVERS
from msseg.tree import cost, growing
from msseg.tree.canvas import Canvas
from msseg.workers import Workers


@pytest.fixture(scope="module")
def tree():
    return msseg.merge_tree(photograph())


def test_cuts_are_exact_connected_and_nested(tree):
    cuts = [tree.cut(regions=n) for n in (1, 2, 7, 50, tree.max_regions)]
    assert [cut.max() for cut in cuts] == [1, 2, 7, 50, tree.max_regions]
    for coarse, fine in itertools.pairwise(cuts):
        assert_well_formed(fine, min_size=20)
        assert len(np.unique(fine * 1000 + coarse)) == fine.max()


def test_levels_run_from_plain_regions_to_one(tree):
    np.testing.assert_array_equal(tree.cut(0), msseg.segment_image(photograph()))
    np.testing.assert_array_equal(tree.cut(level=0.4), msseg.segment_image(photograph(), merge=0.4))
    assert tree.cut(1).max() == 1
    assert (np.diff(tree.levels) >= 0).all()


@pytest.mark.parametrize("level", [0, 0.1, 0.5])
def test_boundaries_hold_every_cut(tree, level):
    labels = np.pad(tree.cut(level), ((0, 1), (0, 1)), "edge")
    edges = (labels[:-1, :-1] != labels[1:, :-1]) | (labels[:-1, :-1] != labels[:-1, 1:])
    np.testing.assert_array_equal(tree.boundaries() > level, edges)


def test_impossible_cuts_say_why():
    tree = msseg.merge_tree(RGB, mask=np.isin(TRUTH, (1, 4)))
    assert tree.cut(1).max() == tree.min_regions == 2
    for options, words in (
        ({"regions": 1}, "2 islands"),
        ({"regions": 3}, "only 2"),
        ({}, "either"),
        ({"level": 2}, "0 to 1"),
    ):
        with pytest.raises(ValueError, match=words):
            tree.cut(**options)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("image", [RGB, GREY, np.dstack([RGB, GREY])])
def test_finds_the_objects_under_noise(image, solver):
    noisy = (np.random.default_rng(0).normal(image, 6).clip(0, 255) * 257).astype(np.uint16)
    labels = msseg.segment_image(noisy, regions=5, hr=2, solver=solver)
    assert adjusted_rand_index(labels.ravel(), TRUTH.ravel()) > 0.97


@pytest.mark.parametrize("seed", range(12))
def test_odd_shapes_and_masks(seed):
    random = np.random.default_rng(seed)
    shape = [(1, 90), (90, 1), (2, 2), (40, 50)][seed % 4]
    image, valid = texture(seed, shape, [1, 3, 4][seed % 3], 5), random.random(shape) > 0.25
    tree = msseg.merge_tree(np.where(valid[..., None], image, np.nan), min_size=3, hr=3)
    assert tree.min_regions == ndimage.label(valid)[1]
    assert_well_formed(tree.cut(0.1), valid, 3)


@pytest.mark.parametrize("turn", [np.rot90, np.fliplr, np.flipud])
def test_turning_the_image_turns_the_tree(turn):
    def grow(labels, image):
        leaves = LabelMap.of(Regions(np.ascontiguousarray(labels), int(labels.max())))
        return growing.grow_tree(
            leaves, image.__getitem__, Space("luv", np.zeros(3), np.full(3, 255.0)), Workers()
        )

    image = photograph()
    labels = msseg.segment_image(image)
    upright, turned = grow(labels, image), grow(turn(labels), turn(image))
    np.testing.assert_allclose(upright.levels, turned.levels, atol=2e-3)
    assert same_partition(turn(upright.cut(regions=10)), turned.cut(regions=10))


def test_a_level_means_the_same_at_another_resolution():
    image = photograph(step=1)
    large = msseg.segment_image(np.asarray(Image.fromarray(image).resize((1200, 800))), merge=0.4)
    assert (
        adjusted_rand_index(large[::2, ::2].ravel(), msseg.segment_image(image, merge=0.4).ravel())
        > 0.7
    )


@pytest.mark.parametrize("bands", [slice(0, 3), 1], ids=["colour", "grey"])
def test_vivid_specks_are_not_among_few_regions(bands):
    image = np.array(Image.fromarray(photograph("chelsea", 1)).resize((1350, 900)))
    for row, column in np.random.default_rng(0).integers(0, 890, (30, 2)):
        image[row : row + 8, column : column + 8] = 0, 255, 255
    areas = np.bincount(msseg.segment_image(image[..., bands], regions=20).ravel())[1:]
    assert 1e-4 < areas.min() / areas.sum() < areas.max() / areas.sum() < 0.8


def test_early_merges_follow_ward(monkeypatch):
    monkeypatch.setattr(growing, "FEW_REGIONS", 30)
    image = np.random.default_rng(0).uniform(0, 100, (9, 10, 3))
    tree = msseg.merge_tree(image, range=(0, 100), space="bands", hr=0.01, min_size=1)
    assert same_partition(tree.cut(regions=30), oracle.ward_merges(tree.cut(0), image, 60))


def test_merged_sums_equal_fresh_ones():
    """The features that the last merge saw are those of the two regions summed anew."""
    image, space = photograph(), Space("luv", np.zeros(3), np.full(3, 255.0))

    def last_features(labels):
        sapling = growing.prepare(
            LabelMap.of(Regions(labels, int(labels.max()))), image.__getitem__, space, Workers()
        )
        trace = np.zeros((20_000, cost.FEATURES + 3), np.float32)
        growing.finish(sapling, cost.Model.of(np.load(cost.WEIGHTS), trace))
        return trace[int(trace[0, 0]), : cost.FEATURES]

    merged = last_features(msseg.segment_image(image))
    np.testing.assert_allclose(
        merged, last_features(msseg.segment_image(image, regions=2)), atol=2e-3
    )


def test_a_sea_of_islands_takes_few_costs():
    image = np.zeros((150, 150, 1), np.uint8)
    image[1::4, 1::4] = 200
    labels = msseg.segment_image(image, min_size=1)
    space = Space("luv", np.zeros(1), np.full(1, 255.0))
    sapling = growing.prepare(
        LabelMap.of(Regions(labels, int(labels.max()))), image.__getitem__, space, Workers()
    )
    trace = np.zeros((50_000, cost.FEATURES + 3), np.float32)
    assert len(growing.finish(sapling, cost.Model.of(np.load(cost.WEIGHTS), trace)).costs) == 38**2
    assert trace[0, 0] < 10 * 38**2


def test_the_blur_is_gaussian():
    planes = np.random.default_rng(0).random((2, 30, 40), np.float32)
    options = {"sigma": (0, 3, 3), "mode": "constant", "radius": (0, 8, 8)}
    expected = ndimage.gaussian_filter(planes, **options) / ndimage.gaussian_filter(
        np.ones_like(planes), **options
    )
    np.testing.assert_allclose(Canvas(np.ones((30, 40), bool)).blur(planes, 3), expected, atol=1e-5)
