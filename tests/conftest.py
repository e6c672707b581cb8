import gc
import json
import os
import shlex
from dataclasses import dataclass

import imageio.v3 as iio
import pytest
from scenes import RGB

from msseg.cli import run

# Many tests start the command, which would otherwise parse all of its sources each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# As in the command. The threads of BLAS would spin, and take the other tests' cores.
gc.set_threshold(200_000)
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"


@dataclass
class Outcome:
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsysbinary):
    """Runs a command line in a fresh folder that holds in.png, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    iio.imwrite("in.png", RGB)

    def call(line, status=0):
        capsysbinary.readouterr()
        actual, (out, err) = run(shlex.split(line)), capsysbinary.readouterr()
        lines = [text for text in err.decode().splitlines(True) if "compiling" not in text]
        assert actual == status, err
        return Outcome(actual, out, "".join(lines))

    return call


@pytest.fixture
def refused(cli, tmp_path):
    """Checks that a command fails with one line that has some words, and changes no file."""

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def call(line, words, status=1):
        before, outcome = files(), cli(line, status)
        assert words in outcome.err
        assert len(outcome.err.splitlines()) == 1
        assert files() == before
        assert not list(tmp_path.rglob(".msseg-*"))

    return call
