"""Rewrite the golden images. Look at them before you commit: they define what is right."""

import contextlib
import json
import shlex
from pathlib import Path

import imageio.v3 as iio

from msseg.cli import run
from scripts.common import ROOT

if __name__ == "__main__":
    with contextlib.chdir(ROOT / "tests/golden"):
        iio.imwrite("input_colour.png", iio.imread(ROOT / "sample_images/coffee.png")[::4, ::4])
        iio.imwrite("input_grey.png", iio.imread(ROOT / "sample_images/coins.png")[:150, :200])
        for name, line in json.loads(Path("cases.json").read_text()).items():
            if run([*shlex.split(line), name, "--overwrite"]):
                raise SystemExit(f"could not write {name}")
