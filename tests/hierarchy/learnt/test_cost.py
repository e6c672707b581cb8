import itertools

import numpy as np
import pytest
from scenes import ROOT, photograph
from scipy.special import expit

import msseg
from msseg.hierarchy.learnt import cost, growing
from msseg.hierarchy.learnt.tables import BORDER_CUE, FEATURE, HISTOGRAMS, REGION_FEATURE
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


def test_a_level_is_the_highest_chance_so_far():
    image = photograph()
    labels = msseg.segment_image(image)
    history, _ = traced_merges(labels, image)
    assert (np.diff(history.costs) < -0.1).any()
    highest = list(itertools.accumulate(history.costs, max))
    np.testing.assert_allclose(grow(labels, image).levels, 0.01 + 0.98 * expit(highest), atol=1e-6)


@pytest.mark.parametrize("side", [1, 3, 20, 100])
def test_the_cost_is_the_network_and_the_size_bias(side):
    image = photograph(step=1)[:200, :200]
    labels = np.ones((200, 200), np.int32)
    labels[50 : 50 + side, 50 : 50 + side] = 2
    history, trace = traced_merges(labels, image)

    weights = np.load(cost.WEIGHTS).astype(float)
    hidden = trace.features[0] @ weights[: FEATURE.end] + weights[cost.BIAS_ROW]
    network = hidden.clip(min=0) @ weights[cost.OUTPUT_ROW]
    share = side**2 / labels.size
    bias = -0.12 * (np.log(share + 5e-5) + 3.5) - 4 * np.log1p(2e-4 / share)
    np.testing.assert_allclose(history.costs, [network + bias], atol=1e-3)


def test_features_are_what_their_names_say():
    image = np.zeros((40, 100, 1), np.uint8)
    image[:, 25:] = 255
    _, trace = traced_merges(np.where(image[..., 0], np.int32(2), np.int32(1)), image)
    histogram = list(HISTOGRAMS).index
    expected = {
        FEATURE.border_length: np.log(40 / 4000**0.5),
        FEATURE.lightness_distance: np.log(101),
        FEATURE.chroma_distance: 0,
        FEATURE.centre_distance: np.log(0.51),
        FEATURE.straightness: 1,
        FEATURE.joint_lightness: 1.5,
        FEATURE.border_cues + BORDER_CUE.medium_chroma_slope: np.log(0.01),
        FEATURE.smaller_region + REGION_FEATURE.area: np.log(0.25),
        FEATURE.smaller_region + REGION_FEATURE.shared_rim: 1,
        FEATURE.smaller_region + REGION_FEATURE.lightness: 0,
        FEATURE.larger_region + REGION_FEATURE.area: np.log(0.75),
        FEATURE.larger_region + REGION_FEATURE.lightness: 100 / 130,
        FEATURE.histogram_distances + histogram("lightness"): 2**0.5,
        FEATURE.histogram_distances + histogram("u"): 0,
    }
    found = {position: trace.features[0, position] for position in expected}
    assert found == pytest.approx(expected, abs=0.01)


def test_the_docs_and_the_weights_follow_the_table_of_features():
    page = (ROOT / "docs/merge-tree.md").read_text("utf-8")
    assert f"{FEATURE.end} features" in page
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
