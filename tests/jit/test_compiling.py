import os
import platform
import shutil
import subprocess
import sys

import llvmlite.binding
import pytest
from scenes import ROOT

# Prints a kernel's result, and whether it came from the cache.
PROBE = """
import numpy as np
from msseg.tiling.forest import _unite_all
_unite_all(np.int32([[1, 2]]), parents := np.int32([0, 1, 2]))
print(parents[2], len(_unite_all.stats.cache_hits))
"""


@pytest.fixture
def start(tmp_path):
    shutil.copytree(
        ROOT / "msseg", tmp_path / "msseg", ignore=shutil.ignore_patterns("__pycache__")
    )
    clean = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return lambda script=PROBE, **more: subprocess.Popen(
        [sys.executable, "-c", script],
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


@pytest.mark.parametrize("imported_before", ["msseg", "msseg.tiling.forest"])
def test_an_upgrade_during_a_run_leaves_nothing_in_the_cache(imported_before, start, tmp_path):
    upgrade = f"import {imported_before}\nopen('msseg/arrays.py', 'a').write('# new')\n"
    assert result(start(upgrade + PROBE)) == ["1", "0"]
    assert not list(tmp_path.rglob("*.nbc"))


# Prints the bit of a square that only a fused multiply-add keeps.
FMA_PROBE = """
import numba, numpy as np
from msseg.jit.variant import Variant
from msseg.jit.vectors import fma, lane, splat
square_plus = numba.njit(lambda variant, x, y: lane(fma(splat(variant, x), x, y), 0))
print(square_plus(Variant(0, 2, 3, 8), 1 + 2**-12, -1 - 2**-11) * 2**24)
"""


def test_only_an_x86_without_fma_rounds_twice(start):
    if platform.machine() in ("x86_64", "AMD64"):
        old_cpu = start(FMA_PROBE, NUMBA_CPU_NAME="nehalem", NUMBA_CPU_FEATURES="")
        assert result(old_cpu) == ["0.0"]
        if not llvmlite.binding.get_host_cpu_features()["fma"]:
            return
    assert result(start(FMA_PROBE)) == ["1.0"]
