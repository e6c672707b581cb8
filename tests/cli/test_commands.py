import imageio.v3 as iio
import numpy as np
import pytest
from scenes import RGB, TRUTH, blobs, photograph, same_partition

import msseg
from msseg.cli.commands import msseg as group
from msseg.settings import SOLVERS


@pytest.mark.parametrize(
    "options",
    [
        *("--hs 0", "--hs -1", "--hs nan", "--hs 5000", "--hr inf", "--hr some", "--tol 0"),
        *("--max-iter 0", "--min-size 0", "--threads 0", "--beta 1.5", "--range 5 1", "--bands 0"),
        *("--merge 2", "--merge nan", "--regions 0", "--merge 0.5 --regions 3", "--regions 2,3"),
        *(
            "--memory lots",
            "--tile 0",
            "--tile 8 --solver fdms",
            "--labels a.jpg",
            "--labels a.gif",
        ),
        *("--labels out.png", "--overlay {what}.png", "--overlay in.png -f", "--json --table -"),
        *("-f --skip-existing", "--unknown"),
    ],
)
def test_wrong_usage_gets_one_line(options, refused):
    refused(f"segment in.png -o out.png {options}", "msseg: ", 2)


def test_segment_needs_an_output(refused):
    refused("segment in.png", "name an output", 2)


@pytest.mark.parametrize("command", group.commands)
def test_help_has_examples_and_explains_each_option(command, cli):
    assert f"msseg {command} " in cli(f"{command} --help").out.partition("Examples:")[2]
    assert all(p.help for p in group.commands[command].params if p.param_type_name == "option")


def test_the_command_line_and_python_agree(cli):
    iio.imwrite("photo.png", image := photograph(step=4))
    options = "--hs 5.5 --hr 9 --kernel biweight --tol 0.02"
    keywords = {"hs": 5.5, "hr": 9, "kernel": "biweight", "tol": 0.02}
    (facts,) = cli(
        f"segment photo.png --labels l.npy --table t.csv --min-size 7 --json {options}"
    ).records
    cli(f"filter photo.png -o f.png {options}")
    labels = msseg.segment_image(image, min_size=7, **keywords)
    np.testing.assert_array_equal(np.load("l.npy"), labels)
    np.testing.assert_array_equal(iio.imread("f.png"), msseg.filter_image(image, **keywords))
    table = np.genfromtxt("t.csv", delimiter=",", names=True)
    for name, column in msseg.region_table(labels, image).items():
        np.testing.assert_allclose(table[name], column)
    expected = {"input": "photo.png", "outputs": ["l.npy", "t.csv"], "regions": labels.max()}
    assert facts.items() >= (expected | keywords).items()


def test_several_cuts(cli, refused):
    (facts,) = cli(
        "segment in.png --regions 2,4 --labels {regions}.npy --boundaries b.png --json"
    ).records
    assert [np.load(f"{n}.npy").max() for n in (2, 4)] == facts["regions"] == [2, 4]
    assert iio.imread("b.png")[5].nonzero()[0].tolist() == [47]
    cli("segment in.png --merge 0,1 --labels level{merge}.npy")
    assert [np.load(f"level{n}.npy").max() for n in (0, 1)] == [5, 1]
    refused("segment in.png --regions 6 -o x.png", "only 5")


def test_sweep(cli, refused):
    cli("sweep in.png -o wide.png --hs 4 --hr 3,9,auto --crop 0,0,16,16")
    height, width, _ = (sheet := iio.imread("wide.png")).shape
    assert (height // 256, width // 256) == (1, 3)
    assert (sheet == RGB[0, 0]).all(axis=2).sum() == 3 * 256**2
    refused("sweep in.png -o x.png --crop 500,0,5,5", "outside")


def test_posterising(cli, refused):
    iio.imwrite("noisy.png", np.uint8(np.random.default_rng(0).normal(RGB, 2)))
    palette = cli("cluster noisy.png -o poster.png --bandwidth 15").out
    poster = iio.imread("poster.png")
    assert same_partition(poster @ [65536, 256, 1], TRUTH)
    assert abs(poster - np.int16(RGB)).max() <= 1
    assert "#" + poster[0, 0].tobytes().hex() in palette
    refused("cluster in.png -o out.csv", ".png", 2)


@pytest.mark.parametrize(("name", "clusters"), [("in.png", 5), ("points.csv", 3)])
def test_compare(name, clusters, cli):
    np.savetxt("points.csv", blobs(0)[0], delimiter=",")
    (facts,) = cli(f"compare {name} --json --plot plot.png").records
    found = [(row["solver"], row["clusters"], row["agreement"]) for row in facts["solvers"]]
    assert found == [(solver, clusters, 1) for solver in SOLVERS]
    assert iio.imread("plot.png").std() > 0
    assert len(cli(f"compare {name}").out.splitlines()) == 5


def test_a_value_counts_even_if_it_is_the_default(cli):
    line = "segment in.png --superpixels 9 --labels l.tif -f --json"
    steps = [cli(f"{line} {given}").records[0]["max_iter"] for given in ("", "--max-iter 100")]
    assert steps == [4, 100]
