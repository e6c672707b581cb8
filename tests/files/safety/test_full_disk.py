"""Wherever the disk fills, a command gives one line of error and no output."""

import contextlib
import io
import sqlite3
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

from msseg.arrays import save_npy
from msseg.cli import run
from msseg.files import formats
from msseg.files.vectors import rings as batches
from msseg.tiling.stitching import Store

resource = pytest.importorskip("resource")

COMMANDS = [
    "filter grey.png -o out.pgm",
    *(f"filter in.png -o out{suffix}" for suffix in formats.IMAGES if suffix != ".pgm"),
    *(f"segment in.png --labels out{suffix}" for suffix in formats.LABELS),
    *(f"segment in.png --table out{suffix}" for suffix in formats.TABLES),
    "segment in.png --polygons out.geojson",
    "segment in.png --polygons out.gpkg",
    *(f"cluster points.csv --bandwidth 3 -o out{suffix}" for suffix in formats.POINTS),
    "cluster in.png -o out.png",
    "sweep in.png --hs 4 --hr 8 -o out.png",
    *(f"compare points.csv --bandwidth 3 --plot out{suffix}" for suffix in formats.PLOTS),
]


@contextlib.contextmanager
def size_limit(size):
    """Python ignores SIGXFSZ, so a write beyond the limit fails as it would on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The limit would also cut short a module that Python caches meanwhile.
    was_set, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        sys.dont_write_bytecode = was_set


def run_limited(line, size):
    """Messages go to memory, since the limit would cut off pytest's capture files too."""
    with contextlib.redirect_stderr(io.StringIO()) as messages, size_limit(size):
        status = run([*line.split(), "--quiet"])
    return status, messages.getvalue()


def assert_fails_cleanly(line, size):
    before = set(Path().rglob("*"))
    status, message = run_limited(line, size)
    assert status == 1, f"limit {size}"
    assert f"cannot write {line.split()[-1]}" in message
    assert len(message.splitlines()) == 1
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize("line", COMMANDS)
def test_every_writer(line, cli):
    iio.imwrite("grey.png", iio.imread("in.png")[..., 0])
    points = np.random.default_rng(0).normal(size=(60, 3))
    np.savetxt("points.csv", points, delimiter=",", header="x,y,z", comments="")
    cli(line)
    output = Path(line.split()[-1])
    size = max(path.stat().st_size for path in [output, *output.rglob("*")] if path.is_file())
    output.rename("written")
    for limit in 0, size // 2, size - 8:
        assert_fails_cleanly(line, limit)


def test_zarr_itself_writes_nothing_to_the_disk(cli, monkeypatch):
    """Its writes would go on in the background after a failure, and bring back the draft."""
    monkeypatch.delattr("zarr.storage.LocalStore.set")
    monkeypatch.delattr("zarr.storage.LocalStore.set_if_not_exists")
    cli("filter in.png -o out.zarr")
    assert Path("out.zarr/0/0/0/0").is_file()


def test_the_scratch_files_of_a_tiled_run(cli, monkeypatch):
    """The output is smaller than a tile's scratch file, so only those meet the limit."""
    sizes = []
    save = Store.save

    def measured_save(store, *arguments):
        save(store, *arguments)
        sizes.extend(path.stat().st_size for path in store.folder.glob("tile-*.npy"))

    line = "segment in.png --tile 40 --table out.csv"
    with monkeypatch.context() as patch:
        patch.setattr(Store, "save", measured_save)
        cli(f"{line} --threads 1")
    Path("out.csv").unlink()
    for limit in 0, max(sizes) // 2, max(sizes) - 8:
        assert_fails_cleanly(line, limit)


@pytest.mark.parametrize("window_vertices", [10**6, 2000])
def test_a_geopackage_is_whole_or_absent_at_every_page(window_vertices, cli, monkeypatch):
    monkeypatch.setattr(batches, "WINDOW_VERTICES", window_vertices)
    np.save("squares.npy", np.uint8((np.indices((64, 64)) // 5).sum(0) % 2 * 200))
    line = "segment squares.npy --min-size 1 --polygons out.gpkg"
    cli(line)
    with contextlib.closing(sqlite3.connect("out.gpkg")) as database:
        (page,) = database.execute("PRAGMA page_size").fetchone()
    size = Path("out.gpkg").stat().st_size
    Path("out.gpkg").unlink()
    for limit in range(page - 1, size, page):
        assert_fails_cleanly(line, limit)


def test_gdal_adds_no_lines_of_its_own(cli):
    """With two outputs, GDAL runs in a worker thread, and prints past Python's stderr."""
    line = "segment in.png --quiet --threads 2 --labels out.png --polygons out.gpkg"
    cli(line)
    # Without -B, the limit would leave Python's own cached modules cut short.
    command = [sys.executable, "-B", "-m", "msseg", *line.split(), "--overwrite"]
    with size_limit(30_000):
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("limit", [0, 4000, 8127])
def test_save_npy(limit, tmp_path):
    with pytest.raises(OSError, match="too large"), size_limit(limit):
        save_npy(tmp_path / "a.npy", np.zeros(1000))
