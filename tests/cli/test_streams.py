import os
import subprocess
import sys
from pathlib import Path

import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a shell and /dev/full")
MSSEG = [sys.executable, "-m", "msseg"]


def in_shell(line, **options):
    """The exit status, and the lines on stderr."""
    command = ["sh", "-c", f'exec "$@" {line}', "sh", *MSSEG]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)
    return done.returncode, [text for text in done.stderr.splitlines() if "compiling" not in text]


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize("command", ["filter", "segment", "cluster", "compare", "sweep"])
def test_help_in_a_narrow_encoding(command, encoding):
    narrow = os.environ | {"PYTHONIOENCODING": encoding}
    shown = subprocess.check_output([*MSSEG, command, "--help"], env=narrow)
    assert b"--help" in shown
    assert b"\\u" not in shown


@needs_linux
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("--help >&-", "it is closed"),
        ("--version <&- >&-", "it is closed"),
        ("--version >/dev/full", "no space left on device"),
        ("filter in.png -o - -q >&-", "it is closed"),
        ("filter in.png -o out.png --json >/dev/full", "no space left on device"),
    ],
)
def test_an_unusable_stdout(line, reason, cli):
    status, (message,) = in_shell(line)
    assert status == 1
    assert message.endswith(f"cannot write to standard output: {reason}")


@needs_linux
def test_a_broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    outcome = in_shell("--help", stdout=writer)
    os.close(writer)
    assert outcome == (1, ["msseg: cannot write to standard output: broken pipe"])


@needs_linux
@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_lost_messages_show_in_the_status_but_stop_no_work(redirection, cli):
    assert in_shell(f"--version >/dev/null {redirection}") == (0, [])
    assert in_shell(f"--nonsense {redirection}") == (2, [])
    assert in_shell(f"filter in.png -o out.png {redirection}") == (1, [])
    assert Path("out.png").exists()


@needs_linux
@pytest.mark.parametrize("line", ["filter - -o out.png", "cluster - -o out.csv"])
def test_a_closed_stdin(line, cli):
    status, (message,) = in_shell(f"{line} <&-")
    assert status == 1
    assert message.endswith("standard input is closed")
