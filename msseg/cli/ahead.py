"""On a first run, let a second process compile what the command will need later."""

import contextlib
import sys
from collections.abc import Callable, Iterator

import click

from msseg.tiling.workers import Workers

# Those of `api/ahead.py`, for each command.
STAGES = {
    "filter": ("pixels", "following"),
    "segment": ("grouping", "following"),
    "sweep": ("grouping", "tables"),
    "compare": ("grouping", "tables"),
    "objects": ("tables",),
}
NEED_TABLES = "output", "table", "polygons"


@contextlib.contextmanager
def second_compiler() -> Iterator[Callable[[], None]]:
    """Gives a function that starts the process, once. It ends with this context."""
    context = click.get_current_context()
    stages = STAGES.get(context.info_name or "", ())
    if context.info_name == "segment" and any(map(context.params.get, NEED_TABLES)):
        stages = "grouping", "tables"
    # `process.main` says that we own the process. A program that calls `run` may not want another.
    is_wanted = stages and context.obj and Workers.of(context.params.get("threads")).count > 1
    waiting = [stages] if is_wanted else []
    with contextlib.ExitStack() as stack:

        def start() -> None:
            import subprocess

            with contextlib.suppress(IndexError, OSError):
                line = sys.executable, "-P", "-m", "msseg.api.ahead", *waiting.pop()
                nowhere = subprocess.DEVNULL
                child = subprocess.Popen(line, stdin=nowhere, stdout=nowhere, stderr=nowhere)
                stack.enter_context(child)
                stack.callback(child.kill)

        yield start
