import json
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.features
import rasterio.shutil
import shapely
from geotiffs import OUTPUTS, TRANSFORM, assert_tiles_change_nothing, save, spiral_and_ring
from rasterio.control import GroundControlPoint
from scenes import HOLE, RGB, TRUTH

from msseg.files.vectors import geojson
from msseg.files.vectors import rings as batches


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
@pytest.mark.parametrize("window_vertices", [10**6, 2000])
def test_polygons_cover_their_regions(name, window_vertices, cli, monkeypatch):
    monkeypatch.setattr(batches, "WINDOW_VERTICES", window_vertices)
    monkeypatch.setattr(geojson, "VERTICES_AT_ONCE", window_vertices // 50)
    noise = np.random.default_rng(0).choice(np.uint8([7, 60, 250]), (90, 60), p=[0.1, 0.6, 0.3])
    save("scene.tif", np.hstack([spiral_and_ring(), noise]), nodata=7)
    cli(f"segment scene.tif --min-size 1 --polygons {name} --labels l.npy --table t.csv")
    meta, _, wkb, columns = pyogrio.raw.read(name)
    shapes, table = shapely.from_wkb(wkb), dict(zip(meta["fields"], columns, strict=True))
    assert meta["crs"] == "EPSG:32633"
    assert ",".join(table) == Path("t.csv").read_text().splitlines()[0]
    assert shapely.is_valid(shapes).all()
    assert shapely.coverage_is_valid(shapes)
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


def test_a_part_of_a_vrt_is_an_input(refused):
    save("scene.tif", RGB)
    rasterio.shutil.copy("scene.tif", "s.vrt", driver="VRT")
    refused("filter s.vrt -f -o scene.tif", "never overwritten", 2)


@pytest.mark.parametrize(
    "name", ["out/a!b.gpkg", "wow!/b.gpkg", "a;b/a?b#.geojson", "caf\udce9/b.gpkg"]
)
def test_polygons_go_where_they_are_told(name, cli):
    cli(f"segment in.png --polygons '{name}'")
    assert {path for path in Path().rglob("*") if path.is_file()} == {Path("in.png"), Path(name)}
    assert pyogrio.read_info(Path(name).rename("plain" + Path(name).suffix))["features"] == 5


def test_lerc_keeps_its_gaps(cli):
    save("scene.tif", np.float32(np.where(HOLE, np.nan, TRUTH * 99)), compress="lerc")
    cli("segment scene.tif --labels l.npy")
    np.testing.assert_array_equal(np.load("l.npy") == 0, HOLE)


@pytest.mark.parametrize(("option", "gap"), [("", 4), ("--nodata 2", 2)])
def test_a_palette_added_later_and_its_nodata(option, gap, cli):
    save("scene.tif", np.uint8(TRUTH), nodata=4)
    with rasterio.open("scene.tif", "r+") as file:
        file.write_colormap(1, {n: tuple(RGB[n == TRUTH][0]) for n in range(1, 6)})
    cli(f"filter scene.tif -o out.png {option}")
    result = iio.imread("out.png")
    np.testing.assert_array_equal(result[..., :3][gap != TRUTH], RGB[gap != TRUTH])
    np.testing.assert_array_equal(result[..., 3] == 0, gap == TRUTH)


@pytest.mark.parametrize("name", ["scene.tif", "scene.vrt"])
def test_control_points_and_band_scales_are_kept(name, cli):
    points = [
        GroundControlPoint(r, c, 5e5 + 30 * c, 4e6 - 30 * r) for r, c in ((0, 0), (64, 0), (0, 96))
    ]
    save("scene.tif", RGB, transform=None, gcps=points)
    with rasterio.open("scene.tif", "r+") as file:
        file.scales = 0.5, 2, 4
    rasterio.shutil.copy("scene.tif", "scene.vrt", driver="VRT")
    cli(f"segment {name} --bands 3,1 -o out.tif --polygons out.gpkg")
    with rasterio.open("out.tif") as file:
        assert (file.scales, len(file.gcps[0])) == ((4, 0.5), 3)
    assert pyogrio.read_info("out.gpkg")["total_bounds"] == pytest.approx(
        (5e5, 4e6 - 1920, 5e5 + 2880, 4e6)
    )
