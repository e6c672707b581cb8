"""Masks of polygons, masks on other grids, and reading only what a mask touches."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.warp
import shapely
import tifffile
from geotiffs import TRANSFORM, assert_tiles_change_nothing, contents, save
from scenes import HOLE, RGB

import msseg
from msseg.files.read import areas, companions, warping

UTM = "EPSG:32633"
IN_PIXELS = shapely.Polygon(
    [(-9.3, 8.1), (70.2, 3.3), (88.6, 58.4), (20.1, 49.7)],
    [[(30.3, 20.2), (50.1, 22.4), (41.73, 37.19)]],
)
INSIDE = shapely.contains_xy(IN_PIXELS, *np.indices(RGB.shape[:2])[::-1] + 0.5)


def area_in(crs, transform=TRANSFORM, own_crs=UTM):
    def place(pixels):
        x, y = rasterio.transform.xy(transform, pixels[:, 1], pixels[:, 0], offset="ul")
        return np.column_stack(rasterio.warp.transform(own_crs, crs, x, y))

    return shapely.transform(shapely.segmentize(IN_PIXELS, 1), place)


def save_shapes(name, shapes, crs, **options):
    kind = shapes[0].geom_type
    pyogrio.raw.write(name, shapely.to_wkb(shapes), [], [], crs=crs, geometry_type=kind, **options)


def valid(name, mask):
    return msseg.read_image(name, mask=mask).mask


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.shp"])
@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3035"])
def test_polygons_in_any_format_and_crs(name, crs, cli, monkeypatch):
    monkeypatch.setattr(areas, "CELL", 20)
    save("scene.tif", RGB)
    save_shapes(name, [area_in(crs)], crs)
    for path in Path().glob("a.*"):
        path.rename(f"odd!;{path.name}")
    np.testing.assert_array_equal(valid("scene.tif", f"odd!;{name}"), INSIDE)


def test_geojson_is_in_degrees_for_a_map_and_in_pixels_for_a_picture(cli):
    save("scene.tif", RGB)
    Path("map.json").write_text(shapely.to_geojson(area_in("EPSG:4326")))
    others = shapely.Point(3, 3), shapely.MultiPolygon([IN_PIXELS])
    Path("picture.json").write_text(shapely.to_geojson(shapely.GeometryCollection(others)))
    np.testing.assert_array_equal(valid("scene.tif", "map.json"), INSIDE)
    np.testing.assert_array_equal(valid("in.png", "picture.json"), INSIDE)


def test_an_area_as_large_as_the_world_and_a_scene_across_the_antimeridian(cli):
    transform = rasterio.Affine(30, 0, 828_000, 0, -30, 1_107_000)
    save("scene.tif", RGB, crs="EPSG:32660", transform=transform)
    save_shapes("all.gpkg", [shapely.box(-180, -90, 180, 90)], "EPSG:4326")
    save_shapes("west.gpkg", [shapely.box(-180, -90, 0, 90)], "EPSG:4326")
    assert valid("scene.tif", "all.gpkg").all()
    assert valid("scene.tif", "west.gpkg")[0, [0, -1]].tolist() == [False, True]


def test_a_geopackage_that_keeps_a_journal(cli, refused):
    save("scene.tif", RGB)
    save_shapes("a.gpkg", [area_in(UTM)], UTM)
    with closing(sqlite3.connect("a.gpkg", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE notes (note TEXT)")
        refused("segment scene.tif --mask a.gpkg --labels x.tif", "close it there")
    np.testing.assert_array_equal(valid("scene.tif", "a.gpkg"), INSIDE)


def test_areas_that_will_not_do(refused):
    save("scene.tif", RGB)
    save_shapes("far.gpkg", [shapely.box(100, 0, 101, 1)], "EPSG:4326")
    save_shapes("points.gpkg", [shapely.Point(15, 36)], "EPSG:4326")
    save_shapes("lone.shp", [area_in(UTM)], UTM)
    Path("lone.shx").unlink()
    for layer in "ab":
        save_shapes("two.gpkg", [area_in(UTM)], UTM, layer=layer)
    Path("cut.gpkg").write_bytes(Path("far.gpkg").read_bytes()[:5000])
    Path("metres.json").write_text(shapely.to_geojson(area_in(UTM)))
    Path("other.json").write_text('{"type": "Topology"}')
    Path("cut.json").write_text('{"type": ')
    link = {"crs": {"type": "link", "properties": {"href": "crs.wkt"}}}
    Path("link.json").write_text(json.dumps(shapely.geometry.mapping(IN_PIXELS) | link))
    for name, words in {
        "far.gpkg": "does not overlap",
        "points.gpkg": "no polygons",
        "lone.shp": ".shx",
        "two.gpkg": "2 layers",
        "cut.gpkg": "damaged",
        "metres.json": "longitudes",
        "other.json": "not valid GeoJSON",
        "cut.json": "damaged",
        "link.json": "no EPSG code",
    }.items():
        refused(f"segment scene.tif --mask {name} --labels x.tif", words)
    refused("segment in.png --mask far.gpkg --labels x.tif", "not georeferenced")


def test_the_parts_of_a_shapefile_are_inputs(refused):
    save("scene.tif", RGB)
    save_shapes("a.shp", [area_in(UTM)], UTM)
    Path("table.csv").symlink_to("a.dbf")
    refused("segment scene.tif --mask a.shp -f --table table.csv", "never overwritten", 2)


@pytest.mark.parametrize("most_read", [10, 10**6])
def test_a_raster_mask_on_another_grid_is_warped(most_read, cli, monkeypatch):
    monkeypatch.setattr(warping, "CELL", (24, 40))
    monkeypatch.setattr(warping, "MOST_READ_AT_ONCE", most_read)
    save("scene.tif", RGB)
    fine = np.uint8(~HOLE).repeat(3, axis=0).repeat(3, axis=1)[:, 15:-60]
    save("fine.tif", fine, transform=rasterio.Affine(10, 0, 500_150, 0, -10, 4e6))
    expected = ~HOLE
    expected[:, :5] = expected[:, -20:] = False
    np.testing.assert_array_equal(valid("scene.tif", "fine.tif"), expected)
    assert_tiles_change_nothing(cli, "--mask fine.tif", "--tile 50")


@pytest.mark.parametrize("tiling", ["", "--tile 40"])
def test_tiles_outside_the_mask_are_never_decoded(tiling, cli, monkeypatch):
    monkeypatch.setattr(companions, "CELL", 16)
    layout = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}
    save("scene.tif", np.float32(RGB), **layout)
    chosen = np.zeros(RGB.shape[:2], np.uint8)
    chosen[20:30, 20:75] = chosen[20:60, 66:75] = 1
    save("mask.tif", chosen)
    line = "segment scene.tif --mask mask.tif --merge 0.3 --labels {0}/l.tif --table {0}/t.csv"
    cli(line.format("all") + " --overlay overlay.png")
    is_touched = chosen.reshape(4, 16, 6, 16).any(axis=(1, 3)).ravel()
    with tifffile.TiffFile("scene.tif") as file:
        offsets = np.compress(~is_touched, file.pages.first.dataoffsets)
    data = np.fromfile("scene.tif", np.uint8)
    data[offsets] = 255
    data.tofile("scene.tif")
    cli(f"{line.format('some')} {tiling}")
    assert contents("some") == contents("all")
    assert "damaged" in cli("segment scene.tif --labels x.tif", status=1).err


def test_pictures_keep_the_pixels_outside_the_mask(cli):
    save("scene.tif", RGB)
    save_shapes("a.gpkg", [area_in(UTM)], UTM)
    cli("segment scene.tif --mask a.gpkg -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy")[~INSIDE], RGB[~INSIDE])
