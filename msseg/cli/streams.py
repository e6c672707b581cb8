"""Standard streams that may be closed, full, or unable to encode a character."""

import codecs
import io
import os
import select
import sys
from typing import Any, TextIO

from msseg.errors import InputError, OutputError

SPELLINGS = {"σ": "sigma", "Δ": "delta ", "×": "x", "−": "-", "’": "'", "µ": "u"}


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


def install() -> None:
    """Replace the process's streams. Call this before any file is opened."""
    codecs.register_error("msseg.spell", _spell)
    if sys.stdin is None:
        _placeholder()
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_ClosedInput()), "utf-8")
    sys.stdout = _guarded(sys.stdout, _Output)
    sys.stderr = _guarded(sys.stderr, _Messages)


def lost_messages() -> bool:
    return _Messages.has_failed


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
