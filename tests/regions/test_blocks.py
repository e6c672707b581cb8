"""Blocks, the grouping and the sums, in two and three dimensions."""

import numpy as np
import oracle
import pytest
import skimage.measure
from scipy import ndimage

from msseg.features.conversion import FAR
from msseg.image.axes import Layout
from msseg.regions.columns import RegionTable
from msseg.regions.graph import graph_of_labels
from msseg.regions.pieces import SPECK_MARGIN, find_pieces, join_blocks
from msseg.regions.statistics import measure
from msseg.settings import GROUPINGS, Settings
from msseg.solvers.plan import Plan
from msseg.solvers.search import PixelModes
from msseg.tiling import boxes
from msseg.tiling.boxes import Blocks, grown
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.stitching import Store
from msseg.tiling.workers import Workers


def random_modes(seed, size):
    """Colours and offsets, with their values last, and which pixels are valid."""
    random = np.random.default_rng(seed)

    def field(count, spread):
        smooth = ndimage.gaussian_filter(random.normal(size=(*size, count)), (*[2] * len(size), 0))
        return np.float32(spread * smooth / smooth.std() + random.normal(0, 0.4, smooth.shape))

    return field(2, 7), field(len(size), 7), random.random(size) > 0.1


def as_modes(colours, offsets, valid):
    colours = np.where(valid[..., None], colours, np.float32(FAR))
    return PixelModes(*(a.swapaxes(-1, -2).copy() for a in (colours, offsets)), None, 0, 0)


def regions_of(modes, plan, workers):
    store = Store.of_one_block(modes.size)
    box = boxes.whole(modes.size)
    return join_blocks(store, [find_pieces(plan, modes, box, box, store, workers)], plan, Budget())


def plan_for(size, grouping, min_size):
    return Plan.of(Settings(hs=2, grouping=grouping, min_size=min_size), None, Layout(size), hr=6.0)


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("min_size", [1, 6, 25])
def test_a_volume_is_grouped_as_the_oracle_does(grouping, min_size):
    colours, offsets, valid = random_modes(0, (6, 9, 10))
    positions = offsets + np.moveaxis(np.indices(valid.shape), 0, -1)
    expected = oracle.group(colours, positions, valid, 2, 6, grouping, min_size)
    regions = regions_of(
        as_modes(colours, offsets, valid), plan_for(valid.shape, grouping, min_size), Workers(2)
    )
    np.testing.assert_array_equal(regions.window(), expected)
    assert regions.count > 1


@pytest.mark.parametrize("seed", range(12))
def test_blocks_give_the_regions_of_the_whole(seed):
    random = np.random.default_rng(seed)
    size = [(70, 90), (30, 8, 50), (5, 55, 33)][seed % 3]
    colours, offsets, valid = random_modes(seed, size)
    valid[tuple(slice(0, 20) for _ in size)] = False  # some blocks are empty
    plan = plan_for(size, GROUPINGS[seed % 2], random.choice([1, 5, 20, 90]))
    store = Store(Blocks(size, tuple(random.integers(4, 25, len(size)).tolist())))

    def pieces_of(block):
        around = grown(block, size, SPECK_MARGIN, SPECK_MARGIN)
        modes = as_modes(colours[around], offsets[around], valid[around])
        return find_pieces(plan, modes, around, block, store, Workers())

    pieces = [pieces_of(block) if valid[block].any() else None for block in store.blocks]
    whole = regions_of(as_modes(colours, offsets, valid), plan, Workers())
    np.testing.assert_array_equal(
        join_blocks(store, pieces, plan, Budget()).window(), whole.window()
    )


@pytest.mark.parametrize("size", [(37, 41), (1, 300), (300, 1), (11, 13, 17)])
@pytest.mark.parametrize("cell", [(256, 2**21), (4, 32)])
def test_sums_over_cells_match_scikit_image(size, cell, monkeypatch):
    monkeypatch.setattr(boxes, "CELL_ROWS", cell[0])
    monkeypatch.setattr(boxes, "CELL_PIXELS", cell[1])
    values, _, valid = random_modes(1, size)
    labels = np.int32((values[..., 0] // 4 % 9 + 1) * valid)  # neither connected nor complete
    pixels = np.float64(values) + 1e6
    statistics = measure(LabelMap.of(labels, 12), pixels.__getitem__, Workers(2))
    table = RegionTable(statistics).rows(np.arange(13))
    theirs = skimage.measure.regionprops(labels, pixels)
    axes = ["plane", "row", "col"][-len(size) :]
    expected = {
        ("label",): lambda region: region.label,
        ("area",): lambda region: region.area,
        tuple(f"centroid_{axis}" for axis in axes): lambda region: region.centroid,
        tuple(f"{end}_{a}" for end in ("min", "max") for a in axes): lambda region: region.bbox,
        ("mean_1", "mean_2"): lambda region: region.intensity_mean,
        ("std_1", "std_2"): lambda region: region.intensity_std,
        ("min_1", "min_2"): lambda region: region.intensity_min,
        ("max_1", "max_2"): lambda region: region.intensity_max,
        ("sum_1", "sum_2"): lambda region: pixels[labels == region.label].sum(axis=0),
        ("equivalent_diameter",): lambda region: region.equivalent_diameter_area,
        ("axis_major_length",): lambda region: region.axis_major_length,
        ("axis_minor_length",): lambda region: region.axis_minor_length,
    }
    for names, value_of in expected.items():
        ours = np.column_stack([table[name] for name in names])
        np.testing.assert_allclose(ours, [np.ravel(value_of(r)) for r in theirs], 1e-11, 1e-6)
    for label, perimeter in zip(table["label"], table["perimeter"], strict=True):
        inside = np.pad(labels == label, 1)
        assert perimeter == sum(np.diff(inside, axis=a).sum() for a in range(len(size)))


@pytest.mark.parametrize("size", [(23, 40), (7, 9, 20), (1, 1)])
def test_borders_are_counted_across_cells(size, monkeypatch):
    monkeypatch.setattr(boxes, "CELL_ROWS", 4)
    monkeypatch.setattr(boxes, "CELL_PIXELS", 64)
    labels = np.random.default_rng(0).integers(0, 6, size, np.int32)
    found = graph_of_labels(LabelMap.of(labels, 5), Workers(2), Budget())
    expected = np.zeros((6, 6, len(size)), int)
    for axis in range(len(size)):
        lines = np.moveaxis(labels, axis, 0)
        np.add.at(expected, (*np.sort([lines[1:], lines[:-1]], axis=0), axis), 1)
    expected[0] = expected[range(6), range(6)] = 0
    np.testing.assert_array_equal(found.pairs, np.argwhere(expected.any(axis=2)))
    np.testing.assert_array_equal(found.borders["sides"], expected[*found.pairs.T])
