import json

import numpy as np
import pytest

from msseg.files.tables.decimals import MOST_DIGITS, format_rows

EDGES = [0, 1, 1e-4, 1e-5, 999_999_999_999, 1e12, 0.99999999999999, 1e308, 5e-324, np.inf, np.nan]


@pytest.mark.parametrize("seed", range(3))
def test_numbers_look_as_in_python(seed):
    random = np.random.default_rng(seed)
    numbers = random.normal(size=600) * 10.0 ** random.integers(-20, 20, 600)
    numbers = np.concatenate([numbers, numbers.round(), EDGES])
    text, offsets = format_rows(np.column_stack([numbers, -numbers]), [" | ", "\n"])
    lines = [f"{number + 0:.12g} | {0 - number:.12g}\n" for number in numbers]
    assert text.decode().splitlines(keepends=True) == lines
    assert np.diff(offsets).tolist() == list(map(len, lines))


def test_a_real_column_keeps_its_point():
    numbers = np.array([[3, 3], [0, 0], [2, 2.5], [1, 0.99999999999999]])
    text, _ = format_rows(numbers, [",", " "], is_real=[False, True])
    assert text == b"3,3.0 0,0.0 2,2.5 1,1.0 "


def test_short_coordinates_come_back_exactly():
    random = np.random.default_rng(0)
    numbers = (random.uniform(-1, 1, 2000) * 10.0 ** random.integers(-3, 13, 2000)).round(3)
    text, _ = format_rows(numbers[:, None], [","], digits=MOST_DIGITS)
    assert json.loads(b"[%s]" % text[:-1]) == numbers.tolist()
