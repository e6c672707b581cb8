"""Smooth outlines remain a coverage, as polygons and as the curves of an SVG."""

import collections
import itertools
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pyogrio.raw
import pytest
import shapely
import skimage.measure
import tifffile
from scipy import ndimage

from msseg.errors import OutputError
from msseg.files.formats import GEOPACKAGE
from msseg.files.vectors import rings as batches
from msseg.files.vectors.polygons import write_polygons
from msseg.files.vectors.smoothing import whole_coverage
from msseg.files.vectors.svg import write_svg
from msseg.image.source import Metadata
from msseg.regions.columns import RegionTable
from msseg.regions.statistics import measure
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.workers import Workers

SVG = "{http://www.w3.org/2000/svg}"


def frame_of(values, **table_options):
    labels = np.int32(skimage.measure.label(values, connectivity=1))
    regions = LabelMap(labels.shape, int(labels.max()), labels.__getitem__)
    statistics = measure(regions, lambda box: labels[box][..., None], Workers())
    return regions, RegionTable(statistics, **table_options)


def polygons_of(values, path, smooth, budget=None):
    write_polygons(
        path, GEOPACKAGE, [frame_of(values)], Metadata(), Workers(), smooth, budget or Budget()
    )
    _, _, wkb, (labels, *_) = pyogrio.raw.read(path)
    return shapely.from_wkb(wkb)[np.argsort(labels)]


def blobs(seed):
    field = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(2, 90, 120)), (0, 5, 5)
    )
    return 1 + (field[0] > 0) + 2 * (field[1] > 0)


@pytest.mark.parametrize("smooth", [0, 0.3, 1, 4, 1e300])
@pytest.mark.parametrize("seed", range(4))
def test_no_gap_no_overlap_and_no_polygon_lost(seed, smooth, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "WINDOW_VERTICES", 200)
    monkeypatch.setattr(batches, "BATCH_VALUES", 500)
    values = np.random.default_rng(seed).integers(seed % 2, 4, (24, 31))
    values = ndimage.median_filter(values, 1 + seed // 2 * 2)
    shapes = polygons_of(values, tmp_path / "a.gpkg", smooth)
    assert len(shapes) == skimage.measure.label(values, connectivity=1).max()
    assert shapely.is_valid(shapes).all()
    assert shapely.area(shapes).min() > 0
    assert shapely.coverage_is_valid(shapes)
    if values.all():
        assert shapely.coverage_union_all(shapes).equals(shapely.box(0, 0, 31, 24))


def tangle(seed):
    """Holes, single pixels, thin winding regions, gaps, and regions that touch themselves."""
    random = np.random.default_rng(seed)
    size = random.integers(1, 60, 2)
    field = ndimage.gaussian_filter(random.normal(size=size), random.choice([0, 0.7, 2, 6]))
    values = np.floor(field / np.abs(field).max() * random.choice([1, 2, 6])).astype(int) % 3
    values = np.where(random.random(size) < random.choice([0, 0.03, 0.3]), 3, values)
    return values + seed % 2


def geometries(outlines):
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, outlines[0], outlines[1:])


@pytest.mark.parametrize("seed", range(60))
def test_tangles_keep_their_topology_and_no_vertex_that_could_go(seed):
    regions, table = frame_of(tangle(seed))
    pixels = [0.3, 1, 2.5, 8, 1000][seed % 5]
    exact, smooth = (
        whole_coverage(regions, table.statistics.boxes, Workers(), each, Budget())[1]
        for each in (0, pixels)
    )
    before, after = geometries(exact), geometries(smooth)
    assert shapely.is_valid(after).all()
    assert shapely.coverage_is_valid(after)
    assert shapely.union_all(after).area == pytest.approx(shapely.area(after).sum())
    touching = [shapely.intersects(each[:, None], each) for each in (before, after)]
    assert np.array_equal(*touching)

    height, width = regions.size
    neighbours = collections.defaultdict(set)
    for ring in np.split(smooth.vertices, smooth.ring_offsets[1:-1]):
        for start, end in itertools.pairwise(map(tuple, ring.tolist())):
            neighbours[start].add(end)
            neighbours[end].add(start)
    places = shapely.points(list(neighbours))
    for (x, y), others in neighbours.items():
        if len(others) == 2 and not (x in (0, width) and y in (0, height)):
            one, other = others
            triangle = shapely.MultiPoint([one, (x, y), other]).convex_hull
            is_needed = other in neighbours[one] or shapely.intersects(triangle, places).sum() > 3
            assert is_needed or triangle.area >= 3 * pixels**2


@pytest.mark.parametrize("seed", range(3))
def test_islands_that_get_their_area_back_stay_apart(seed, tmp_path):
    values = np.random.default_rng(seed).choice(3, (34, 41), p=[0.45, 0.45, 0.1])
    assert shapely.coverage_is_valid(polygons_of(values, tmp_path / "a.gpkg", 4))


def test_a_third_of_the_vertices_stay_near_the_pixels(tmp_path):
    exact, smooth = (polygons_of(blobs(0), tmp_path / "a.gpkg", pixels) for pixels in (0, 1))
    assert shapely.get_num_coordinates(smooth).sum() < shapely.get_num_coordinates(exact).sum() / 3
    assert np.median(shapely.hausdorff_distance(exact, smooth)) < 1.5


def test_a_shallow_slope_becomes_straight_and_a_rectangle_stays(tmp_path):
    rows, columns = np.indices((60, 200))
    values = 1 + (rows > 5 + columns // 10)
    values[40:50, 20:60] = 3
    above, _, rectangle = polygons_of(values, tmp_path / "a.gpkg", 1)
    assert shapely.get_num_coordinates(above) <= 7
    assert rectangle.equals(shapely.box(20, 40, 60, 50))


@pytest.mark.parametrize("radius", [5, 12])
def test_things_that_stand_alone_keep_their_area(radius, tmp_path):
    rows, columns = np.indices((90, 120))
    discs = np.hypot(rows % 30.1 - 14.7, columns % 29.7 - 15.2) < radius
    shapes = polygons_of(discs, tmp_path / "a.gpkg", 1)
    assert shapely.area(shapes) == pytest.approx(frame_of(discs)[1].statistics.area[1:], rel=0.005)


def test_no_regions_and_too_many(tmp_path):
    assert not len(polygons_of(np.zeros((5, 5), int), tmp_path / "a.gpkg", 1))
    with pytest.raises(OutputError, match="--memory"):
        polygons_of(blobs(0), tmp_path / "a.gpkg", 1, budget=Budget(1000))


def traced(data):
    """The polygon that follows a path's lines and curves."""
    rings = []
    pen = control = 0j
    for command, text in re.findall(r"([Mlqt])([-\d. ]+)", data):
        points = np.float64(re.findall(r"-?[\d.]+", text)).view(complex)
        points += 0 if command == "M" else pen
        if command == "M":
            rings.append([])
        if command in "qt":
            control = points[0] if command == "q" else 2 * pen - control
            rings[-1].append((pen + 2 * control + points[-1]) / 4)
        pen = points[-1]
        rings[-1].append(pen)
    shell, *holes = ([(point.real, point.imag) for point in ring] for ring in rings)
    return shapely.Polygon(shell, holes)


@pytest.mark.parametrize("smooth", [None, 0])
def test_svg_paths_meet_and_are_grouped_by_class(smooth, tmp_path):
    values = blobs(1)
    values[np.hypot(*np.ogrid[-45:45, -60:60]) < 30] = 5
    values[np.hypot(*np.ogrid[-45:45, -60:60]) < 12] = 6
    classes = np.array(['<a> & "b"', "c"] * 100)
    regions, table = frame_of(values, extra={"class": classes})
    colours = np.uint8(np.arange(200)[:, None] + [0, 1, 2])
    write_svg(tmp_path / "a.svg", regions, table, colours, Workers(), smooth, Budget())

    root = ElementTree.parse(tmp_path / "a.svg").getroot()
    assert root.get("viewBox") == "0 0 120 90"
    shapes = {}
    for group in root.find(f"{SVG}g"):
        for path in group:
            label = int(path.get("id")[1:])
            assert group.get("id") == f"class-{classes[label]}"
            assert path.get("fill") == f"#{label:02x}{label + 1:02x}{label + 2:02x}"
            shapes[label] = traced(path.get("d"))
    shapes = [shapes[label] for label in range(1, regions.count + 1)]
    assert shapely.area(shapes).sum() == pytest.approx(120 * 90, abs=1e-6)
    assert shapely.union_all(shapes).area == pytest.approx(120 * 90, abs=1e-6)
    misses = np.abs(shapely.area(shapes) - table.statistics.area[1:]) / shapely.length(shapes)
    assert misses.max() == 0 if smooth == 0 else np.median(misses) < 0.3


def test_a_drawing_imports_no_heavy_library(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", np.uint8(50 * blobs(0)))
    line = "-X importtime -m msseg segment in.tif --polygons a.svg"
    for _ in range(2):  # The first run may have to compile.
        command = [sys.executable, *line.split(), "-f"]
        imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not re.findall(r" (rasterio|pyogrio|scipy|shapely)\n", imports.stderr)
