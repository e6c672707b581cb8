import contextlib
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import distributed
import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.features
import rasterio.shutil
import shapely
import tifffile
from scenes import HOLE, RGB, TRUTH, photograph, texture

from msseg.cli import budget
from msseg.files import polygons
from msseg.settings import GROUPINGS
from msseg.tiles import crews, tasks

TRANSFORM = rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)
OUTPUTS = "--labels {0}/l.tif -o {0}/p.tif --overlay {0}/o.tif --table {0}/t.csv"


def save(name, pixels, mask=None, **profile):
    bands = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    profile = {"crs": "EPSG:32633", "transform": TRANSFORM, "driver": "GTiff"} | profile
    with rasterio.open(
        name,
        "w",
        height=bands.shape[1],
        width=bands.shape[2],
        count=len(bands),
        dtype=bands.dtype,
        **profile,
    ) as file:
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def assert_tiles_change_nothing(cli, options, tiling, name="scene.tif"):
    for folder, more in ("whole", ""), ("tiled", tiling):
        cli(f"segment {name} {OUTPUTS.format(folder)} {options} {more}")
    assert contents("tiled") == contents("whole")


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
    grouping = f"--min-size {random.choice([1, 3, 12, 40])} --grouping {GROUPINGS[seed // 4]}"
    assert_tiles_change_nothing(cli, f"{search} {grouping}", tiling)


def spiral_and_ring():
    y, x = np.mgrid[-45:45, -45:45]
    spiral = (np.hypot(x, y) - 10 * np.arctan2(y, x) / (2 * np.pi)) % 10 < 5
    return np.uint8(np.hstack([spiral * 200, np.digitize(np.hypot(x, y), [20, 35]) % 2 * 120]))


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
    refused("segment scene.tif --labels x.tif --memory 20MB --min-size 900", "--min-size")


@pytest.mark.parametrize("tiling", ["", "--tile 40"])
def test_gdal_reads_back_the_georeferencing(cli, tiling):
    save("scene.tif", np.where(HOLE, -9999, TRUTH * 100).astype(np.int16), nodata=-9999)
    cli(f"segment scene.tif {OUTPUTS.format('out')} --boundaries out/b.tif {tiling}")
    cli(f"filter scene.tif -o out/f.tif {tiling}")
    for name, nodata in {"l": 0, "p": -9999, "f": -9999, "o": None, "b": None}.items():
        with rasterio.open(f"out/{name}.tif") as file:
            assert (file.crs.to_epsg(), file.transform, file.nodata) == (32633, TRANSFORM, nodata)
            assert file.compression
            assert file.block_shapes[0] == (256, 256)
            assert name == "b" or np.array_equal(file.dataset_mask() == 0, HOLE)


@pytest.mark.parametrize("name", ["out.gpkg", "out.geojson"])
@pytest.mark.parametrize("strip_pixels", [10**6, 2000])
def test_polygons_cover_their_regions(name, strip_pixels, cli, monkeypatch):
    monkeypatch.setattr(polygons, "STRIP_PIXELS", strip_pixels)
    noise = np.random.default_rng(0).choice(np.uint8([7, 60, 250]), (90, 60), p=[0.1, 0.6, 0.3])
    save("scene.tif", np.hstack([spiral_and_ring(), noise]), nodata=7)
    cli(f"segment scene.tif --min-size 1 --polygons {name} --labels l.npy --table t.csv")
    meta, _, wkb, columns = pyogrio.raw.read(name)
    shapes, table = shapely.from_wkb(wkb), dict(zip(meta["fields"], columns, strict=True))
    assert meta["crs"] == "EPSG:32633"
    assert ",".join(table) == Path("t.csv").read_text().splitlines()[0]
    assert shapely.is_valid(shapes).all()
    assert (shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON).all()
    np.testing.assert_array_equal(shapely.area(shapes), table["area"] * 900)
    np.testing.assert_array_equal(shapely.length(shapes), table["perimeter"] * 30)
    burnt = rasterio.features.rasterize(
        zip(shapes, table["label"], strict=True), (90, 240), transform=TRANSFORM
    )
    np.testing.assert_array_equal(burnt, np.load("l.npy"))


def test_polygons_of_plain_and_empty_images(cli):
    features = json.loads(cli("segment in.png --polygons -").out)["features"]
    assert shapely.bounds(shapely.geometry.shape(features[-1]["geometry"])).tolist() == [
        0,
        48,
        64,
        64,
    ]
    np.save("empty.npy", np.full((5, 5), np.nan))
    cli("segment empty.npy --polygons none.gpkg")
    assert pyogrio.read_info("none.gpkg")["features"] == 0


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("s.vrt", {"driver": "VRT"}),
        ("s.jp2", {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100}),
    ],
)
def test_formats_that_need_gdal(name, options, cli):
    save("scene.tif", RGB)
    rasterio.shutil.copy("scene.tif", name, **options)
    assert_tiles_change_nothing(cli, "", "--tile 32", name)
    with rasterio.open("whole/l.tif") as file:
        assert (file.crs.to_epsg(), file.transform) == (32633, TRANSFORM)
        np.testing.assert_array_equal(file.read(1), TRUTH)


def test_a_vrt_names_local_files_only(refused):
    save("scene.tif", RGB)
    rasterio.shutil.copy("scene.tif", "s.vrt", driver="VRT")
    Path("s.vrt").write_text(Path("s.vrt").read_text().replace("scene.tif", "/vsizip/a.zip/b.tif"))
    refused("filter s.vrt -o x.tif", "not a local file")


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


def test_a_missing_scheduler_is_named(refused, monkeypatch):
    monkeypatch.setattr(crews, "PATIENCE", 0.2)
    save("scene.tif", RGB)
    refused("filter scene.tif -o x.tif --scheduler inproc://nowhere/0/0", "cannot reach")
    refused("filter in.png -o x.tif --scheduler inproc://nowhere/0/0", "TIFF")
