"""The life of the process: exit statuses, signals, and a quick start and end."""

import contextlib
import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

import click

from msseg.cli import streams
from msseg.cli.commands import msseg
from msseg.cli.console import printable
from msseg.errors import MssegError, SettingError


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
    streams.install()
    # Our threads do the work. OpenBLAS would start one per core, and let them spin.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(200_000)  # Collections would take a fifth of the time of importing numba.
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
    os._exit(status or int(streams.lost_messages()))  # skips taking numba's modules apart


def _stop(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    from msseg.files.safety.staging import abandon_all

    abandon_all()
    with contextlib.suppress(OSError):
        os.write(2, b"\033[?25h\n" * os.isatty(2) + b"msseg: interrupted\n")  # shows the cursor
    os._exit(128 + number)
