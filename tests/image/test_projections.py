"""Masks at the poles and the antimeridian, scenes with RPCs, and the units of maps."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio.warp
import shapely
from geotiffs import save
from rasterio import Affine
from rasterio.rpc import RPC

import msseg
from msseg.files.read import warping
from msseg.files.read.images import open_image
from msseg.files.reading import Reading
from msseg.image import map_units as spacing

SIZE = 100, 120
SCENES = {
    "north pole": ("EPSG:3413", Affine(40_000, 0, -2_400_000, 0, -40_000, 2_000_000)),
    "south pole": ("EPSG:3031", Affine(40_000, 0, -1_500_000, 0, -40_000, 2_020_000)),
    "antimeridian": ("EPSG:32660", Affine(5000, 0, 500_000, 0, -5000, 1_107_000)),
    "past 180": ("EPSG:4326", Affine(0.11, 0, 175, 0, -0.11, 12)),
    "Pacific": ("EPSG:3832", Affine(50_000, 0, 0, 0, -50_000, 3_000_000)),
}


def save_ones(name, crs, transform, size=SIZE):
    save(name, np.ones(size, np.uint8), crs=crs, transform=transform)


def save_shapes(name, shapes, crs):
    pyogrio.raw.write(name, shapely.to_wkb(shapes), [], [], crs=crs, geometry_type="Polygon")


def centres(crs, transform, target="EPSG:4326"):
    """The oracle converts each pixel on its own."""
    x, y = rasterio.transform.xy(transform, *np.indices(SIZE).reshape(2, -1))
    return np.reshape(rasterio.warp.transform(crs, target, x, y), (2, *SIZE))


def valid(mask):
    return msseg.read_image("scene.tif", mask=mask).mask


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize("mask", ["mask.gpkg", "mask.tif"])
def test_a_mask_in_degrees_loses_no_ground(scene, west, mask, cli, monkeypatch):
    monkeypatch.setattr(warping, "CELL", (40, 64))
    save_ones("scene.tif", *SCENES[scene])
    belts = (-90, -75), (7, 9), (75, 90)
    boxes = [shapely.box(west, low, west + 360, high) for low, high in belts]
    save_shapes("mask.gpkg", boxes, "EPSG:4326")

    def chosen(latitudes):
        return np.any([(low <= latitudes) & (latitudes <= high) for low, high in belts], axis=0)

    world = np.uint8(chosen(89.5 - np.indices((180, 360))[0]))
    save("mask.tif", world, crs="EPSG:4326", transform=Affine(1, 0, west, 0, -1, 90))
    latitudes = centres(*SCENES[scene])[1]
    is_clear = chosen(latitudes - 0.13 * (latitudes > -89)) == chosen(latitudes)
    is_clear &= chosen(latitudes + 0.13 * (latitudes < 89)) == chosen(latitudes)
    np.testing.assert_array_equal(valid(mask)[is_clear], chosen(latitudes)[is_clear])


@pytest.mark.parametrize("mask", ["mask.gpkg", "mask.tif"])
@pytest.mark.parametrize(
    ("scene", "place"),
    [
        (SCENES["past 180"][1], SCENES["antimeridian"]),
        (Affine(3, 0, -180, 0, -0.3, 90), SCENES["north pole"]),
    ],
)
def test_a_projected_mask_on_a_scene_in_degrees(scene, place, mask, cli):
    crs, transform = place
    save_ones("scene.tif", "EPSG:4326", scene)
    save_ones("mask.tif", crs, transform)
    area = shapely.box(*rasterio.transform.array_bounds(*SIZE, transform))
    save_shapes("mask.gpkg", [area], crs)
    expected = shapely.contains_xy(area, *centres("EPSG:4326", scene, crs))
    assert (valid(mask) != expected).sum() <= 0.002 * expected.sum()


@pytest.mark.parametrize("mask", ["mask.tif", "mask.gpkg"])
def test_a_mask_in_utm_on_a_map_of_the_world(mask, cli):
    save_ones("scene.tif", "EPSG:4326", Affine(1, 0, -180, 0, -1, 90), (180, 360))
    save_ones("mask.tif", "EPSG:32646", Affine(1e3, 0, 278_000, 0, -1e3, 442_000), (442, 444))
    save_shapes("mask.gpkg", [shapely.box(278_000, 0, 722_000, 442_000)], "EPSG:32646")
    expected = np.zeros((180, 360), bool)
    expected[86:90, 271:275] = True  # 0 to 4 degrees north, and 91 to 95 east
    np.testing.assert_array_equal(valid(mask), expected)


@pytest.mark.parametrize("mask", ["mask.gpkg", "mask.tif"])
def test_a_map_whose_corners_lie_off_the_earth(mask, cli):
    save_ones("scene.tif", "ESRI:54009", Affine(1e5, 0, -18_041_000, 0, -1e5, 9e6), (180, 361))
    save_ones("mask.tif", "EPSG:4326", Affine(1, 0, 0, 0, -1, 55), (15, 20))
    save_shapes("mask.gpkg", [shapely.box(0, 40, 20, 55)], "EPSG:4326")
    area = 6378.137**2 * np.radians(20) * np.diff(np.sin(np.radians([40, 55])))[0]  # in km²
    assert valid(mask).sum() == pytest.approx(area / 100**2, rel=0.05)


def test_rpcs_are_no_grid(refused, cli):
    for name, side in {"pan.tif": 80, "colour.tif": 20}.items():
        one, east, north = np.eye(20)[:3].tolist()
        half = side / 2
        rpcs = RPC(0, 500, 45, 1, one, north, half, half, 10, 1, one, east, half, half)
        save(name, np.ones((side, side), np.uint16), crs=None, transform=None, rpcs=rpcs)
    save_shapes("all.gpkg", [shapely.box(8, 43, 12, 47)], "EPSG:4326")
    for options in "colour.tif --as-bands", "--mask colour.tif", "--mask all.gpkg":
        refused(f"segment pan.tif {options} --labels x.tif", "gdalwarp -rpc")
    cli("segment pan.tif --polygons own.gpkg --labels own.tif")
    for name in "own.gpkg", "own.tif":
        assert cli(f"segment pan.tif --mask {name} --table -").out.count("\n1,6400,") == 1


@pytest.mark.parametrize("undefined", [0, -1])
def test_a_geopackage_whose_crs_is_undefined(undefined, cli):
    save_shapes("a.gpkg", [shapely.box(10, 10, 30, 30)], "EPSG:4326")
    with closing(sqlite3.connect("a.gpkg", isolation_level=None)) as database:
        for table in "gpkg_contents", "gpkg_geometry_columns":
            database.execute(f"UPDATE {table} SET srs_id = ?", [undefined])
    assert msseg.read_image("in.png", mask="a.gpkg").mask.sum() == 400


def test_a_bare_list_of_features(cli):
    feature = {"type": "Feature", "geometry": shapely.geometry.mapping(shapely.box(0, 0, 20, 10))}
    Path("a.geojson").write_text(json.dumps([feature], indent=2))
    assert msseg.read_image("in.png", mask="a.geojson").mask.sum() == 200


def unit_of(crs, **options):
    save("scene.tif", np.ones((4, 4), np.uint8), crs=crs, **options)
    found = open_image("scene.tif", Reading()).layout.spacing
    return found and found.unit


@pytest.mark.parametrize("version", ["1.0", "1.1"])
@pytest.mark.parametrize(
    ("crs", "unit"),
    [
        ("EPSG:25832+7837", "m"),
        ("EPSG:3035", "m"),
        ("+proj=sinu +R=6371007.181", "m"),
        ('LOCAL_CS["site",UNIT["metre",1]]', "m"),
        ("EPSG:2263", "ft"),
        ("+proj=utm +zone=33 +datum=WGS84 +units=ft", "ft"),
        ("EPSG:4326", None),
        ("EPSG:3857", None),
        ("EPSG:3832", None),
        ("ESRI:102100", None),
        ("EPSG:4087", None),
    ],
)
def test_a_map_has_a_unit_if_its_lengths_are_true(crs, unit, version, cli):
    assert unit_of(crs, geotiff_version=version) == unit


def test_utm_needs_no_extra(cli, monkeypatch):
    monkeypatch.setattr(spacing, "find_spec", lambda _: None)
    assert unit_of("EPSG:32633", geotiff_version="1.1") == unit_of("EPSG:25832") == "m"
    assert unit_of("EPSG:3857") is None
