"""The manual's examples, and the example script, run as written."""

import json
import os
import re
import shutil
import subprocess
import sysconfig

import pytest
from scenes import ROOT, SAMPLES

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
    ] == [9, 9, 2]
