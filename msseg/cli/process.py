"""The life of the process: its standard streams, exit statuses, signals, and a quick start and end.

A stream may be closed, full, or unable to encode a character.
"""

import codecs
import contextlib
import gc
import io
import os
import select
import signal
import sys
import threading
from collections.abc import Sequence
from typing import Any, NoReturn, TextIO

import click

from msseg.cli.commands import msseg
from msseg.cli.console import printable
from msseg.errors import InputError, MssegError, OutputError, SettingError

SPELLINGS = {"σ": "sigma", "Δ": "delta ", "×": "x", "−": "-", "’": "'", "µ": "u"}


def run(arguments: Sequence[str] | None = None, owns_process: bool = False) -> int:
    """Run a command, and return its exit status."""
    try:
        status = int(msseg.main(arguments, "msseg", standalone_mode=False, obj=owns_process) or 0)
        if status == 0:
            sys.stdout.flush()  # It is no success until the last bytes are out.
        return status
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except SystemExit as end:  # shell completion
        return int(end.code or 0)
    except click.UsageError as error:
        message = error.format_message()
        status = 2
    except MssegError as error:
        message = str(error)
        status = 2 if isinstance(error, SettingError) else 1
    except MemoryError:
        message, status = "not enough memory", 1
    click.echo(f"msseg: {printable(' '.join(message.splitlines()))}", err=True)
    return status


def main() -> NoReturn:
    _install_streams()
    # Our threads do the work. OpenBLAS would start one per core, and let them spin.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(200_000)  # Imports make many objects, and little garbage.
    for name in "SIGINT", "SIGTERM", "SIGHUP":
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)

    # Only the main thread hears signals, and not during a long call into a library.
    statuses: list[int] = []
    worker = threading.Thread(target=lambda: statuses.append(run(owns_process=True)), daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.1)
    sys.stderr.flush()
    status = statuses[0] if statuses else 1
    os._exit(status or int(_Messages.has_failed))  # skips taking the modules apart


def _stop(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    from msseg.files.safety.staging import abandon_all

    abandon_all()
    with contextlib.suppress(OSError):
        os.write(2, b"\033[?25h\n" * os.isatty(2) + b"msseg: interrupted\n")  # shows the cursor
    os._exit(128 + number)


class _ClosedInput(io.RawIOBase):
    def readable(self) -> bool:
        return True

    def readinto(self, _: Any) -> int:
        raise InputError("standard input is closed")


class _Output(io.FileIO):
    """Raises our own error, because click ends without a word on a broken pipe."""

    def write(self, data: Any) -> int:
        try:
            while True:
                written: int | None = super().write(data)
                if written is not None:
                    return written
                select.select([], [self], [])  # The parent left the pipe non-blocking.
        except OSError as error:
            reason = "it is closed" if sys.__stdout__ is None else str(error.strerror).lower()
            raise OutputError(f"cannot write to standard output: {reason}") from error


class _Messages(_Output):
    """A failure here can be reported nowhere, so the work goes on and the exit status tells."""

    has_failed = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OutputError:
            _Messages.has_failed = True
            return len(data)


def _install_streams() -> None:
    """Replace the process's streams. Call this before any file is opened."""
    codecs.register_error("msseg.spell", _spell)
    if sys.stdin is None:
        _placeholder()
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_ClosedInput()), "utf-8")
    sys.stdout = _guarded(sys.stdout, _Output)
    sys.stderr = _guarded(sys.stderr, _Messages)


def _guarded(stream: TextIO | None, kind: type[_Output]) -> TextIO:
    if stream and os.name == "nt" and stream.isatty():
        return stream  # Python writes to a Windows console in Unicode, by calls of its own.
    raw = kind(stream.fileno() if stream else _placeholder(), "w", closefd=False)
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, "msseg.spell", line_buffering=True)


def _placeholder() -> int:
    """Take the lowest free descriptor, which is the closed stream's, and refuse writes to it.

    Otherwise an output file would get that number, and with it whatever a C library prints.
    """
    return os.open(os.devnull, os.O_RDONLY)


def _spell(error: UnicodeError) -> tuple[str, int]:
    """Write our own symbols in ASCII, and any other character as an escape."""
    assert isinstance(error, UnicodeEncodeError)
    characters = error.object[error.start : error.end]
    return "".join(SPELLINGS.get(c, ascii(c)[1:-1]) for c in characters), error.end
