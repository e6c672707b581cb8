"""Which code this process runs. The package imports this first, before an upgrade can intervene."""

import hashlib
import os
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_WITHOUT_KERNELS = ("api", "cli", "jobs", "stages", "read", "write", "safety", "vectors")  # folders


def _computing_modules() -> list[Path]:
    paths = []
    for folder, subfolders, names in os.walk(_PACKAGE):
        subfolders[:] = set(subfolders) - {*_WITHOUT_KERNELS, "__pycache__"}
        # An editor's hidden lock file may end in .py too.
        paths += [Path(folder, name) for name in names if name.endswith(".py") and name[0] != "."]
    return sorted(paths)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


_STAMPS = {path: _stamp(path) for path in _computing_modules()}
DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _STAMPS)).hexdigest()


def are_unchanged() -> bool:
    """Whether `DIGEST` also holds for the modules that were imported later, on first use."""
    try:
        return all(_stamp(path) == stamp for path, stamp in _STAMPS.items())
    except OSError:
        return False
