"""Regression tests through the command line. scripts/updating/golden.py rewrites them."""

import json

import imageio.v3 as iio
import numpy as np
import pytest
from scenes import ROOT

GOLDEN = ROOT / "tests/golden"
CASES = json.loads((GOLDEN / "cases.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_matches_the_golden_image(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(GOLDEN)
    cli(f"{CASES[name]} '{tmp_path / name}'")
    np.testing.assert_array_equal(
        iio.imread(tmp_path / name), iio.imread(GOLDEN / name), strict=True
    )
