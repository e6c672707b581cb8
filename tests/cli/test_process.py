import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile

from msseg.api import ahead
from msseg.features import conversion
from msseg.files.tables import decimals
from msseg.hierarchy import agglomeration
from msseg.regions import graph, joining, simplifying, statistics
from msseg.solvers import exact, following

MSSEG = [sys.executable, "-m", "msseg"]


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "msseg", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_only_what_is_needed_is_imported(cli):
    assert not imported("--help") & {"numpy", "numba"}
    assert not imported("segment", "in.png", "-o", "out.png") & {
        "sklearn",
        "skimage",
        "rasterio",
        "dask",
    }


def test_shell_completion():
    asked = {
        "_MSSEG_COMPLETE": "bash_complete",
        "COMP_WORDS": "msseg segment --solver f",
        "COMP_CWORD": "3",
    }
    assert subprocess.check_output(MSSEG, env=os.environ | asked, text=True) == "plain,fdms\n"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing(number, tmp_path):
    tifffile.imwrite(
        tmp_path / "in.tif", np.random.default_rng(0).integers(0, 30, (2000, 2000), np.uint8)
    )
    command = [
        *MSSEG,
        "segment",
        "in.tif",
        "--hs",
        "60",
        "--tile",
        "64",
        "--labels",
        "out.tif",
        "-q",
    ]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(tmp_path.glob(".msseg-*/tile-*")) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(number)
        assert process.communicate()[1] == b"msseg: interrupted\n"
    assert process.returncode == 128 + number
    assert [path.name for path in tmp_path.iterdir()] == ["in.tif"]


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal")
def test_a_terminal_shows_progress(cli):
    screen, terminal = os.openpty()
    subprocess.run([*MSSEG, "segment", "in.png", "-o", "out.png"], stderr=terminal, check=True)
    shown = os.read(screen, 100_000)
    os.close(screen)
    os.close(terminal)
    assert b"100%" in shown
    assert b"5 regions" in shown
    assert Path("out.png").exists()


@pytest.mark.parametrize(
    "line",
    ["filter in.png -o o.png", "segment in.png -o o.png --table t.csv"],
)
def test_a_plain_run_imports_no_heavy_library(line, cli):
    cli(line)  # Compiling would import more.
    command = [sys.executable, "-X", "importtime", "-m", "msseg", *line.split(), "-f"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    for library in "scipy.sparse", "scipy.spatial", "scipy.ndimage", "skimage", "shapely", "numba":
        assert f" {library}\n" not in imports


def test_the_second_process_compiles_what_a_command_needs(cli):
    cli("segment in.png --table t.csv")
    kernels = joining._rejoin, graph._list_borders, statistics._add_rows, decimals._format_rows
    cli("filter in.png -o out.png --search pooled")
    kernels += following._follow, conversion.to_pixels
    cli("segment in.png --regions 2 --polygons p.svg")
    kernels += exact._search, agglomeration._agglomerate, simplifying._drop_nodes
    known = [list(kernel.signatures) for kernel in kernels]
    for compile_group in ahead.KERNEL_GROUPS.values():
        compile_group()
    assert [list(kernel.signatures) for kernel in kernels] == known
