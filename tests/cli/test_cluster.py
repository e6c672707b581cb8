import itertools
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from scenes import same_partition

from msseg.points.bandwidth import table_bandwidth
from msseg.points.sample import to_sample


def grid_of_blobs(sizes, dimensions):
    side = int(np.ceil(len(sizes) ** (1 / dimensions)))
    centres = 14 * np.array(list(itertools.product(range(side), repeat=dimensions)))
    truth = np.repeat(range(len(sizes)), sizes)
    return np.random.default_rng(0).normal(centres[truth]), truth


def default_labels(cli, points):
    np.save("in.npy", points)
    cli("cluster in.npy -o out.npy")
    return np.load("out.npy")[:, -1]


@pytest.mark.parametrize("dimensions", [1, 2, 3, 5])
@pytest.mark.parametrize(
    "sizes", [[300], [15], [50] * 2, [6] * 3, [100] * 4, [400, 60, 20], [30] * 8, [60] * 12]
)
def test_the_default_bandwidth_finds_blobs(sizes, dimensions, cli):
    points, truth = grid_of_blobs(sizes, dimensions)
    assert same_partition(default_labels(cli, points), truth)


def test_long_blobs_stay_whole(cli):
    points, truth = grid_of_blobs([100] * 4, 1)
    narrow = np.random.default_rng(1).normal(0, 0.01, points.shape)
    assert same_partition(default_labels(cli, np.hstack([points, narrow])), truth)


def test_points_that_were_measured_twice(cli):
    points, truth = grid_of_blobs([50] * 4, 2)
    twice = np.random.default_rng(1).normal(points.repeat(2, axis=0), 0.001)
    assert same_partition(default_labels(cli, twice), truth.repeat(2))


def test_the_default_follows_the_units_and_ignores_an_outlier():
    points = grid_of_blobs([50] * 4, 2)[0]
    bandwidth = table_bandwidth(to_sample(points))
    assert table_bandwidth(to_sample(points * 1e-6 + 5)) == pytest.approx(bandwidth * 1e-6)
    assert table_bandwidth(to_sample([*points, [1e9, 0]])) == pytest.approx(bandwidth, rel=0.1)
    assert table_bandwidth(to_sample([[1, 2], [1, 2]])) == 1


def test_the_default_does_not_jump_as_blobs_part():
    points, truth = grid_of_blobs([40] * 2, 1)
    shifts = np.arange(-14, -4, 0.05)
    bandwidths = [table_bandwidth(to_sample(points + shift * truth[:, None])) for shift in shifts]
    assert abs(np.diff(np.log(bandwidths))).max() < 0.15


def test_compare_has_the_same_default(cli):
    np.save("in.npy", grid_of_blobs([30] * 4, 2)[0])
    (clustered,) = cli("cluster in.npy -o out.npy --kernel gaussian --json").records
    (compared,) = cli("compare in.npy --kernel gaussian --json").records
    assert clustered["bandwidth"] == compared["bandwidth"]
    assert clustered["clusters"] == compared["solvers"][0]["clusters"] == 4


@pytest.mark.parametrize("name", ["grey.tif", "grey.npy", "bands.tif"])
@pytest.mark.parametrize("option", ["--nodata 7", "--mask mask.png"])
def test_invalid_pixels_are_not_clustered(name, option, cli):
    grey = np.tile(np.repeat(np.uint8([7, 100, 200]), 10), (20, 1))
    np.save("grey.npy", grey)
    tifffile.imwrite("grey.tif", grey)
    tifffile.imwrite("bands.tif", np.dstack([np.uint8(np.tri(20, 30) * 200), grey, grey]))
    iio.imwrite("mask.png", np.uint8(grey > 7) * 255)
    option += " --bands 2" if name == "bands.tif" else ""
    (facts,) = cli(f"cluster {name} -o out.tif --json {option}").records
    assert (sorted(facts["modes"]), facts["sizes"]) == ([[100], [200]], [200, 200])
    (facts,) = cli(f"compare {name} --hs 4 --json {option}").records
    assert {row["clusters"] for row in facts["solvers"]} == {2}


@pytest.mark.parametrize("command", ["cluster {} -o out.npy", "compare {}"])
def test_options_that_cannot_apply_are_refused(command, refused):
    Path("in.csv").write_text("x,y\n1,2\n3,4\n")
    np.save("in.npy", np.eye(3))
    options = "--nodata 0", "--mask in.png", "--bands 1", "--page 1", "--range 0 1", "--space raw"
    for name, option in itertools.product(["in.csv", "in.npy"], options):
        refused(f"{command.format(name)} {option}", f"{option.split()[0]} is for images", 2)
    for option in "--columns x", "--weights x", "--delimiter tab", "--decimal .", "--no-header":
        refused(f"{command.format('in.png')} {option}", f"{option.split()[0]} is for tables", 2)
    refused(f"{command.format('in.npy')} --header", "not .npy", 2)


@pytest.mark.parametrize("option", ["--hs 4", "--min-size 20", "--grouping modes"])
def test_compare_refuses_region_options_for_a_table(option, refused):
    Path("in.csv").write_text("x,y\n1,2\n3,4\n")
    refused(f"compare in.csv {option}", "is for images", 2)


def test_an_opaque_alpha_stays_opaque_and_shows_nothing(cli):
    np.save("a.npy", np.dstack([iio.imread("in.png"), np.full((64, 96), 255, np.uint8)]))
    cli("cluster a.npy -o c.npy")
    assert (np.load("c.npy")[..., 3] == 255).all()
    cli("segment a.npy --overlay o.png --show 4,1,2")
