"""The manual's examples, and the example script, run as written."""

import doctest
import inspect
import json
import os
import re
import shutil
import subprocess
import sysconfig

import numpy as np
import pytest
from scenes import ROOT, SAMPLES

import msseg

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "sample_images")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "sh")], ids=lambda page: page.name
)
def test_shell_examples(page, clone):
    done = subprocess.run(
        ["sh", "-ec", "".join(examples(page, "sh"))], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert list((clone / "out").iterdir())


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page, clone):
    names = {}
    exec("".join(examples(page, "python")), names)
    assert names["labels"].shape == names["image"].shape[: names["labels"].ndim]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()


def test_ci_runs_the_test_command_of_the_readme():
    assert examples(PAGES[0], "bash")[1] in (ROOT / ".ci/run").read_text()


def test_the_batch_script_goes_on_and_resumes(clone):
    (clone / "sample_images/bad.png").touch()
    command = ["sh", ROOT / "scripts/segment_folder.sh", "sample_images", "my results", "--hs", "3"]
    assert [subprocess.run(command, capture_output=True).returncode for _ in range(2)] == [1, 1]
    records = [
        json.loads(line) for line in (clone / "my results/log.jsonl").read_text().splitlines()
    ]
    assert [
        sum(key in record for record in records) for key in ("regions", "skipped", "error")
    ] == [10, 10, 2]


PUBLIC = {name: getattr(msseg, name) for name in msseg.__all__}
METHODS = msseg.MergeTree.cut, msseg.MergeTree.grow, msseg.MergeTree.boundaries
CALLABLES = [*filter(inspect.isfunction, PUBLIC.values()), *METHODS, msseg.MeanShift]


@pytest.mark.parametrize("function", CALLABLES, ids=lambda function: function.__name__)
def test_a_docstring_has_each_parameter_and_an_example_that_runs(function, clone):
    text = inspect.getdoc(function)
    described = re.findall(r"\w+", text[text.index("Parameters") : text.index("Examples")])
    assert inspect.signature(function).parameters.keys() - {"self", "options"} <= set(described)
    assert "Returns" in described or "Attributes" in described
    example = doctest.DocTestParser().get_doctest(text, {"msseg": msseg, "np": np}, "", None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)


def test_the_reference_lists_every_public_name():
    assert PUBLIC.keys() <= set(re.findall(r"`(\w+)", (ROOT / "docs/reference.md").read_text()))
