"""The commands objects and measure, and the tables of a batch."""

import csv
import json
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from geotiffs import contents, save
from PIL import Image
from scenes import GREY, RGB, TRUTH, discs, noise

import msseg

DISCS = discs(150)
NUCLEI = np.uint16(1000 + 2000 * (DISCS > 0) + 40 * noise(DISCS.shape))


def rows_of(name):
    with Path(name).open(newline="") as file:
        return list(csv.DictReader(file))


def column(name, heading):
    return [float(row[heading]) for row in rows_of(name)]


def test_the_count_is_printed_and_needs_no_output(cli):
    iio.imwrite("a.png", NUCLEI)
    assert cli("objects a.png -q").out == "9 a.png\n"
    assert cli("objects a.png --max-size 50").out == "0 a.png\n"
    assert cli("objects a.png --table -").out.startswith("label,area")
    assert msseg.objects_file("a.png", dark=False).objects == 9


def test_one_channel_is_detected_in_and_all_are_measured(cli):
    channels = np.stack([np.uint16(DISCS * 100 + 9000 * (DISCS == 0)), NUCLEI])
    fields = {"axes": "CYX", "Labels": ["GFP", "DAPI"], "unit": "um"}
    tifffile.imwrite("a.tif", channels, imagej=True, resolution=(2, 2), metadata=fields)
    (facts,) = cli("objects a.tif --bands 2 --diameter 11um --table t.csv --json").records
    assert (facts["objects"], facts["diameter"], facts["dark"]) == (9, 22, False)
    assert facts["band_names"] == {"1": "GFP", "2": "DAPI"}
    assert column("t.csv", "min_1") == list(range(100, 1000, 100))
    assert column("t.csv", "equivalent_diameter_um") == pytest.approx([11] * 9, abs=0.5)


def test_objects_are_the_same_in_tiles_and_in_python(cli):
    tifffile.imwrite(
        "a.tif", np.stack([NUCLEI, NUCLEI[::-1]]), imagej=True, metadata={"axes": "TYX"}
    )
    outputs = "--labels {0}/l.tif --table {0}/t.csv --overlay {0}/o.png --neighbours {0}/n.csv"
    (facts,) = cli("objects a.tif --json " + outputs.format("whole")).records
    cli("objects a.tif --tile 70 " + outputs.format("tiled"))
    assert facts["objects_by_frame"] == [9, 9]
    assert contents("whole") == contents("tiled")
    expected = msseg.find_objects(tifffile.imread("a.tif"), axes="tyx")
    np.testing.assert_array_equal(tifffile.imread("whole/l.tif"), expected)


def test_plain_geojson_holds_detections_for_qupath(cli):
    np.save("a.npy", np.dstack([NUCLEI, np.full(NUCLEI.shape, np.nan)]))
    cli("objects a.npy --polygons p.geojson")
    properties = json.loads(Path("p.geojson").read_text())["features"][0]["properties"]
    assert properties["objectType"] == "detection"
    assert properties["measurements"]["area"] == properties["area"]
    assert "mean_2" not in properties["measurements"]  # QuPath takes only numbers.


LABEL_FORMS = {
    "sparse.tif": lambda name: tifffile.imwrite(name, np.int64(TRUTH) * 10**9),
    "floats.tif": lambda name: tifffile.imwrite(name, np.float32(TRUTH * 3)),
    "negative.npy": lambda name: np.save(name, TRUTH - 9),
    "palette.png": lambda name: Image.fromarray(np.uint8(TRUTH)).convert("P").save(name),
    "colours.png": lambda name: iio.imwrite(name, np.uint8(TRUTH[..., None] * [40, 3, 0])),
}


@pytest.mark.parametrize("name", LABEL_FORMS)
def test_any_label_map_is_measured(name, cli):
    LABEL_FORMS[name](name)
    cli(f"measure {name} in.png -o t.csv --neighbours n.csv")
    assert column("t.csv", "area") == np.bincount(TRUTH.ravel())[1:].tolist()
    assert column("t.csv", "mean_2") == [40, 160, 60, 225, 220]
    labels = column("t.csv", "label")
    first = rows_of("n.csv")[0]
    assert [float(value) for value in first.values()] == [labels[0], labels[1], 16]


def test_measuring_gives_the_table_of_segment(cli, refused):
    save("scene.tif", RGB, nodata=0)
    cli("segment scene.tif --labels l.tif --table a.csv --neighbours an.csv")
    msseg.measure_file("l.tif", "scene.tif", "b.csv", neighbours="bn.csv", tile=30)
    for first, second in ("a.csv", "b.csv"), ("an.csv", "bn.csv"):
        assert Path(first).read_bytes() == Path(second).read_bytes()
    assert column("an.csv", "length_m") == [30 * n for n in column("an.csv", "length")]
    save("elsewhere.tif", GREY, crs="EPSG:32634")
    refused("measure elsewhere.tif scene.tif -o c.csv", "another grid")
    np.save("small.npy", TRUTH[1:])
    refused("measure small.npy scene.tif -o c.csv", "but the image is")
    np.save("fractions.npy", TRUTH / 2)
    refused("measure fractions.npy scene.tif -o c.csv", "whole numbers")


def test_flat_labels_measure_every_frame(cli):
    tifffile.imwrite("a.tif", np.stack([GREY, GREY + 5]), imagej=True, metadata={"axes": "TYX"})
    np.save("l.npy", TRUTH == 1)
    cli("measure l.npy a.tif -o t.csv")
    assert (column("t.csv", "frame"), column("t.csv", "mean_1")) == ([0, 1], [70, 75])


def test_a_batch_shares_one_table(cli, refused):
    names = ["=sum.png", 'a,"b".png', "broken.png"]
    iio.imwrite(names[0], GREY)
    iio.imwrite(names[1], RGB)
    Path(names[2]).write_text("no image")
    line = "segment " + " ".join(f"'{name}'" for name in names) + " --table all.csv"
    first, *_ = cli(f"{line} --labels 'l/{{stem}}.tif' --json", status=1).records
    assert first["outputs"] == ["l/=sum.tif", "all.csv"]
    rows = rows_of("all.csv")
    assert [row["file"] for row in rows] == ["./=sum.png"] * 5 + [names[1]] * 5
    assert [row["mean_3"] for row in rows[4:6]] == ["", "40"]
    cli(f"measure 'l/{{stem}}.tif' '{names[0]}' '{names[1]}' -o again.csv")
    assert Path("again.csv").read_bytes() == Path("all.csv").read_bytes()
    refused(f"{line} --skip-existing", "cannot add rows", 2)
    refused(f"{line} --neighbours all.csv -f", "both be written", 2)
    assert not list(Path().glob(".msseg-*"))


def test_neighbours_in_python():
    table = msseg.neighbour_table(np.stack([TRUTH] * 2), axes="zyx", spacing="3,1,1um")
    assert (table["label"][0], table["neighbour"][0]) == (1, 2)
    assert (table["length"][0], table["surface_um2"][0]) == (32, 96)


def test_a_page_is_taken_from_the_labels_too(cli, refused):
    tifffile.imwrite("a.tif", np.stack([GREY, GREY + 5]), metadata=None)
    tifffile.imwrite("l.tif", np.stack([TRUTH, TRUTH * 2]), metadata=None)
    cli("measure l.tif a.tif --page 2 --mask l.tif -o t.csv")
    assert (column("t.csv", "label")[0], column("t.csv", "mean_1")[0]) == (2, 75)
    iio.imwrite("l.jpg", GREY)
    refused("measure l.jpg in.png -o u.csv", "save it as PNG")


def test_black_padding_is_not_the_background():
    padded = msseg.find_objects(np.pad(NUCLEI + 30_000, 40))
    assert padded.max() == 9
    cut_out = np.uint16(3000 + 40 * noise(DISCS.shape)) * (discs(150, radius=18) > 0)
    assert msseg.find_objects(cut_out).max() == 9


def test_objects_are_dark_or_bright_but_not_both(cli, refused):
    iio.imwrite("a.png", NUCLEI)
    assert cli("objects a.png --dark --json").records[0]["dark"] is True
    assert cli("objects a.png --bright --json").records[0]["dark"] is False
    refused("objects a.png --dark --bright", "not both", status=2)


@pytest.mark.parametrize("tiling", ["", "--tile 40"])
def test_a_mask_is_a_border_but_a_dead_pixel_is_not(tiling, cli):
    mask = np.ones(DISCS.shape, bool)
    middle = np.argwhere(DISCS[75, 75] == DISCS).mean(axis=0).astype(int)
    mask[:, middle[1] :] = False
    whole = np.setdiff1d(DISCS, DISCS[~mask])
    mask[*np.argwhere(whole[0] == DISCS).mean(axis=0).astype(int)] = False
    iio.imwrite("a.png", NUCLEI)
    iio.imwrite("m.png", mask)
    cut, kept = (
        cli(f"objects a.png --mask m.png --json {option} {tiling}").records[0]["objects"]
        for option in ("", "--exclude-border")
    )
    assert cut > kept == len(whole)


def test_three_channels_are_no_colour_picture(cli):
    channels = np.uint16([NUCLEI // 20, 30_000 + 3000 * noise(DISCS.shape), NUCLEI // 20])
    tifffile.imwrite("a.tif", channels, imagej=True, metadata={"axes": "CYX"})
    image = msseg.read_image("a.tif")
    cli("objects a.tif --labels l.npy")
    np.testing.assert_array_equal(
        msseg.find_objects(image.pixels, space=image.space), np.load("l.npy")
    )
    assert np.load("l.npy").max() == 9


def test_a_shared_table_says_if_units_differ(cli):
    for unit in "um", "nm":
        tifffile.imwrite(f"{unit}.tif", NUCLEI, imagej=True, metadata={"unit": unit})
    assert "um.tif has empty cells under area_nm2" in cli("objects um.tif nm.tif --table t.csv").err
