"""Which code this process runs. The package imports this first, before an upgrade can intervene."""

import hashlib
import os

_PACKAGE = __file__.removesuffix(os.path.join("jit", "sources.py"))  # noqa: PTH118
# No kernel is defined in these folders and files, or uses anything from them.
_WITHOUT_KERNELS = {"api", "cli", "jobs", "stages", "read", "write", "safety", "vectors"}
_WITHOUT_KERNELS |= {"formats.py", "__pycache__"}


def _computing_modules(folder: str) -> list[str]:
    paths = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name in _WITHOUT_KERNELS or entry.name[0] == ".":  # as an editor's lock file is
            continue
        if entry.name.endswith(".py"):
            paths.append(entry.path)
        elif entry.is_dir():
            paths += _computing_modules(entry.path)
    return paths


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_mtime_ns, status.st_size


def _digest() -> str:
    digest = hashlib.sha256()
    for path in _STAMPS:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  (pathlib is slow to start)
            digest.update(file.read())
    return digest.hexdigest()


_STAMPS = {path: _stamp(path) for path in _computing_modules(_PACKAGE)}
DIGEST = _digest()


def are_unchanged(*paths: str) -> bool:
    """Whether `DIGEST` still holds for these modules, or for all, which may be imported later.

    It never holds for a file that it does not cover.
    """
    try:
        return all(_stamp(path) == _STAMPS.get(path) for path in paths or _STAMPS)
    except OSError:
        return False
