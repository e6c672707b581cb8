import itertools
import re

import numpy as np
import oracle
import pytest
from PIL import Image
from scenes import GREY, RGB, ROOT, TRUTH, assert_well_formed, photograph, same_partition, texture
from scipy import ndimage
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score

import msseg
from msseg.hierarchy.learnt import cost, growing
from msseg.hierarchy.learnt.tables import feature
from msseg.hierarchy.learnt.texture import MaskedBlur
from msseg.hierarchy.tree import merge_levels
from msseg.settings import SOLVERS
from msseg.tiling.workers import Workers


def leaves_of(labels, image):
    return msseg.find_regions(image, labels=labels, space="luv", range=(0, 255), threads=1)


def grow(labels, image):
    return msseg.merge_tree(leaves_of(labels, image))


def traced_merges(labels, image):
    """The network's merges, and every cost that it was asked for."""
    model = cost.Model.of(np.load(cost.WEIGHTS), max_traced=50_000)
    (leaves,) = leaves_of(labels, image).frames
    coarse = growing.coarsen(leaves, *growing.survey(leaves, Workers()), Workers())
    history = growing.merge_by_model(coarse, model)
    return history, model.trace()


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


def test_early_merges_follow_ward(monkeypatch):
    monkeypatch.setattr(growing, "FEW_REGIONS", 30)
    image = np.random.default_rng(0).uniform(0, 100, (9, 10, 3))
    tree = msseg.merge_tree(image, range=(0, 100), space="bands", hr=0.01, min_size=1)
    assert same_partition(tree.cut(regions=30), oracle.ward_merges(tree.cut(0), image, 60))


def test_ward_levels_rise_evenly_below_all_others(monkeypatch):
    monkeypatch.setattr(growing, "FEW_REGIONS", 30)
    tree = msseg.merge_tree(photograph())
    ward_merges = tree.max_regions - 30
    expected = 0.01 * np.arange(1, ward_merges + 1) / ward_merges
    np.testing.assert_allclose(tree.levels[:ward_merges], expected, rtol=1e-6)
    assert tree.cut(0).max() == tree.max_regions
    assert tree.cut(0.01).max() == 30


def test_a_level_is_the_highest_chance_so_far():
    image = photograph()
    labels = msseg.segment_image(image)
    history, _ = traced_merges(labels, image)
    assert (np.diff(history.costs) < -0.1).any()
    highest = list(itertools.accumulate(history.costs, max))
    np.testing.assert_allclose(grow(labels, image).levels, 0.01 + 0.98 * expit(highest), atol=1e-6)


def test_certain_merges_stay_between_the_levels_0_and_1():
    levels = merge_levels(0, np.float32([-1000, 0, 1000]))
    np.testing.assert_allclose(levels, [0.01, 0.5, 0.99], rtol=1e-6)


@pytest.mark.parametrize("side", [1, 3, 20, 100])
def test_the_cost_is_the_network_and_the_size_bias(side):
    image = photograph(step=1)[:200, :200]
    labels = np.ones((200, 200), np.int32)
    labels[50 : 50 + side, 50 : 50 + side] = 2
    history, trace = traced_merges(labels, image)

    weights = np.load(cost.WEIGHTS).astype(float)
    hidden = trace.features[0] @ weights[: feature.COUNT] + weights[cost.BIAS_ROW]
    network = hidden.clip(min=0) @ weights[cost.OUTPUT_ROW]
    share = side**2 / labels.size
    bias = -0.12 * (np.log(share + 5e-5) + 3.5) - 4 * np.log1p(2e-4 / share)
    np.testing.assert_allclose(history.costs, [network + bias], atol=1e-3)


def test_features_are_what_their_names_say():
    image = np.zeros((40, 100, 1), np.uint8)
    image[:, 25:] = 255
    _, trace = traced_merges(np.where(image[..., 0], np.int32(2), np.int32(1)), image)
    named = {entry.name: x for entry, x in zip(feature.TABLE, trace.features[0], strict=True)}
    expected = {
        "border length": np.log(40 / 4000**0.5),
        "lightness distance": np.log(101),
        "chroma distance": 0,
        "centre distance": np.log(0.51),
        "straightness": 1,
        "joint lightness": 1.5,
        "border: medium chroma slope": np.log(0.01),
        "smaller region: area": np.log(0.25),
        "smaller region: shared rim": 1,
        "smaller region: lightness": 0,
        "larger region: area": np.log(0.75),
        "larger region: lightness": 100 / 130,
        "histograms: lightness": 2**0.5,
        "histograms: u": 0,
    }
    assert {name: named[name] for name in expected} == pytest.approx(expected, abs=0.01)


def test_the_docs_and_the_weights_follow_the_table_of_features():
    rows = [f"| {i} | {entry.name} | {entry.meaning} |" for i, entry in enumerate(feature.TABLE)]
    page = (ROOT / "docs/merge-tree.md").read_text("utf-8")
    assert re.findall(r"^\| \d+ \|.*", page, re.MULTILINE) == rows
    assert f"{feature.COUNT} features" in page
    assert len(np.load(cost.WEIGHTS)) == cost.WEIGHT_ROWS


def test_merged_sums_equal_fresh_ones():
    """The features that the last merge saw are those of the two regions summed anew."""
    image = photograph()
    _, merged = traced_merges(msseg.segment_image(image), image)
    _, fresh = traced_merges(msseg.segment_image(image, regions=2), image)
    np.testing.assert_allclose(merged.features[-1], fresh.features[-1], atol=2e-3)


def test_a_sea_of_islands_takes_few_costs():
    image = np.zeros((150, 150, 1), np.uint8)
    image[1::4, 1::4] = 200
    history, trace = traced_merges(msseg.segment_image(image, min_size=1), image)
    assert len(history.costs) == 38**2
    assert len(trace.steps) < 10 * 38**2


def test_the_blur_is_gaussian():
    planes = np.random.default_rng(0).random((2, 30, 40), np.float32)
    options = {"sigma": (0, 3, 3), "mode": "constant", "radius": (0, 8, 8)}
    expected = ndimage.gaussian_filter(planes, **options) / ndimage.gaussian_filter(
        np.ones_like(planes), **options
    )
    np.testing.assert_allclose(MaskedBlur(np.ones((30, 40), bool))(planes, 3), expected, atol=1e-5)
