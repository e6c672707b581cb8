import csv
from pathlib import Path

import numpy as np
import pytest

from msseg.errors import InputError
from msseg.files.point_tables import read_points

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
    assert read_points(text.encode(), None, None).sample.points.tolist() == POINTS


def test_one_column_of_decimal_commas():
    assert read_points(b"height\n1,5\n2,25\n3\n", None, None).sample.points.tolist() == [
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
        read_points(data, None, None)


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
