"""On a first run, let a second process compile what the command will need later."""

import contextlib
import sys
from collections.abc import Callable, Iterator

import click

from msseg.workers import Workers

STAGES = {"segment": "grouping", "sweep": "grouping", "compare": "grouping", "objects": "tables"}


@contextlib.contextmanager
def second_compiler() -> Iterator[Callable[[], None]]:
    """Gives a function that starts the process, once. It ends with this context."""
    context = click.get_current_context()
    stage = STAGES.get(context.info_name or "")
    # `process.main` says that we own the process. A program that calls `run` may not want another.
    is_wanted = stage and context.obj and Workers.of(context.params.get("threads")).count > 1
    waiting = [str(stage)] if is_wanted else []
    with contextlib.ExitStack() as stack:

        def start() -> None:
            import subprocess

            with contextlib.suppress(IndexError, OSError):
                line = sys.executable, "-P", "-m", "msseg.api.ahead", waiting.pop()
                nowhere = subprocess.DEVNULL
                child = subprocess.Popen(line, stdin=nowhere, stdout=nowhere, stderr=nowhere)
                stack.enter_context(child)
                stack.callback(child.kill)

        yield start
