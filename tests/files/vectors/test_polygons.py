"""Polygons equal those of a slow oracle, however the work is divided."""

import json
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio.features
import shapely
import skimage.measure
from geotiffs import save
from scenes import RGB

from msseg.errors import OutputError
from msseg.files.vectors import geopackage, polygons, rings
from msseg.files.vectors import rings as batches
from msseg.regions import outlines
from msseg.tiling.workers import Workers


class Labels:
    """As much of a label map as tracing needs."""

    def __init__(self, labels):
        self.labels = labels
        self.size = labels.shape
        self.largest_window = 0

    def window(self, rows, columns):
        self.largest_window = max(self.largest_window, self.labels[rows, columns].size)
        return self.labels[rows, columns]

    def complete_regions(self):
        boxes = [(0, 0, 0, 0)] + [each.bbox for each in skimage.measure.regionprops(self.labels)]
        return batches.complete_regions(self, np.reshape(boxes, (-1, 2, 2)), Workers())


def as_polygons(traced):
    vertices, *offsets = traced
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, np.float64(vertices), offsets)


def save_noise():
    noise = np.random.default_rng(0).choice(np.uint8([7, 60, 250]), (70, 90), p=[0.1, 0.6, 0.3])
    save("scene.tif", noise, nodata=7)


@pytest.mark.parametrize("seed", range(60))
def test_outlines_equal_gdals(seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(batches, "WINDOW_VERTICES", int(random.choice([4, 30, 200, 10_000])))
    monkeypatch.setattr(batches, "BATCH_VALUES", int(random.choice([1, 50, 10_000])))
    size = random.choice([1, 2, 9, 24, 31], 2, p=[0.1, 0.1, 0.2, 0.3, 0.3])
    values = random.choice(4, size, p=random.dirichlet([2, 8, 2, 1]))
    labels = np.int32(skimage.measure.label(values, connectivity=1))
    shapes = rasterio.features.shapes(labels, labels > 0, connectivity=4)
    expected = {label: shapely.geometry.shape(shape) for shape, label in shapes}

    coverage = []
    for complete in Labels(labels).complete_regions():
        for corners in batches.split_into_batches(complete, table_columns=3, bends=seed % 2):
            traced = outlines.join_corners(corners)
            found = as_polygons(traced)
            oracle = [expected.pop(label) for label in np.unique(corners[:, outlines.LABEL])]
            assert shapely.is_valid(found).all()
            assert shapely.equals(found, oracle).all()
            coverage += list(found)
            np.testing.assert_array_equal(outlines.perimeters(corners), shapely.length(oracle))
            dense = as_polygons(outlines.with_every_vertex(traced))
            assert shapely.equals_exact(dense, shapely.segmentize(found, 1), 1e-9).all()
            # A map may mirror the image, and lie far from its origin.
            placed = traced._replace(vertices=traced.vertices * (0.01, (-0.01) ** (seed % 2)) + 4e6)
            wkb = shapely.to_wkb(shapely.orient_polygons(as_polygons(placed)), byte_order=1)
            assert rings.to_wkb(rings.oriented(placed)) == wkb.tolist()
    assert not expected
    assert not coverage or shapely.coverage_is_valid(coverage)


@pytest.mark.parametrize("size", [(1, 4000), (4000, 1), (20, 200), (200, 20)])
def test_the_work_comes_in_small_pieces(size, monkeypatch):
    monkeypatch.setattr(batches, "WINDOW_VERTICES", 400)
    monkeypatch.setattr(batches, "BATCH_VALUES", 100)
    regions = Labels(np.arange(1, 4001, dtype=np.int32).reshape(size))
    for complete in regions.complete_regions():
        assert len(complete) <= 4 * 400
        split = batches.split_into_batches(complete, table_columns=6, bends=False)
        assert max(map(len, split)) <= 4 * 10
    assert regions.largest_window <= 500


@pytest.mark.parametrize("suffix", ["gpkg", "geojson"])
def test_tiles_and_threads_change_no_byte(suffix, cli, monkeypatch):
    monkeypatch.setattr(batches, "WINDOW_VERTICES", 900)
    monkeypatch.setattr(batches, "BATCH_VALUES", 500)
    save_noise()
    cli(f"segment scene.tif --min-size 1 --polygons a.{suffix} --threads 1")
    cli(f"segment scene.tif --min-size 1 --polygons b.{suffix} --threads 3 --tile 40")
    assert Path(f"a.{suffix}").read_bytes() == Path(f"b.{suffix}").read_bytes()


@pytest.mark.parametrize("name", ["out.gpkg", "out.geojson"])
def test_the_encoding_can_be_sent_to_a_cluster(name, cli, monkeypatch):
    def sent(value):
        return pickle.loads(pickle.dumps(value))

    def stream(workers, job, pieces):
        if getattr(job, "func", None) is not polygons._encode_batch:
            return map(job, pieces)
        return (sent(sent(job)(sent(piece))) for piece in pieces)

    save("scene.tif", RGB)
    cli(f"segment scene.tif --polygons here-{name}")
    monkeypatch.setattr(Workers, "stream", stream)
    cli(f"segment scene.tif --polygons {name}")
    assert Path(name).read_bytes() == Path(f"here-{name}").read_bytes()


def write_square(name):
    layer = geopackage.GeoPackage("EPSG:32633")
    table = {column: np.ones(1) for column in sorted(geopackage.OUR_COLUMNS)}
    empty = {column: values[:0] for column, values in table.items()}
    layer.write(Path(name), empty, 2 * [([shapely.box(0, 0, 1, 1).wkb], table)])


def save_layer(name, layer):
    options = {"geometry_type": "Polygon", "crs": "EPSG:4326", "layer": layer}
    pyogrio.raw.write(name, shapely.to_wkb([shapely.box(0, 0, 5, 5)]), [], [], **options)


@pytest.mark.parametrize("name", ["a.gpkg", "a!b.gpkg"])
@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_only_our_layer_of_a_geopackage_is_replaced(name, journal, cli):
    save("a.gpkg", RGB, driver="GPKG")
    write_square("a.gpkg")
    save_layer("a.gpkg", "parcels")
    with closing(sqlite3.connect("a.gpkg", isolation_level=None)) as database:
        database.execute(f"PRAGMA journal_mode = {journal}")
        database.execute("CREATE TABLE layer_styles AS SELECT 'red' AS style")
    write_square(Path("a.gpkg").rename(name))
    Path(name).rename("b.gpkg")
    assert pyogrio.read_info("b.gpkg", layer="regions")["features"] == 2
    assert pyogrio.read_info("b.gpkg", layer="parcels")["features"] == 1
    with closing(sqlite3.connect("b.gpkg")) as database:
        assert database.execute("SELECT * FROM layer_styles").fetchall() == [("red",)]
    with rasterio.open("b.gpkg") as tiles:
        np.testing.assert_array_equal(tiles.read(1), RGB[..., 0])


@pytest.mark.parametrize("layer", ["regions", "Regions"])
def test_a_user_s_layer_with_our_name_is_not_replaced(layer, cli):
    save_layer("a.gpkg", layer)
    with pytest.raises(OutputError, match="not made by msseg"):
        geopackage.require_room("a.gpkg", bands=3)
    with pytest.raises(OSError, match="not made by msseg"):
        write_square("a.gpkg")


def test_a_geopackage_holds_as_many_bands_as_it_admits(cli):
    save("scene.tif", np.ones((8, 8, geopackage.MOST_BANDS), np.uint16))
    cli("segment scene.tif --polygons a.gpkg")
    geopackage.require_room("a.gpkg", geopackage.MOST_BANDS)
    with pytest.raises(OutputError, match="--bands"):
        geopackage.require_room("b.gpkg", geopackage.MOST_BANDS + 1)


def test_geojson_holds_null_for_a_band_without_values(cli):
    save("scene.tif", np.dstack([np.float32(RGB), np.full(RGB.shape[:2], np.nan, np.float32)]))
    features = json.loads(cli("segment scene.tif --polygons -").out)["features"]
    assert {feature["properties"]["mean_4"] for feature in features} == {None}


def test_qupath_is_told_each_outline_s_frame(cli):
    np.save("a.npy", np.ones((3, 20, 20), np.uint8))
    features = json.loads(cli("segment a.npy --axes tyx --polygons -").out)["features"]
    assert [feature["geometry"]["plane"]["t"] for feature in features] == [0, 1, 2]
