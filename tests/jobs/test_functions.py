"""The Python functions on files."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile
from geotiffs import contents, save
from PIL import Image
from scenes import GREY, HOLE, RGB, TRUTH, photograph

import msseg
from msseg.stages import modes
from msseg.stages.tile_size import whole_image_bytes
from msseg.tiling import resources


@pytest.mark.parametrize("tile", [None, 50])
def test_a_function_does_what_its_command_does(tile, cli):
    save("scene.tif", photograph(step=4))
    line = "--hr 8 --bands 3,1" + f" --tile {tile}" * bool(tile) + " --json"
    outputs = "-o a/p{regions}.tif --table a/t{regions}.csv --boundaries a/b.png"
    records = cli(f"segment scene.tif {outputs} --regions 3,9 {line}").records
    records += cli(f"filter scene.tif -o a/f.tif {line}").records
    options = {"hr": 8, "bands": [3, 1], "tile": tile}
    named = {"table": Path("b/t{regions}.csv"), "boundaries": "b/b.png", "regions": [3, 9]}
    reports = [
        msseg.segment_file("scene.tif", "b/p{regions}.tif", **named, **options),
        msseg.filter_file(Path("scene.tif"), Path("b/f.tif"), **options),
    ]
    assert contents("a") == contents("b")
    assert (reports[0].regions, reports[1].regions) == ([3, 9], None)
    for record, report in zip(records, reports, strict=True):
        varying = {"seconds": 0, "outputs": []}
        assert json.loads(json.dumps(vars(report))) | varying == record | varying


def test_existing_outputs_are_refused_skipped_or_replaced(cli):
    Path("out.png").write_text("old")
    with pytest.raises(msseg.MssegError, match="exists"):
        msseg.filter_file("in.png", "out.png")
    assert msseg.filter_file("in.png", "out.png", skip_existing=True).skipped
    assert Path("out.png").read_text() == "old"
    assert msseg.filter_file("in.png", "out.png", overwrite=True).outputs == ["out.png"]
    np.testing.assert_array_equal(msseg.read_image("out.png").pixels, RGB)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("missing.png", {"labels": "l.png"}, "no such file"),
        (".", {"labels": "l.png"}, "folder"),
        ("in.png", {}, "name an output"),
        ("in.png", {"output": "in.png", "overwrite": True}, "never overwritten"),
        ("in.png", {"labels": "l.png", "memory": "lots"}, "2GB"),
        ("in.png", {"labels": "l.png", "bands": [0]}, "band"),
        ("in.png", {"labels": "l.png", "bands": []}, "band"),
        ("in.png", {"labels": "l.png", "mask": HOLE}, "path"),
        ("in.png", {"labels": "l.png", "tile": 0}, "tile"),
        ("in.png", {"labels": "l.png", "merge": 0.3, "regions": 2}, "not both"),
    ],
)
def test_mistakes_are_raised(name, options, words, cli):
    with pytest.raises(msseg.MssegError, match=words):
        msseg.segment_file(name, **options)
    assert list(Path().iterdir()) == [Path("in.png")]


@pytest.mark.parametrize(
    ("function", "arguments", "keyword"),
    [
        (msseg.filter_file, ["in.png", "out.png"], "min_size"),
        (msseg.measure_file, ["in.png", "in.png", "t.csv"], "show"),
        (msseg.filter_image, [RGB], "min_size"),
        (msseg.find_modes, [RGB], "grouping"),
        (msseg.segment_image, [RGB], "radius"),
        (msseg.merge_tree, [RGB], "scale"),
    ],
)
def test_a_keyword_that_does_nothing_is_named(function, arguments, keyword, cli):
    with pytest.raises(TypeError, match=keyword):
        function(*arguments, **{keyword: 1})


@pytest.mark.parametrize("keyword", ["overwrite", "skip_existing", "as_bands"])
def test_a_word_is_no_flag(keyword, cli):
    with pytest.raises(msseg.MssegError, match=f"{keyword} must be True or False"):
        msseg.segment_file("in.png", table="t.csv", **{keyword: "no"})


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr"])
def test_a_pillow_image_is_taken_by_its_colours(mode):
    picture = Image.fromarray(RGB).convert(mode)
    expected = msseg.filter_image(np.asarray(picture.convert("RGB")))
    np.testing.assert_array_equal(msseg.filter_image(picture), expected)


def test_many_bands_need_axes():
    with pytest.raises(msseg.MssegError, match="give axes"):
        msseg.segment_image(np.zeros((300, 20, 17)))
    assert msseg.segment_image(np.zeros((300, 20, 16))).shape == (300, 20)


def test_masked_labels_are_no_regions():
    labels = np.ma.array([[1, 2]], mask=[[0, 1]])
    assert msseg.region_table(labels, [[1, 2]])["label"].tolist() == [1]
    assert msseg.classify_regions(labels, [[1, 2]]).tolist() == [[1, 0]]


def test_an_image_is_read_as_the_commands_see_it(cli):
    save("scene.tif", np.where(HOLE[..., None], 9999, RGB * np.uint16(9)), nodata=9999)
    image = msseg.read_image("scene.tif")
    assert (image.axes, image.spacing, image.unit, image.space) == ("yxc", (30, 30), "m", "bands")
    cli("segment scene.tif --labels l.npy")
    labels = msseg.segment_image(image.pixels, mask=image.mask, space=image.space)
    np.testing.assert_array_equal(labels, np.load("l.npy"))

    tifffile.imwrite("cells.tif", GREY, imagej=True, resolution=(4, 2), metadata={"unit": "um"})
    Image.fromarray(~HOLE).save("mask.png")
    image = msseg.read_image("cells.tif", mask="mask.png")
    assert (image.axes, image.spacing, image.unit) == ("yx", (0.5, 0.25), "um")
    np.testing.assert_array_equal(image.pixels, GREY, strict=True)
    np.testing.assert_array_equal(image.mask, ~HOLE)
    assert msseg.read_image("in.png").spacing is None


def test_an_output_that_appears_during_a_run_is_left_alone(cli, monkeypatch):
    def segment_while_another_writes(*arguments):
        Path("table.csv").write_text("theirs")
        return segment_frame(*arguments)

    segment_frame = modes.segment_frame
    monkeypatch.setattr(modes, "segment_frame", segment_while_another_writes)
    with pytest.raises(msseg.MssegError, match="appeared"):
        msseg.segment_file("in.png", labels="labels.png", table="table.csv")
    assert (Path("table.csv").read_text(), Path("labels.png").exists()) == ("theirs", False)


@pytest.mark.parametrize(("room", "together"), [(1.5, False), (2.5, True)])
def test_jobs_wait_for_the_memory_budget(room, together, cli, monkeypatch):
    def segment_when_both_are_here(*arguments):
        try:
            meeting.wait(timeout=20 if together else 0.3)
            met.append(True)
        except threading.BrokenBarrierError:
            met.append(False)
        return segment_frame(*arguments)

    meeting, met, segment_frame = threading.Barrier(2), [], modes.segment_frame
    monkeypatch.setattr(modes, "segment_frame", segment_when_both_are_here)
    monkeypatch.setattr(resources, "PROCESS_BYTES", 0)
    Image.fromarray(RGB).save("other.png")
    memory = int(room * whole_image_bytes(RGB.shape, 1, "ms", "exact") / 1000)
    cli(f"segment in.png other.png --labels {{stem}}.npy --threads 2 --memory {memory}KB")
    assert met == [together] * 2
    np.testing.assert_array_equal(np.load("other.npy"), TRUTH)
