"""Outputs appear whole or not at all: each is written under a hidden name, then renamed."""

import contextlib
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from msseg.errors import OutputError
from msseg.files.formats import extension
from msseg.files.safety.protection import require_only_an_image
from msseg.files.safety.related import is_replaceable, resolved, stale_sidecars

_scratch_folders: set[Path] = set()
_lock = threading.Lock()


def abandon_all() -> None:
    """Remove all unfinished work and let no more appear. For a process that is about to end."""
    _lock.acquire()
    for folder in _scratch_folders:
        _remove(folder)


def _new_folder(parent: Path, prefix: str, is_shared: bool = False) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    if is_shared:  # Other users' workers may write here if they may write to the parent.
        with contextlib.suppress(OSError):
            shutil.copymode(parent, folder)
    return folder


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


def _withdraw(path: Path) -> None:
    with writing(str(path)):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


def _is_geopackage(name: str) -> bool:
    if extension(name).lower() != ".gpkg" or not os.path.isfile(name):
        return False
    with writing(name), Path(name).open("rb") as file:
        return file.read(15) == b"SQLite format 3"


def _copy_database(name: str, copy: Path) -> list[int]:
    """Through SQLite, since a GIS that has it open keeps the latest edits in a file beside it."""
    import sqlite3

    try:
        with (
            contextlib.closing(sqlite3.connect(resolved(name))) as old,
            contextlib.closing(sqlite3.connect(copy)) as new,
        ):
            old.execute("SELECT 1 FROM sqlite_master")  # `backup` would wait for ever on a lock.
            old.backup(new)
    except sqlite3.Error as error:
        raise OutputError(f"cannot keep the other layers of {name}: {error}") from error
    return _stamp(name)


def _stamp(database: str) -> list[int]:
    """It changes with each edit."""
    paths = resolved(database), Path(f"{resolved(database)}-wal")
    return [path.stat().st_mtime_ns for path in paths if path.exists() and path.stat().st_size]


class Drafts:
    """The outputs of one input, which appear together when the `with` block ends without error.

    With `overwrite`, the sidecars of the old outputs go in the same step. If any part of that step
    fails, the rest is undone. Call `protect_inputs` first: drafts do not know the inputs.
    """

    def __init__(self, overwrite: bool) -> None:
        self._overwrite = overwrite
        self._folders: dict[Path, Path] = {}
        self._drafts: dict[str, Path] = {}
        self._copied: dict[str, list[int]] = {}  # the `_stamp` of each GeoPackage at its copying

    def scratch(self, name: str) -> Path:
        """A hidden folder on the disk of the output `name`, for as long as the drafts last."""
        parent = Path(tempfile.gettempdir()) if name == "-" else resolved(name).parent
        return self._scratch_in(parent, name)

    def _scratch_in(self, parent: Path, name: str) -> Path:
        if parent not in self._folders:
            with writing(name), _lock:
                parent.mkdir(parents=True, exist_ok=True)
                self._folders[parent] = _new_folder(parent, ".msseg-", is_shared=name != "-")
                _scratch_folders.add(self._folders[parent])
        return self._folders[parent]

    def draft(self, name: str) -> Path:
        """Where to write the output `name`. An old GeoPackage is copied there, for its layers."""
        if name not in self._drafts:
            # In a folder of its own, a draft cannot clash with another, or with a scratch file.
            with writing(name):
                folder = _new_folder(self.scratch(name), "draft-", is_shared=name != "-")
            self._drafts[name] = folder / Path(name).name
            if self._overwrite and _is_geopackage(name):
                self._copied[name] = _copy_database(name, self._drafts[name])
        return self._drafts[name]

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
        piped = self._drafts.pop("-", None)
        if piped:  # first, since a slow reader must not hold up a half-finished change of files
            with writing("to standard output"), piped.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
                sys.stdout.buffer.flush()
        for name, stamp in self._copied.items():
            if _stamp(name) != stamp:
                raise OutputError(f"{name} was changed while we worked, and stays as it is")
        stale = stale_sidecars(self._drafts)
        removed = stale if self._overwrite else []
        for sidecar in removed:
            self._scratch_in(sidecar.parent, str(sidecar))
        # The lock keeps Ctrl-C waiting until all files are new, or all are old again.
        with _lock, contextlib.ExitStack() as rollback:
            for sidecar in removed:
                if os.path.lexists(sidecar):  # A disk that ignores case shows each one twice.
                    with writing(str(sidecar)):
                        backup = sidecar.replace(self._backup_path(sidecar))
                    rollback.callback(self._restore, backup, sidecar)
            for name, draft in self._drafts.items():
                with writing(name):
                    self._install(name, draft, rollback)
            rollback.pop_all()
        for sidecar in [] if self._overwrite else stale:
            logging.getLogger("msseg").info(
                "%s is older than the output that it describes; --overwrite removes it", sidecar
            )

    def _install(self, name: str, draft: Path, rollback: contextlib.ExitStack) -> None:
        path = resolved(name)
        if not os.path.lexists(path):
            draft.replace(path)
            rollback.callback(_withdraw, path)
            return
        if not self._overwrite:
            raise OutputError(f"{name} appeared while we worked: add --overwrite to replace it")
        if not is_replaceable(name, path):
            raise OutputError(f"{name} exists, and is not a plain file")
        if path.is_dir() != draft.is_dir():
            raise OutputError(f"{name} exists, and is not a Zarr store")
        require_only_an_image(name)
        with contextlib.suppress(OSError):
            shutil.copymode(path, draft)
        backup = self._backup_path(path)
        try:
            # With a hard link as the backup, the output is never missing, even after a crash.
            os.link(path, backup)
        except OSError:
            path.replace(backup)
            rollback.callback(self._restore, backup, path)
            draft.replace(path)
            rollback.callback(path.replace, draft)  # A folder can take only a free name.
        else:
            draft.replace(path)
            rollback.callback(self._restore, backup, path)

    def _backup_path(self, path: Path) -> Path:
        if path.parent not in self._folders:
            raise OutputError(f"a link to {path} changed while we worked")
        return _new_folder(self._folders[path.parent], "old-") / path.name

    def _restore(self, backup: Path, path: Path) -> None:
        try:
            backup.replace(path)
        except OSError as error:
            # The scratch folder now holds the only copy, so it must stay.
            if folder := self._folders.pop(path.parent, None):
                _scratch_folders.discard(folder)
            raise OutputError(f"cannot put the old {path} back: it is kept as {backup}") from error
