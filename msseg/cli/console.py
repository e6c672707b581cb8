"""Messages, progress and JSON lines, and the second process that shortens a first run."""

import contextlib
import logging
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import click

from msseg.tiling.workers import Workers

STEPS = 1000
COMPILING = "compiling for this machine; later runs skip this"

# What a second process compiles first, from `api/ahead.py`: for these options, and then for the
# command. It starts with what is needed last, so that the two seldom compile the same kernel.
KERNELS_OF_OPTIONS = {
    "outlines": ("polygons",),
    "tables": ("output", "table", "polygons", "class_map"),
    "tree": ("merge", "regions", "boundaries", "markers"),
}
KERNELS_OF_COMMANDS: dict[str, tuple[str, ...]] = {
    "filter": ("pixels", "following"),
    "segment": ("grouping", "following"),
    "sweep": ("tables", "grouping"),
    "compare": ("tables", "grouping"),
}


class Console(logging.Handler):
    """Shared by all threads. It also shows what the library logs."""

    def __init__(self, quiet: bool, inputs: int = 1) -> None:
        super().__init__()
        self._quiet = quiet
        self._has_bar = not quiet and sys.stderr.isatty()
        if self._has_bar:
            self._bar = click.progressbar(length=STEPS * inputs, label="msseg", file=sys.stderr)
        self._steps: dict[str, int] = {}
        self._noted: set[str] = set()
        self._printing = threading.RLock()

    @contextlib.contextmanager
    def attached(self) -> Iterator["Console"]:
        from msseg.jit.compiling import on_compiling

        # Decoders remark on every odd tag. What matters to the result raises an error.
        root = logging.getLogger()
        logging.getLogger("msseg").setLevel(logging.INFO)
        root.addHandler(self)
        try:
            with (
                warnings.catch_warnings(),
                second_compiler() as start_second,
                on_compiling(lambda: self.note(COMPILING)),
                on_compiling(start_second),
            ):
                warnings.filterwarnings(
                    "ignore", module="PIL|tifffile|rasterio|pyogrio|distributed"
                )
                yield self
        finally:
            root.removeHandler(self)
            if self._has_bar:
                click.echo("\r\033[K\033[?25h", err=True, nl=False)

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "msseg":
            self.note(record.getMessage())

    def progress(self, name: str, share: float) -> None:
        if self._has_bar:
            with self._printing:
                before = self._steps.get(name, 0)
                self._steps[name] = max(int(share * STEPS), before)
                self._bar.entered = True
                self._bar.update(self._steps[name] - before)

    def say(self, message: str) -> None:
        if not self._quiet:
            self._print(message, err=True)

    def note(self, message: str) -> None:
        """Say something once."""
        with self._printing:
            if message not in self._noted:
                self._noted.add(message)
                self.say(f"msseg: {message}")

    def fail(self, message: str) -> None:
        self._print(f"msseg: {message}", err=True)

    def record(self, facts: dict[str, Any]) -> None:
        import json

        self.result(json.dumps(facts))

    def result(self, line: str) -> None:
        self._print(line, err=False)

    def _print(self, line: str, err: bool) -> None:
        with self._printing:
            if self._has_bar:
                click.echo("\r\033[K", err=True, nl=False)
            click.echo(printable(line), err=err)


def printable(text: str) -> str:
    """One line, in which a file's name can send the terminal no commands."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def aligned(header: list[str], rows: list[tuple[Any, ...]]) -> str:
    cells = [
        [printable(f"{c:.10g}" if isinstance(c, float) else str(c)) for c in row]
        for row in [header, *rows]
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in cells)


@contextlib.contextmanager
def second_compiler() -> Iterator[Callable[[], None]]:
    """Gives a function that starts the process, once. It ends with this context."""
    context = click.get_current_context()
    groups = KERNELS_OF_COMMANDS.get(context.info_name or "", ())
    if context.info_name in ("segment", "objects"):
        given = {name for name, value in context.params.items() if value}
        wanted = (group for group, names in KERNELS_OF_OPTIONS.items() if given & {*names})
        groups = *wanted, *groups
    # `process.main` says that we own the process. A program that calls `run` may not want another.
    is_wanted = context.obj and Workers.of(context.params.get("threads")).count > 1
    waiting = [groups] if is_wanted else []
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
