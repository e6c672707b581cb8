import os
import platform
import shutil
import subprocess
import sys
from typing import Any, NamedTuple

import llvmlite.binding
import numpy as np
import pytest
from scenes import ROOT

from msseg.jit import machine
from msseg.jit.compiling import Variant, kernel

# Prints a kernel's result, and whether it had to be compiled.
PROBE = """
import sys, numpy as np
from msseg.tiling.forest import _unite_all
_unite_all(np.int32([[1, 2]]), parents := np.int32([0, 1, 2]))
print(parents[2], "compiled" if "numba" in sys.modules else "cached")
"""
COMPILED, CACHED = ["1", "compiled"], ["1", "cached"]


@pytest.fixture
def start(tmp_path):
    shutil.copytree(
        ROOT / "msseg", tmp_path / "msseg", ignore=shutil.ignore_patterns("__pycache__")
    )
    clean = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    clean |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    return lambda script=PROBE, **more: subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=clean | more,
        stdout=subprocess.PIPE,
        text=True,
    )


def result(process):
    return process.communicate()[0].split()


def cached_in(folder):
    return list(folder.rglob("msseg.tiling.forest.*"))


def test_first_runs_at_once_then_damage_then_an_edit_elsewhere(start, tmp_path):
    assert [result(process)[0] for process in [start() for _ in range(3)]] == ["1"] * 3
    assert result(start()) == CACHED
    (cached,) = cached_in(tmp_path)
    cached.write_bytes(cached.read_bytes()[:500])
    assert result(start()) == COMPILED
    with (tmp_path / "msseg/arrays.py").open("a") as helper:
        helper.write("# edited\n")
    assert result(start()) == COMPILED


def test_code_for_another_processor_or_version_is_not_run(start, tmp_path):
    assert result(start()) == COMPILED
    assert result(start(NUMBA_CPU_NAME="generic")) == COMPILED
    assert result(start()) == result(start(NUMBA_CPU_NAME="generic")) == CACHED
    assert result(start("import llvmlite; llvmlite.__version__ += '.1'" + PROBE)) == COMPILED


def test_where_the_cache_goes(start, tmp_path):
    (tmp_path / "msseg/jit/__pycache__").touch()  # so that the package takes no code
    assert result(start(HOME=os.devnull, XDG_CACHE_HOME=os.devnull)) == COMPILED
    assert not cached_in(tmp_path)
    assert [result(start()) for _ in range(2)] == [COMPILED, CACHED]
    assert cached_in(tmp_path / "home")
    assert result(start(NUMBA_CACHE_DIR="chosen")) == COMPILED
    assert cached_in(tmp_path / "chosen")


@pytest.mark.parametrize("imported_before", ["msseg", "msseg.tiling.forest"])
def test_an_upgrade_during_a_run_leaves_nothing_in_the_cache(imported_before, start, tmp_path):
    upgrade = f"import {imported_before}\nopen('msseg/arrays.py', 'a').write('# new')\n"
    assert result(start(upgrade + PROBE)) == COMPILED
    assert not cached_in(tmp_path)


class Mixed(NamedTuple):
    flag: bool
    small: np.uint8
    single: np.float32
    nothing: None
    pair: tuple[Any, ...]
    values: Any


@kernel
def _weigh(mixed, variant, scale):
    total = 0.0
    for row in range(mixed.values.shape[0]):
        for column in range(mixed.values.shape[1]):
            total += mixed.values[row, column] * (10 * row + column)
    whole = mixed.small + variant.lanes + variant.dimensions + mixed.pair[0]
    return not mixed.flag, whole, mixed.single * np.float32(2), total * scale + mixed.pair[1]


@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda values: values[::-1, 1::2]])
def test_arguments_and_results_cross_unchanged(view):
    values = view(np.arange(12, dtype=np.int16).reshape(3, 4))
    values.flags.writeable = False
    variant = Variant(0, 2, 3, 8)
    mixed = Mixed(True, np.uint8(200), np.float32(0.25), None, (-(2**40), 0.1), values)
    rows, columns = np.indices(values.shape)
    expected = False, 211 - 2**40, 0.5, (values * (10 * rows + columns)).sum() * 1.5 + 0.1
    assert (
        _weigh(mixed, variant, 1.5) == _weigh(scale=1.5, variant=variant, mixed=mixed) == expected
    )


def test_a_kernel_that_raises_is_no_success():
    @kernel
    def count(step):
        return len(range(0, 6, step))

    assert count(2) == 3
    with pytest.raises(RuntimeError, match="failed"):
        count(0)


def test_a_function_that_the_system_lacks_does_not_end_the_process():
    with pytest.raises(RuntimeError, match="no_such_function"):
        machine.load(machine.Code("entry", b"", "", ["sqrt", "no_such_function"]))


# Prints the bit of a square that only a fused multiply-add keeps.
FMA_PROBE = """
from msseg.jit.compiling import Variant, kernel
from msseg.jit.vectors import fma, lane, splat
square_plus = kernel(lambda variant, x, y: lane(fma(splat(variant, x), x, y), 0))
print(square_plus(Variant(0, 2, 3, 8), 1 + 2**-12, -1 - 2**-11) * 2**24)
"""


def test_only_an_x86_without_fma_rounds_twice(start):
    if platform.machine() in ("x86_64", "AMD64"):
        old_cpu = start(FMA_PROBE, NUMBA_CPU_NAME="nehalem", NUMBA_CPU_FEATURES="")
        assert result(old_cpu) == ["0.0"]
        if not llvmlite.binding.get_host_cpu_features()["fma"]:
            return
    assert result(start(FMA_PROBE)) == ["1.0"]


def test_another_variant_needs_no_numba(start):
    script = (
        "import sys, numpy, msseg\n"
        "msseg.filter_image(numpy.eye(9)[..., None] * range(1, BANDS))\n"
        "print('numba' in sys.modules)"
    )
    for bands, needs_numba in (2, "True"), (6, "False"):
        assert result(start(script.replace("BANDS", str(bands)))) == [needs_numba]
