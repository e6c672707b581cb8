import itertools

import numpy as np
import pytest
from PIL import Image
from scenes import GREY, RGB, TRUTH, assert_well_formed, photograph, same_partition, texture
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

import msseg
from msseg.hierarchy.tree import merge_levels
from msseg.settings import SOLVERS


def leaves_of(labels, image):
    return msseg.find_regions(image, labels=labels, space="luv", range=(0, 255), threads=1)


def grow(labels, image):
    return msseg.merge_tree(leaves_of(labels, image))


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
    assert adjusted_rand_score(labels.ravel(), TRUTH.ravel()) > 0.97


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
    image = photograph()
    labels = msseg.segment_image(image)
    upright, turned = grow(labels, image), grow(turn(labels), turn(image))
    np.testing.assert_allclose(upright.levels, turned.levels, atol=2e-3)
    assert same_partition(turn(upright.cut(regions=10)), turned.cut(regions=10))


def test_a_level_means_the_same_at_another_resolution():
    image = photograph(step=1)
    large = msseg.segment_image(np.asarray(Image.fromarray(image).resize((1200, 800))), merge=0.4)
    assert (
        adjusted_rand_score(large[::2, ::2].ravel(), msseg.segment_image(image, merge=0.4).ravel())
        > 0.7
    )


@pytest.mark.parametrize("bands", [slice(0, 3), 1], ids=["colour", "grey"])
def test_vivid_specks_are_not_among_few_regions(bands):
    image = np.array(Image.fromarray(photograph("chelsea", 1)).resize((1350, 900)))
    for row, column in np.random.default_rng(0).integers(0, 890, (30, 2)):
        image[row : row + 8, column : column + 8] = 0, 255, 255
    areas = np.bincount(msseg.segment_image(image[..., bands], regions=20).ravel())[1:]
    assert 1e-4 < areas.min() / areas.sum() < areas.max() / areas.sum() < 0.8


def test_certain_merges_stay_between_the_levels_0_and_1():
    levels = merge_levels(0, np.float32([-1000, 0, 1000]))
    np.testing.assert_allclose(levels, [0.01, 0.5, 0.99], rtol=1e-6)
