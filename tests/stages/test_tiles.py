import contextlib
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import distributed
import numpy as np
import pytest
import tifffile
from geotiffs import assert_tiles_change_nothing, contents, save, spiral_and_ring
from scenes import RGB, photograph, texture

from msseg.files.read import gdal, tiff
from msseg.settings import GROUPINGS
from msseg.stages import blocks as tasks
from msseg.tiling import cluster as crews
from msseg.tiling import resources as budget


@pytest.mark.parametrize("seed", range(8))
def test_tiled_equals_whole(seed, cli, monkeypatch):
    monkeypatch.setattr(tasks, "USUAL_DRIFT", 0)  # so that margins must grow
    random = np.random.default_rng(seed)
    pixels = np.uint16(texture(seed, random.integers(50, 90, 2), [1, 3, 4][seed % 3], 3) * 40)
    gaps = texture(seed + 99, pixels.shape[:2], 1, 0)[..., 0] > 64
    pixels[gaps], pixels[:25, :25] = 0, 0
    layout = [
        {},
        {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "lzw"},
        {"bigtiff": "yes", "interleave": "band"},
    ][seed % 3]
    save("scene.tif", pixels, **({"nodata": 0} if seed % 2 else {"mask": ~gaps}), **layout)
    search = f"--hs {random.uniform(2, 9)} --hr {random.choice(['4', '9', 'auto'])}"
    tiling = f"--tile {random.integers(9, 30)} --threads {random.integers(1, 4)}"
    cli(f"filter scene.tif -o whole/f.tif {search}")
    cli(f"filter scene.tif -o tiled/f.tif {search} {tiling}")
    grouping = f"--min-size {random.choice([1, 3, 12, 40, 300])} --grouping {GROUPINGS[seed // 4]}"
    assert_tiles_change_nothing(cli, f"{search} {grouping}", tiling)


@pytest.mark.parametrize(
    ("hs", "kernel"), [(3, "biweight"), (8, "epanechnikov"), (26, "epanechnikov"), (3, "gaussian")]
)
def test_the_pooled_search_is_the_same_in_tiles(hs, kernel, cli, monkeypatch):
    monkeypatch.setattr(tasks, "USUAL_DRIFT", 0)
    pixels = photograph(step=1)[:333, :451]
    save("scene.tif", pixels, mask=texture(hs, pixels.shape[:2], 1, 0)[..., 0] < 70)
    search = f"--search pooled --hs {hs} --kernel {kernel}"
    cli(f"filter scene.tif -o whole/f.tif {search}")
    cli(f"filter scene.tif -o tiled/f.tif {search} --tile 101")
    assert_tiles_change_nothing(cli, f"{search} --grouping {GROUPINGS[hs % 3 == 0]}", "--tile 77")


def test_a_spiral_and_a_ring(cli):
    save("scene.tif", spiral_and_ring())
    assert_tiles_change_nothing(cli, "--min-size 2", "--tile 16")


def test_merging_in_tiles_of_a_plain_image(cli):
    np.save("photo.npy", photograph(step=1)[:300, :200])
    assert_tiles_change_nothing(cli, "--regions 9", "--tile 128", "photo.npy")


def test_memory_decides_on_tiles(cli, refused, monkeypatch):
    monkeypatch.setattr(budget, "PROCESS_BYTES", 0)
    save("scene.tif", np.kron(RGB, np.ones((12, 12, 1), np.uint8)))
    (facts,) = cli("segment scene.tif --labels l.tif --memory 20MB --hs 2 --json").records
    assert (facts["regions"], facts["tiles"] > 1) == (5, True)
    refused("segment scene.tif --labels x.tif --memory 20MB --solver fdms", "--solver ms")
    refused("segment scene.tif --labels x.png --memory 20MB", ".tif")
    refused("segment scene.tif --labels x.tif --memory 20MB --hs 90", "--hs")
    line = "segment scene.tif --labels m.tif --memory 20MB --hs 2 --min-size 120000 --json"
    assert [(r["regions"], r["tiles"]) for r in cli(line).records] == [(4, facts["tiles"])]


@pytest.mark.parametrize("has_mask", [False, True])
def test_a_vast_strip_is_decoded_only_once(has_mask, cli, monkeypatch):
    def counting(*arguments):
        source = windows_of(*arguments)
        return replace(source, window=lambda *box: asked.append(box) or source.window(*box))

    asked, windows_of = [], gdal.windows_of
    monkeypatch.setattr(tiff, "LARGEST_PART", 1000)
    monkeypatch.setattr(gdal, "windows_of", counting)
    pixels = photograph(step=4) * np.uint16(9)
    save(
        "scene.tif",
        pixels,
        pixels[..., 0] > 300 if has_mask else None,
        compress="lzw",
        blockysize=100,
    )
    assert_tiles_change_nothing(cli, "", "--tile 30")
    assert len(asked) == 1


def test_a_sweep_reads_only_its_crop_of_a_large_scene(cli, monkeypatch):
    save("scene.tif", np.uint16(RGB) * 9)
    line = "sweep scene.tif --crop 20,10,40,30 --hs 4 --hr 3,auto --solver fdms -o"
    cli(f"{line} whole.png")
    monkeypatch.setattr(budget.Budget, "fits", lambda *_: False)
    cli(f"{line} windows.png")
    assert Path("windows.png").read_bytes() == Path("whole.png").read_bytes()


def test_a_missing_extra_is_named(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    refused("segment in.png --polygons x.gpkg", 'pip install ".[geo]"')


def test_damage_midway_leaves_nothing(refused):
    tifffile.imwrite(
        "scene.tif", np.uint8(texture(0, (300, 64), 1)[..., 0]), compression="zlib", rowsperstrip=8
    )
    Path("scene.tif").write_bytes(Path("scene.tif").read_bytes()[:-300] + bytes(300))
    refused("segment scene.tif --tile 32 --hs 2 --labels x.tif", "damaged")


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_cluster_gives_the_same_even_if_a_worker_dies(cli, tmp_path):
    save("scene.tif", photograph(step=1))
    options = {
        "n_workers": 0,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 50,
    }
    with distributed.LocalCluster(**options) as cluster, contextlib.ExitStack() as stack:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        workers = [
            stack.enter_context(subprocess.Popen(command, cwd="/", stderr=subprocess.DEVNULL))
            for _ in range(2)
        ]
        for worker in workers:
            stack.callback(worker.kill)
        cluster.wait_for_workers(2, timeout=60)

        def kill_midway():
            while (
                len(list(tmp_path.glob("tiled/.msseg-*/tile-*"))) < 8 and workers[0].poll() is None
            ):
                time.sleep(0.005)
            workers[0].kill()

        threading.Thread(target=kill_midway, daemon=True).start()
        assert_tiles_change_nothing(cli, "", f"--tile 64 --scheduler {cluster.scheduler_address}")
        assert workers[0].poll() is not None
        line = "segment scene.tif --regions 9 --polygons {0}/p.gpkg --boundaries {0}/b.tif"
        cli(line.format("here"))
        cli(line.format("there") + f" --tile 200 --scheduler {cluster.scheduler_address}")
        series = np.uint8([texture(seed, (14, 20, 25), 1)[..., 0] for seed in range(2)])
        tifffile.imwrite("series.tif", series, imagej=True, metadata={"axes": "TZYX"})
        for number, tiling in enumerate(["", "--tile 13"]):
            line = f"segment series.tif --hs 2 --labels {{0}}/{number}.tif -o {{0}}/{number}.nii"
            cli(line.format("here"))
            cli(line.format("there") + f" {tiling} --scheduler {cluster.scheduler_address}")
        assert contents("here") == contents("there")


def test_a_missing_scheduler_is_named(refused, monkeypatch):
    monkeypatch.setattr(crews, "PATIENCE", 0.2)
    save("scene.tif", RGB)
    refused("filter scene.tif -o x.tif --scheduler inproc://nowhere/0/0", "cannot reach")
    refused("filter in.png -o x.tif --scheduler inproc://nowhere/0/0", "TIFF")


@pytest.mark.parametrize(
    "profile",
    [
        {"compress": "jpeg", "photometric": "ycbcr"},
        {"compress": "jpeg", "interleave": "band"},
        {"compress": "webp"},
    ],
)
def test_lossy_codecs_decode_alike_in_tiles(profile, cli):
    save("scene.tif", photograph(step=4), tiled=True, **profile)
    assert_tiles_change_nothing(cli, "", "--tile 64")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("segment a.tif --superpixels 20000 --labels x.tif", "20,000 superpixels need"),
        ("measure l.tif a.tif --neighbours x.csv", "250,000 regions need"),
        ("measure l.tif a.tif -o x.csv", "250,000 regions need"),
        ("measure mixed.tif mixed.tif --neighbours x.csv", "the borders between the regions need"),
    ],
)
def test_what_would_pass_the_memory_is_refused(line, words, refused):
    tifffile.imwrite("a.tif", np.zeros((500, 500), np.uint8))
    tifffile.imwrite("l.tif", np.arange(1, 250_001, dtype=np.int32).reshape(500, 500))
    tifffile.imwrite("mixed.tif", np.random.default_rng(0).integers(1, 9000, (600, 600), np.int32))
    refused(f"{line} --memory 290MB", words)
