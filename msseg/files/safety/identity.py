"""Tell which file a name stands for, so that no output replaces an input."""

import contextlib
import os
import unicodedata
from collections.abc import Hashable
from pathlib import Path

from msseg.errors import SettingError
from msseg.files.formats import extension, is_store

SHAPEFILE_PARTS = ".shx", ".dbf", ".prj", ".cpg"


def resolved(name: str | Path) -> Path:
    """The file that writing to `name` would replace, even by a detour such as `absent/../a.png`."""
    return Path(os.path.realpath(name))  # Path.resolve can raise an error on a loop of links


def identity(name: str | Path) -> Hashable:
    """The same for all names of a file, whether it exists yet or not."""
    return _identity(resolved(name))


def _identity(path: Path) -> Hashable:
    with contextlib.suppress(OSError):
        status = path.stat()
        if status.st_ino:  # Some network and cloud drives give every file the number 0.
            return status.st_dev, status.st_ino
    if path == path.parent:
        return path
    # Only the name is left to go by. The disk may ignore case, so we do too.
    return _identity(path.parent), unicodedata.normalize("NFC", path.name).casefold()


def is_taken(output: str) -> bool:
    """Whether an output exists. Anything in its place that is not of its kind is refused."""
    path = resolved(output)
    if not os.path.lexists(path):
        return False
    if not is_replaceable(output, path):
        raise SettingError(f"{output} exists, and is not a plain file")
    return True


def is_replaceable(output: str, path: Path) -> bool:
    """A folder is only ever replaced if both it and the output are Zarr stores."""
    return os.path.isfile(path) or (extension(output).lower() == ".zarr" and is_store(path))


def shapefile_parts(name: str) -> list[Path]:
    """The files beside a shapefile that belong to it."""
    if extension(name).lower() != ".shp":
        return []
    endings = (cased for ending in SHAPEFILE_PARTS for cased in (ending, ending.upper()))
    return [path for path in map(Path(name).with_suffix, endings) if os.path.isfile(path)]
