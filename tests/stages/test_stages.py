"""A run can be entered at any stage, and from any kind of array."""

import pickle

import dask.array
import numpy as np
import pytest
import tifffile
import xarray
import zarr
from geotiffs import save
from numpy.testing import assert_array_equal
from PIL import Image
from scenes import RGB, TRUTH, photograph, same_partition, texture

import msseg
from msseg.hierarchy import tree as trees
from msseg.stages import blocks, tile_size

PHOTO = photograph(step=4)
SERIES = np.float32(texture(0, (3, 6, 20, 24), 2))  # tzyxc
CASES = {
    "photograph": (PHOTO, {}),
    "pooled": (PHOTO, {"search": "pooled", "mask": PHOTO[..., 0] > 9}),
    "dynamic": (PHOTO, {"solver": "fdms", "hs": 3}),
    "series": (SERIES, {"axes": "tzyxc", "hs": 2}),
}


def restored(value):
    return pickle.loads(pickle.dumps(value))


def assert_same_tables(first, second):
    assert list(first) == list(second)
    for name, column in first.items():
        assert_array_equal(column, second[name])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("grouping", [{}, {"grouping": "modes"}, {"min_size": 50}])
def test_modes_go_on_without_a_second_search(case, grouping, monkeypatch):
    image, options = CASES[case]
    filtered = msseg.filter_image(image, **options)
    labels = msseg.segment_image(image, **options, **grouping)
    modes = restored(msseg.find_modes(image, **options, progress=lambda _: None))
    monkeypatch.delattr(blocks, "seek")
    assert_array_equal(msseg.filter_image(modes), filtered)
    assert_array_equal(msseg.segment_image(modes, **grouping), labels)
    assert_array_equal(restored(msseg.find_regions(modes, **grouping)).labels, labels)


@pytest.mark.parametrize("case", CASES)
def test_regions_serve_in_place_of_labels_and_image(case):
    image, options = CASES[case]
    regions = restored(msseg.find_regions(image, **options))
    table = msseg.region_table(regions)
    assert_same_tables(table, msseg.region_table(regions.labels, image, axes=options.get("axes")))
    assert len(table["label"]) == regions.count
    assert_array_equal(
        msseg.segment_image(regions, scale=20, threads=1),
        msseg.segment_image(image, scale=20, **options),
    )
    assert msseg.classify_regions(regions, classes=2).max() == 2
    assert len(msseg.neighbour_table(regions)["label"])


def test_a_stage_keeps_its_own_pixels():
    image = PHOTO.copy()
    tree = msseg.merge_tree(image)
    image[:] = 0
    assert_array_equal(tree.cut(scale=20), msseg.segment_image(PHOTO, scale=20))


@pytest.mark.parametrize("start", ["image", "modes", "labels"])
def test_every_cut_of_a_tree_is_that_of_a_whole_run(start):
    tree = {
        "image": lambda: msseg.merge_tree(PHOTO),
        "modes": lambda: msseg.merge_tree(msseg.find_modes(PHOTO)),
        "labels": lambda: msseg.merge_tree(PHOTO, labels=7 * msseg.segment_image(PHOTO)),
    }[start]()
    for cut in {"scale": 30}, {"regions": 9}, {"scale": 8, "shape": 0.6}, {"scale": 70}:
        tree = restored(tree)
        assert_array_equal(tree.cut(**cut), msseg.segment_image(PHOTO, **cut))
    assert_array_equal(tree.cut(0.4), msseg.segment_image(PHOTO, merge=0.4))


def test_a_tree_merges_once_for_all_scales(monkeypatch):
    tree = msseg.merge_tree(PHOTO)
    count = tree.cut(scale=10).max()
    monkeypatch.delattr(trees, "merge_by_scale")
    assert tree.cut(scale=5).max() > count > tree.cut(scale=200).max()


def test_a_tree_over_any_labels():
    labels = np.kron([[-5, 9, -5], [0, 40, 2]], np.ones((32, 32), int))
    tree = msseg.merge_tree(RGB, labels=labels)
    assert (tree.min_regions, tree.max_regions) == (1, 4)
    assert same_partition(tree.cut(0), labels)
    assert_array_equal(tree.cut(regions=1), labels != 0)
    assert_array_equal(msseg.find_regions(RGB, labels=labels).labels, labels)


def test_modes_from_another_tools_filter():
    noisy = np.random.default_rng(0).integers(0, 256, RGB.shape, np.uint8)
    modes = msseg.find_modes(noisy, filtered=RGB)
    assert_array_equal(msseg.segment_image(modes), TRUTH)
    assert_array_equal(modes.position[5, 7], [5, 7])


@pytest.mark.parametrize("keyword", ["hs", "mask", "bands", "labels"])
def test_a_stage_takes_no_settings_of_earlier_ones(keyword):
    with pytest.raises(TypeError, match=keyword):
        msseg.merge_tree(msseg.find_regions(RGB), **{keyword: 1})
    with pytest.raises(TypeError, match=keyword):
        msseg.filter_image(msseg.find_modes(RGB), **{keyword: 1})


def test_an_image_gives_the_result_of_its_file(cli):
    pixels = np.uint16(40 * texture(1, (50, 60), 3))
    pixels[:9] = 0
    save("a.tif", pixels, nodata=0)
    cli("segment a.tif --bands 3,1,2 --labels l.npy --table t.csv --min-size 3000m2")
    image = restored(msseg.read_image("a.tif", bands=[3, 1, 2]))
    labels = msseg.segment_image(image, min_size="3000m2")
    assert_array_equal(labels, np.load("l.npy"))
    written = np.genfromtxt("t.csv", delimiter=",", names=True)
    table = msseg.region_table(labels, image)
    assert tuple(table) == written.dtype.names
    np.testing.assert_allclose(table["mean_3"], written["mean_3"])


def test_an_image_brings_its_axes_and_spacing(cli):
    fields = {"axes": "ZYX", "unit": "um", "spacing": 2}
    tifffile.imwrite("a.tif", SERIES[0, ..., 0], imagej=True, resolution=(2, 2), metadata=fields)
    cli("segment a.tif --hs 2um --labels l.npy")
    image = msseg.read_image("a.tif")
    assert image.spacing == (2, 0.5, 0.5) == msseg.Spacing([2, 0.5, 0.5], "um")
    assert image.spacing != msseg.Spacing([2, 0.5, 0.5], "mm")
    assert_array_equal(msseg.segment_image(image, hs="2um"), np.load("l.npy"))


def test_the_transparency_of_a_pillow_image_is_its_mask():
    alpha = np.uint8(255 * (TRUTH != 4))
    picture = Image.fromarray(np.dstack([RGB, alpha]))
    assert_array_equal(msseg.segment_image(picture), msseg.segment_image(RGB, mask=alpha))
    assert_array_equal(msseg.filter_image(picture)[..., 3], alpha)


@pytest.mark.parametrize("chunks", [None, 30])
def test_an_xarray_comes_back_as_one(chunks):
    coords = {"band": ["r", "g", "b"], "x": 10.0 * np.arange(96), "spatial_ref": 0}
    pixels = np.moveaxis(np.where(TRUTH[..., None] == 4, 0, RGB), 2, 0)
    given = xarray.DataArray(pixels, coords, ["band", "y", "x"], "scene", {"_FillValue": 0})
    given = given.chunk(chunks) if chunks else given
    filtered = msseg.filter_image(given)
    assert filtered.identical(given.copy(data=msseg.filter_image(pixels, axes="cyx", nodata=0)))
    assert msseg.filter_image(given, bands=[3, 1]).band.values.tolist() == ["b", "r"]
    for labels in msseg.segment_image(given), restored(msseg.merge_tree(given)).cut(0):
        assert (labels.dims, set(labels.coords)) == (("y", "x"), {"x", "spatial_ref"})
        assert_array_equal(labels, msseg.segment_image(RGB, mask=TRUTH != 4))
    assert msseg.region_table(labels, given)["area"].sum() == (TRUTH != 4).sum()


def test_dims_that_are_no_axes_are_refused():
    with pytest.raises(msseg.MssegError, match="give axes"):
        msseg.segment_image(xarray.DataArray(RGB, dims=["y", "x", "ensemble"]))


@pytest.mark.parametrize(
    ("shape", "channel_axis", "axes"),
    [
        ((2, 9, 30), 0, "cyx"),
        ((9, 8, 30), -1, "yxc"),
        ((9, 8, 3), None, "zyx"),
        ((5, 2, 9, 8), 1, "zcyx"),
    ],
)
def test_channel_axis_is_that_of_scikit_image(shape, channel_axis, axes):
    image = texture(0, shape, 1)[..., 0]
    expected = msseg.filter_image(image, axes=axes, hs=2)
    assert_array_equal(msseg.filter_image(image, channel_axis=channel_axis, hs=2), expected)


class Watched:
    """An array in chunks, which notes its largest window."""

    def __init__(self, array):
        self.array, self.shape, self.chunks, self.largest = array, array.shape, array.chunks, 0

    def __getitem__(self, index):
        window = np.asarray(self.array[index])
        self.largest = max(self.largest, window.size)
        return window


@pytest.mark.parametrize("library", [dask.array.from_array, zarr.array])
def test_arrays_in_chunks_are_read_by_windows(library, monkeypatch):
    monkeypatch.setattr(tile_size, "TILES", [(200, 200)])
    image = np.tile(PHOTO, (6, 3, 1))
    lazy = Watched(library(image, chunks=(128, 128, 3)))
    assert_array_equal(msseg.filter_image(lazy, hs=2), msseg.filter_image(image, hs=2))
    labels = msseg.segment_image(lazy, hs=2, scale=20)
    assert_array_equal(labels, msseg.segment_image(image, hs=2, scale=20))
    assert_same_tables(msseg.region_table(labels, lazy), msseg.region_table(labels, image))
    assert lazy.largest < image.size / 2


FUNCTIONS = {
    "filter_image": msseg.filter_image,
    "find_modes": lambda image, **options: msseg.find_modes(image, **options).colour,
    "segment_image": msseg.segment_image,
    "find_regions": lambda image, **options: msseg.find_regions(image, **options).labels,
    "merge_tree": lambda image, **options: msseg.merge_tree(image, **options).cut(regions=2),
    "find_objects": msseg.find_objects,
    "classify_regions": lambda image, **options: msseg.classify_regions(TRUTH, image, **options),
    "region_table": lambda image, **options: msseg.region_table(TRUTH, image, **options)["area"],
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_the_functions_share_their_keywords(function):
    shares = []
    holed = np.where(TRUTH[..., None] == 4, -9999, np.int16(RGB))
    common = {"spacing": "2um", "threads": 2}
    by_nodata = function(holed, nodata=-9999, bands=[3, 1], progress=shares.append, **common)
    assert_array_equal(by_nodata, function(holed[..., [2, 0]], mask=TRUTH != 4, **common))
    assert (shares[0], shares[-1], sorted(shares)) == (0, 1, shares)


@pytest.mark.parametrize("search", ["exact", "pooled"])
def test_an_exception_in_progress_ends_the_work(search):
    shares = []

    def cancel(share):
        shares.append(share)
        if share > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        msseg.segment_image(np.tile(PHOTO, (8, 4, 1)), search=search, progress=cancel)
    assert 0 < max(shares) < 0.9


def test_a_file_function_reports_its_progress(cli):
    shares = []
    msseg.segment_file("in.png", labels="l.png", tile=32, progress=shares.append)
    assert len(shares) > 3
    assert (shares[0], shares[-1], sorted(shares)) == (0, 1, shares)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"merge": 0.4, "scale": 3}, "give merge or scale, not both"),
        ({"min_size": 0}, "min_size must be"),
        ({"regions": 900}, "lower hr or min_size"),
    ],
)
def test_messages_name_keywords(options, words):
    with pytest.raises(msseg.MssegError, match=words):
        msseg.segment_image(RGB, **options)


def test_other_threads_keep_what_was_measured():
    regions = msseg.find_regions(PHOTO)
    msseg.region_table(regions, threads=1)
    assert "statistics" in vars(regions.frames[0])
    assert regions.place.workers.count == 1


def test_the_labels_of_a_stage_are_the_caller_s_to_change():
    regions = msseg.find_regions(PHOTO)
    msseg.segment_image(regions)[:] = 0
    assert regions.labels.min() == 1


def test_no_stage_leads_backwards():
    modes = msseg.find_modes(PHOTO)
    with pytest.raises(msseg.MssegError, match="pass the image"):
        msseg.find_modes(modes, hr=50)
    with pytest.raises(msseg.MssegError, match="pass the image"):
        msseg.filter_image(msseg.find_regions(modes))


def test_a_filtered_image_may_have_all_the_bands():
    whole = msseg.find_modes(PHOTO, filtered=PHOTO, bands=[2])
    chosen = msseg.find_modes(PHOTO, filtered=PHOTO[..., 1:2], bands=[2])
    assert_array_equal(whole.colour, chosen.colour)
