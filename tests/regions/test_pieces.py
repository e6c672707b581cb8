import numpy as np
import oracle
import pytest
from scenes import assert_well_formed, noise, photograph, texture
from scipy import ndimage

import msseg
from msseg.features.conversion import FAR
from msseg.image.axes import Layout
from msseg.regions.pieces import SPECK_MARGIN, find_pieces, join_blocks
from msseg.settings import GROUPINGS, SOLVERS, Settings
from msseg.solvers.plan import Plan
from msseg.solvers.search import PixelModes
from msseg.tiling import boxes
from msseg.tiling.boxes import Blocks, grown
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


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("min_size", [1, 4, 20, 70])
def test_matches_the_oracle(grouping, min_size):
    image, valid = texture(3, (22, 27), 3, 4), np.random.default_rng(0).random((22, 27)) > 0.2
    options = {"mask": valid, "hs": 3, "hr": 7, "space": "raw"}
    modes = msseg.find_modes(image, **options)
    expected = oracle.group(modes.colour, modes.position, valid, 3, 7, grouping, min_size)
    np.testing.assert_array_equal(
        msseg.segment_image(image, grouping=grouping, min_size=min_size, **options), expected
    )


@pytest.mark.parametrize(("min_size", "regions"), [(9, 2), (10, 1)])
def test_a_patch_survives_its_own_size(min_size, regions):
    image = np.zeros((20, 20), np.uint8)
    image[5:8, 5:8] = 255
    assert msseg.segment_image(image, min_size=min_size).max() == regions


def test_noise_has_no_small_piece():
    noise = np.random.default_rng(0).integers(0, 256, (90, 70, 3), np.uint8)
    assert_well_formed(msseg.segment_image(noise), min_size=20)


def test_an_island_keeps_its_own_label():
    valid = np.ones((20, 20), bool)
    valid[2], valid[:2, 2:] = False, False
    labels = msseg.segment_image(np.zeros((20, 20), np.uint8), mask=valid)
    assert np.bincount(labels.ravel()).tolist() == [56, 4, 340]


def test_opposite_edges_do_not_meet():
    image = np.zeros((20, 30), np.uint8)
    image[:, 5:-5] = 200
    assert msseg.segment_image(image)[0, [0, 10, -1]].tolist() == [1, 2, 3]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (9, 7, 3)])
@pytest.mark.parametrize("hs", [1e-6, 8, 1000])
def test_a_constant_image_is_one_region(solver, shape, hs):
    image = np.full(shape, 77, np.uint8)
    assert (msseg.segment_image(image, hs=hs, solver=solver) == 1).all()
    np.testing.assert_array_equal(
        msseg.filter_image(image, hs=hs, solver=solver), image, strict=True
    )


def test_a_thin_line_survives_filtering():
    image = np.full((30, 30, 3), 220, np.uint8)
    image[:, 14] = image[np.arange(30), np.arange(30)] = (20, 0, 90)
    np.testing.assert_array_equal(msseg.filter_image(image), image)


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_region_leaks_through_a_soft_edge(solver):
    disc = np.hypot(*(np.indices((240, 240)) - 120)) < 70
    blend = ndimage.gaussian_filter(disc.astype(float), 20)[..., None]
    image = np.uint8(blend * [200, 40, 30] + (1 - blend) * [40, 130, 50] + noise((240, 240, 3)))
    labels = msseg.segment_image(image, solver=solver)
    colours = msseg.find_modes(image, solver=solver).colour
    means = np.array([colours[labels == n].mean(0) for n in range(1, labels.max() + 1)])
    assert (np.linalg.norm(means[labels - 1] - colours, axis=2) > 3 * 6).mean() < 0.005


@pytest.mark.parametrize("seed", range(4))
def test_a_clear_sky_is_a_few_bands_from_side_to_side(seed):
    height = np.linspace(0, 1, 500)[:, None, None]
    sky = height * [170, 195, 230] + (1 - height) * [70, 120, 200] + 3 * noise((500, 300, 3), seed)
    labels = msseg.segment_image(np.uint8(sky))
    assert 3 <= labels.max() <= 9
    assert len(np.unique(labels[:, 0])) == len(np.unique(labels[:, -1])) == labels.max()


def test_smooth_terrain_is_divided_along_its_contours():
    heights = 900 + 4000 * ndimage.gaussian_filter(noise((400, 400)), 60)
    labels = msseg.segment_image(heights)
    assert np.bincount(labels.ravel()).max() < 0.3 * labels.size
    assert 10 < labels.max() < 100
    assert msseg.region_table(labels, heights)["std_1"].max() < 0.05 * np.ptp(heights)


@pytest.mark.parametrize("bands", [1, 4, 13])
def test_a_flat_field_on_the_face_of_a_cube_is_one_region(bands):
    field = 3 + 0.5 * noise((80, 80, bands))
    assert msseg.segment_image(field, space="raw", hr=6).max() == 1


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("min_size", [21, 500, 10**15])
def test_a_large_minimum_size_holds(min_size, grouping):
    labels = msseg.segment_image(photograph(step=4), min_size=min_size, grouping=grouping)
    assert_well_formed(labels, min_size=min_size)
