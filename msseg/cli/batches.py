"""Run a request for each of its inputs, and print the reports."""

import contextlib
from typing import TYPE_CHECKING

from msseg.cli.console import Console
from msseg.errors import SettingError

if TYPE_CHECKING:
    from msseg.api.request import Request

TEMPLATES = """With several inputs or a folder, outputs are templates: {stem} is the input's name
without its extension, {ext} that extension, and {dir} its subfolder. A table whose name has none of
them takes the rows of all inputs. The name - is stdin or stdout.
"""


def run_batch(request: "Request", quiet: bool, as_json: bool) -> int:
    from msseg.api.jobs import plan_batch

    require_free_stdout(as_json, list(request.templates.values()))
    batch = plan_batch(request)  # before numba is loaded, so that a mistake is reported at once
    from msseg.api.batches import run_jobs
    from msseg.cli.printing import print_reports

    with (
        Console(quiet, len(batch.jobs)).attached() as console,
        contextlib.closing(run_jobs(batch.jobs, request, console.progress)) as reports,
    ):
        has_free_stdout = "-" not in request.templates.values()
        return int(print_reports(batch, reports, console, as_json, has_free_stdout) > 0)


def require_free_stdout(as_json: bool, outputs: list[str | None]) -> None:
    if as_json and "-" in outputs:
        raise SettingError("--json and an output cannot both go to standard output")
