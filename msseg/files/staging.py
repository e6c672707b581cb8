"""Outputs appear whole or not at all: each is written under a hidden name, then renamed."""

import contextlib
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from msseg.errors import OutputError

_scratch_folders: set[Path] = set()
_lock = threading.Lock()


def abandon_all() -> None:
    """Remove all unfinished work and let no more appear. For a process that is about to end."""
    _lock.acquire()
    for folder in _scratch_folders:
        _remove(folder)


def _remove(folder: Path) -> None:
    # Once renamed, the folder can gain no files from threads or workers that are still busy.
    with contextlib.suppress(OSError):
        folder = folder.rename(folder.with_suffix(".gone"))
    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"cannot write {name}: {(error.strerror or str(error)).lower()}"
        ) from error


class Stage:
    """The outputs of one input, which appear together when the `with` block ends without error."""

    def __init__(self, overwrite: bool) -> None:
        self._overwrite = overwrite
        self._folders: dict[Path, Path] = {}
        self._drafts: dict[str, Path] = {}

    def scratch(self, name: str) -> Path:
        """A hidden folder on the disk of the output `name`, for as long as the stage lasts."""
        parent = Path(tempfile.gettempdir()) if name == "-" else Path(name).resolve().parent
        if parent not in self._folders:
            with writing(name), _lock:
                parent.mkdir(parents=True, exist_ok=True)
                self._folders[parent] = Path(tempfile.mkdtemp(prefix=".msseg-", dir=parent))
                _scratch_folders.add(self._folders[parent])
                # Other users' workers may write here if they may write to the folder itself.
                if name != "-":
                    with contextlib.suppress(OSError):
                        shutil.copymode(parent, self._folders[parent])
        return self._folders[parent]

    def draft(self, name: str) -> Path:
        """Where to write the output `name`."""
        return self._drafts.setdefault(name, self.scratch(name) / Path(name).name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self._publish()
        finally:
            for folder in self._folders.values():
                with _lock:
                    _remove(folder)
                    _scratch_folders.discard(folder)

    def _publish(self) -> None:
        if piped := self._drafts.pop("-", None):
            with writing("to standard output"), piped.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
                sys.stdout.buffer.flush()
        for name in self._drafts:
            if not self._overwrite and os.path.exists(name):
                raise OutputError(f"{name} appeared while we worked: add --overwrite to replace it")
        with _lock:
            for name, draft in self._drafts.items():
                with contextlib.suppress(OSError):
                    shutil.copymode(name, draft)
                with writing(name):
                    draft.replace(Path(name).resolve())
