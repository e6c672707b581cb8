import io
import shutil
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from scenes import RGB


@pytest.fixture
def folder(cli):
    Path("photos/deep").mkdir(parents=True)
    for name in "a.png", "b {stem}.PNG", "deep/a.png", ".hidden.png", "notes.txt":
        shutil.copy("in.png", f"photos/{name}")


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.*"))


def test_templates(folder, cli):
    cli("filter photos -o flat/{stem}.{ext}")
    assert names("flat") == ["a.png", "b {stem}.PNG"]
    cli("segment photos -r --labels out/{dir}/{stem}.tif")
    assert names("out") == ["a.tif", "b {stem}.tif", "deep/a.tif"]


def test_clashes_are_refused_before_any_work(folder, refused):
    refused("filter photos -r -o out/{stem}.png", "would both be written", 2)
    refused("filter photos -o one.png", "{stem}", 2)


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_is_never_overwritten(link, folder, refused):
    link(Path("a.png"), Path("in.png").resolve())
    refused("filter photos/a.png in.png -f -o {stem}.png", "never overwritten", 2)
    refused("filter photos/a.png -f --mask in.png -o a.png", "never overwritten", 2)


def test_an_existing_output_needs_leave(cli, refused):
    Path("out.png").write_text("old")
    refused("filter in.png -o out.png", "--overwrite", 2)
    cli("filter in.png -o out.png --overwrite")
    np.testing.assert_array_equal(iio.imread("out.png"), RGB)


def test_a_bad_file_stops_no_other(folder, cli):
    Path("photos/ab\x1b\n.png").write_text("no image")
    outcome = cli("segment photos --table out/{stem}.csv --json", 1)
    assert ["error" in record for record in outcome.records] == [False, True, False]
    assert r"ab\x1b\n.png: not an image" in outcome.err
    assert names("out") == ["a.csv", "b {stem}.csv"]


def test_resuming_writes_only_what_is_missing(folder, cli):
    line = "segment photos --table out/{stem}.csv --labels out/{stem}.png --skip-existing --json"
    cli(line)
    Path("out/a.csv").unlink()
    Path("out/a.png").write_text("mine")
    assert [record["outputs"] for record in cli(line).records] == [["out/a.csv"], []]
    assert Path("out/a.png").read_text() == "mine"


def test_pipes(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("in.png").read_bytes())))
    np.testing.assert_array_equal(iio.imread(cli("filter - -o -").data), RGB)


def test_only_plain_files_are_replaced(refused):
    Path("out.png").mkdir()
    refused("filter in.png -f -o out.png", "not a plain file", 2)


def test_a_folder_run_counts_what_it_passes_over(folder, cli):
    for name in "c.CR2", "d.cr2", "a.pgw", "gone.tif.aux.xml", "gone.tif.ovr", "gone.tfw":
        Path("photos", name).write_text("1\n0\n0\n-1\n0\n0\n")
    for _ in range(2):  # The second run finds its own tables there.
        outcome = cli("segment photos -f --table photos/{stem}.csv")
        assert "passed over 3 files without an image's extension (.cr2, .txt)" in outcome.err


@pytest.mark.parametrize("again", ["--skip-existing", "--overwrite"])
@pytest.mark.parametrize(
    "options",
    [
        "-o photos/{stem}_filtered.png",
        "-r -o photos/{dir}/{stem}_filtered.png",
        "-r -o photos/out/{dir}/{stem}.png",
        "-r -o photos/out/{stem}.png",
    ],
)
def test_a_rerun_does_not_take_its_outputs_for_inputs(options, again, folder, cli):
    Path("photos/deep/a.png").rename("photos/deep/c.png")
    first = cli(f"filter photos {options} --json")
    before = names("photos")
    second = cli(f"filter photos {options} {again} --json")
    assert [facts["input"] for facts in second.records] == [f["input"] for f in first.records]
    assert f"passed over {len(first.records)} files that this command writes" in second.err
    assert names("photos") == before


def test_what_may_be_an_original_is_not_replaced(cli, refused):
    Path("photos").mkdir()
    shutil.copy("in.png", "photos/a.png")
    iio.imwrite("photos/a.jpg", RGB)
    refused("filter photos -f -o photos/{stem}.png", "never overwritten", 2)
    assert "a.jpg: skipped" in cli("filter photos --skip-existing -o photos/{stem}.png").err


def test_a_file_that_is_named_is_always_an_input(folder, refused):
    shutil.copy("in.png", "photos/a_x.png")
    refused("filter photos photos/a_x.png -f -o photos/{stem}_x.png", "never overwritten", 2)
