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
