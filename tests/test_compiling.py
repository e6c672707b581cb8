import os
import shutil
import subprocess
import sys

import pytest
from scenes import ROOT

# Prints a kernel's result, and whether it came from the cache.
PROBE = """
import numpy as np
from msseg.regions.forest import _unite_all
_unite_all(np.int32([[1, 2]]), parents := np.int32([0, 1, 2]))
print(parents[2], len(_unite_all.stats.cache_hits))
"""


@pytest.fixture
def start(tmp_path):
    shutil.copytree(
        ROOT / "msseg", tmp_path / "msseg", ignore=shutil.ignore_patterns("__pycache__")
    )
    clean = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return lambda **more: subprocess.Popen(
        [sys.executable, "-c", PROBE],
        cwd=tmp_path,
        env=clean | more,
        stdout=subprocess.PIPE,
        text=True,
    )


def result(process):
    return process.communicate()[0].split()


def test_first_runs_at_once_then_damage_then_an_edit_elsewhere(start, tmp_path):
    assert [result(process)[0] for process in [start() for _ in range(3)]] == ["1"] * 3
    assert result(start()) == ["1", "1"]
    (cached,) = tmp_path.rglob("*.nbc")
    cached.write_bytes(cached.read_bytes()[:500])
    assert result(start()) == ["1", "0"]
    with (tmp_path / "msseg/arrays.py").open("a") as helper:
        helper.write("# edited\n")
    assert result(start()) == ["1", "0"]


def test_no_writable_cache(start, tmp_path):
    (tmp_path / "msseg/regions/__pycache__").touch()
    assert result(start(HOME=os.devnull, XDG_CACHE_HOME=os.devnull)) == ["1", "0"]
