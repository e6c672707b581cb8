import csv
from pathlib import Path

import numpy as np
import pytest

from msseg.errors import InputError
from msseg.files.tables.points import read_points
from msseg.files.tables.sheets import SheetLayout

POINTS = [[1.5, -2], [1000.25, 4], [3, 5.5]]


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,-2\n1000.25,4\n3,5.5\n",
        "1.5,-2\n1000.25,4\n3,5.5",
        "\ufeffx,y\r\n1.5,-2\r\n\r\n,\r\n1000.25,4\r\n3,5.5\r\n",
        "x;y\n1,5;-2\n1.000,25;4\n3;5,5\n",
        "sep=;\nx;y;\n1,5;-2;\n1000,25;4;\n3;5,5;\n",
        'Survey 2024,,\n\nname,x,y\nÅsa,1.5,-2\n"B, C","1,000.25",4\n,3,5.5\n',
        "x\ty\n1.5\t−2\n1.00025e3\t4\n3\t5.5\n",
        "x y\n1.5 -2\n1000.25  4\n3 5.5\n",
        "country,2019,2020\nA,1.5,-2\nB,1000.25,4\nC,3,5.5",
        ",0,1\n0,1.5,-2\n1,1000.25,4\n2,3,5.5",
        "# x y\n1.5 -2\n1000.25 4\n3 5.5",
        '"x" "y"\n"1" 1.5 -2\n"2" 1000.25 4\n"3" 3 5.5',
        "x,y,note\n1.5,-2,a; 2\n1000.25,4,b; 3\n3,5.5,average",
        "No,CustomerID,day,row,col\n1,7,1.2.2024,1.5,-2\n2,5,3.2.2024,1000.25,4\n3,9,4.2.2024,3,5.5",
        ",id,zip,x,y\n0,7,01234,1.5,-2\n1,8,90210,1000.25,4\n2,9,00501,3,5.5\n",
    ],
)
def test_tables_as_people_save_them(text):
    assert read_points(text.encode(), None, None, SheetLayout()).sample.points.tolist() == POINTS


def test_one_column_of_decimal_commas():
    assert read_points(
        b"height\n1,5\n2,25\n3\n", None, None, SheetLayout()
    ).sample.points.tolist() == [
        [1.5],
        [2.25],
        [3],
    ]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"x,y\n1,2\n3,n/a\n5,6", "line 3, column y"),
        (b"x,y\n1,\n3,4\n5,6", "line 2, column y"),
        (b"1,\n3,4\n5,6", "line 1"),
        (b"x,y\n1,2\n3,4,5\n5,6", "line 3 has 3 cells"),
        (b"x;y\n1.234;2\n3;4", "thousands"),
        (b"x;y\n1.5;2,5\n3;4", "decimal mark"),
        (b"n,x\na,1\nb,2\nTotal,3", "summary"),
        (b'n,x\n"a,1\nb,2\nc,3', "quotation"),
        ("x,y\n1,2".encode("utf-16"), "UTF-8"),
        (b"x,y\nNA,NA\n3,4\n5,6", "line 2, column x"),
        (b"n,x\nTotal (all),3\na,1\nb,2", "line 2 is a summary"),
        (b"0,1\n1.5,2\n3.5,4", "header or a point"),
        (b"x;y\n5,00 kr;1\n6,00 kr;2", "line 2, column x"),
        (b"x,y\n", "no numbers"),
        (b"x,y\n1e999,2\n3,4", "infinite"),
    ],
)
def test_doubts_are_named(data, words):
    with pytest.raises(InputError, match=words):
        read_points(data, None, None, SheetLayout())


def test_copied_cells_stay_text(cli):
    Path("in.csv").write_text("=name;x;label\n=1+1;-1,50;007\n@cmd;-1,60;008\n-2+3;90;009\n")
    cli("cluster in.csv -o out.csv --bandwidth 1")
    assert list(csv.reader(Path("out.csv").read_text().splitlines(), delimiter=";")) == [
        ["'=name", "x", "label", "label_2"],
        ["'=1+1", "-1,50", "007", "0"],
        ["'@cmd", "-1,60", "008", "0"],
        ["'-2+3", "90", "009", "1"],
    ]


def test_columns_and_weights(cli, refused):
    np.save("in.npy", [[0, 50, 1], [1, -50, 3]])
    (facts,) = cli("cluster in.npy -o out.npy --columns 1 --weights 3 --bandwidth 2 --json").records
    assert (facts["modes"], facts["sizes"]) == ([[0.75]], [4])
    assert np.load("out.npy").tolist() == [[0, 50, 1, 0], [1, -50, 3, 0]]
    refused("cluster in.npy -o x.csv --columns z", "no column z")


@pytest.mark.parametrize(
    ("text", "layout", "points"),
    [
        ("1900,2010\n1.5,2\n3,4", SheetLayout(header=True), [[1.5, 2], [3, 4]]),
        ("1900,2010\n1.5,2", SheetLayout(header=False), [[1900, 2010], [1.5, 2]]),
        ("Survey\nid,2019\n7,1.5\n8,2", SheetLayout(header=True), [[1.5], [2]]),
        ("x;y\n1.234;2\n3;4", SheetLayout(decimal="."), [[1.234, 2], [3, 4]]),
        ("x;y\n1.234;2\n3;4", SheetLayout(decimal=","), [[1234, 2], [3, 4]]),
        ("1,5\n2,25", SheetLayout(decimal=","), [[1.5], [2.25]]),
        ("1,5 2,5\n3,5 4,5", SheetLayout(decimal=","), [[1.5, 2.5], [3.5, 4.5]]),
        ("Survey\n1,5\n2,7", SheetLayout(delimiter=","), [[1, 5], [2, 7]]),
        ("x:y\n1:2\n3:4", SheetLayout(delimiter=":"), [[1, 2], [3, 4]]),
        ("Survey,\n1.5,2\n3,4", SheetLayout(), [[1.5, 2], [3, 4]]),
        ("1,5;2,5\n3,5;4,5", SheetLayout(), [[1.5, 2.5], [3.5, 4.5]]),
        ("  x    y\n1.5   -2\n 30    4\n", SheetLayout(), [[1.5, -2], [30, 4]]),
        ("name|x\nO'Neil, J|1\nD'Arcy, K|2", SheetLayout(), [[1], [2]]),
        ("Tree survey\nheight\n1.5\n2", SheetLayout(), [[1.5], [2]]),
        ("name,x\nred oak,1\nfield elm,2", SheetLayout(), [[1], [2]]),
        ("x\r1\r2", SheetLayout(), [[1], [2]]),
    ],
)
def test_layouts(text, layout, points):
    assert read_points(text.encode(), None, None, layout).sample.points.tolist() == points


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("NA,2\n3,4\n5,6", "line 1, column column_1"),
        ("NA,NA\n3,4\n5,6", "line 1, column column_1"),
        ("ash,NA,NA\nelm,3,4\noak,5,6", "line 1, column column_2"),
        ("NA\n3\n5", "line 1, column column_1"),
        ("1900,2010\n1.5,2\n3,4", "--header or --no-header"),
        ("1900,2010\n1950,1980\n1920,2001", "--header or --no-header"),
        ("400,500,600\n0.1,0.2,0.3\n0.2,0.3,0.1", "--header or --no-header"),
        ("Ann,1950,1980\nBob,1920,2001", "--header or --no-header"),
        ("about 1,2\n3,4\n5,6", "--header or --no-header"),
        ("height\n1,5\n2,25", "--decimal or --delimiter"),
        ("x;y\n1.234;2\n3;4", "--decimal"),
        ("x:y\n1:2\n3:4", "--delimiter"),
    ],
)
def test_a_doubtful_row_is_never_dropped_or_guessed(text, words, refused):
    Path("in.csv").write_text(text)
    refused("cluster in.csv -o out.csv", words)


def test_dropped_titles_are_reported(cli):
    Path("in.csv").write_text("ash,,\nelm,3,4\noak,5,6")
    assert "above line 2" in cli("cluster in.csv -o out.csv").err


@pytest.mark.parametrize("command", ["cluster in.csv -o out.csv", "compare in.csv"])
def test_layout_options(command, cli, refused):
    Path("in.csv").write_text("1900:2010\n1,500:2\n1,600:2\n")
    refused(f"{command} --delimiter ::", "one character", 2)
    cli(f"{command} --delimiter : --decimal , --header")


@pytest.mark.parametrize(
    "name", ["OBJECTID", "OBJECTID_1", "FID", "ogc_fid", "OID_", "gid", "GEOID"]
)
def test_identifiers_are_not_measurements(name):
    text = f"{name},grid,LIPID\n7,1,2\n3,3,4\n"
    assert read_points(text.encode(), None, None, SheetLayout()).names == ["grid", "LIPID"]


def test_one_column_is_written_with_commas(cli):
    Path("in.csv").write_text("x\n1\n2\n")
    assert cli("cluster in.csv -o - --bandwidth 5").out == "x,label\n1,0\n2,0\n"
