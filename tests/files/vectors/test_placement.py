"""Polygons land where the georeferencing puts them."""

import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.features
import rasterio.shutil
import shapely
from geotiffs import TRANSFORM, save, spiral_and_ring
from rasterio.control import GroundControlPoint
from scenes import RGB

from msseg.files.vectors import geojson
from msseg.files.vectors import rings as batches

RADIUS = 6_371_000


def read(name):
    return shapely.from_wkb(pyogrio.raw.read(name)[2])


@pytest.mark.parametrize("window_vertices", [10**6, 1000])
def test_geojson_without_an_epsg_code_is_in_degrees(window_vertices, cli, monkeypatch):
    monkeypatch.setattr(batches, "WINDOW_VERTICES", window_vertices)
    monkeypatch.setattr(geojson, "VERTICES_AT_ONCE", window_vertices // 50)
    transform = rasterio.Affine(1000, 0, 30_000, 0, -1000, 5_000_000)
    save("scene.tif", RGB, crs=f"+proj=sinu +lon_0=11 +R={RADIUS}", transform=transform)
    cli("segment scene.tif --polygons out.geojson")
    cli("segment scene.tif --polygons out.gpkg")
    assert "crs" not in json.loads(Path("out.geojson").read_text())

    def to_degrees(metres):  # the inverse of the sinusoidal projection
        latitude = metres[:, 1] / RADIUS
        longitude = metres[:, 0] / (RADIUS * np.cos(latitude))
        return np.degrees(np.column_stack([longitude, latitude])) + np.array([11, 0])

    expected = shapely.transform(shapely.segmentize(read("out.gpkg"), 1000), to_degrees)
    assert shapely.hausdorff_distance(read("out.geojson"), expected).max() < 1e-8
    assert shapely.coverage_is_valid(read("out.geojson"))


def test_geojson_is_cut_at_the_antimeridian(cli):
    transform = rasterio.Affine(1000, 0, -40_500, 0, -1000, 32_000)
    save("scene.tif", RGB, crs=f"+proj=eqc +lon_0=180 +R={RADIUS}", transform=transform)
    cli("segment scene.tif --polygons out.geojson")
    parts = shapely.get_parts(read("out.geojson"))
    west, _, east, _ = shapely.bounds(parts).T
    assert (west.min(), east.max()) == (-180, 180)
    assert shapely.area(parts).sum() == pytest.approx(64 * 96 * np.degrees(1000 / RADIUS) ** 2)


def test_geojson_names_its_epsg_code_and_keeps_the_coordinates(cli):
    save("scene.tif", RGB, transform=rasterio.Affine(0.1, 0.01, 5e5 / 3, 0.02, -0.1, 4e6 / 3))
    cli("segment scene.tif --polygons out.geojson")
    cli("segment scene.tif --polygons out.gpkg")
    assert pyogrio.read_info("out.geojson")["crs"] == "EPSG:32633"
    assert shapely.equals_exact(read("out.geojson"), read("out.gpkg")).all()


def test_geojson_refuses_a_crs_that_is_not_on_earth(refused):
    save("scene.tif", RGB, crs='LOCAL_CS["site",UNIT["metre",1]]')
    refused("segment scene.tif --polygons out.geojson", ".gpkg can")


@pytest.mark.parametrize("name", ["out.gpkg", "out.geojson"])
def test_polygons_land_on_control_points_that_bend(name, cli):
    points = [
        GroundControlPoint(row, col, 5e5 + 300 * col + row**2, 4e6 - 300 * row + col**2 / 2)
        for row in (0, 16, 48, 64)
        for col in (0, 30, 70, 96)
    ]
    save("scene.tif", RGB, transform=None, gcps=points)
    cli(f"segment scene.tif --polygons {name}")
    shapes = read(name)
    assert shapely.is_valid(shapes).all()
    assert shapely.coverage_is_valid(shapes)
    corners = shapely.multipoints(shapely.get_coordinates(shapes))
    for point in points:
        if point.row in (0, 64) or point.col in (0, 96):
            assert shapely.distance(corners, shapely.Point(point.x, point.y)) < 1e-3


def test_two_opposite_control_points_are_enough(cli):
    points = [GroundControlPoint(0, 0, 100, 900), GroundControlPoint(64, 96, 196, 836)]
    save("scene.tif", RGB, transform=None, gcps=points)
    cli("segment scene.tif --polygons out.gpkg")
    assert shapely.total_bounds(read("out.gpkg")).tolist() == [100, 836, 196, 900]


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ([(0, 0, 0, 0), (5, 5, 5, 5), (9, 9, 9, 9)], "not on one line"),
        ([(0, 0, 0, 0), (0, 9, 9, 0), (9, 0, 0, 9), (9, 9, 9, 9), (9, 9, 12, 9)], "contradict"),
    ],
)
def test_control_points_that_place_nothing(points, words, refused):
    save("scene.tif", RGB, transform=None, gcps=[GroundControlPoint(*point) for point in points])
    refused("segment scene.tif --polygons out.gpkg", words)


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
    "name", ["out/a!b.gpkg", "wow!/b.gpkg", "a;b/a?b#.geojson", "caf\udce9/b.gpkg"]
)
def test_polygons_go_where_they_are_told(name, cli):
    cli(f"segment in.png --polygons '{name}'")
    assert {path for path in Path().rglob("*") if path.is_file()} == {Path("in.png"), Path(name)}
    assert pyogrio.read_info(Path(name).rename("plain" + Path(name).suffix))["features"] == 5
