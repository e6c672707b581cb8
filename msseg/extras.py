"""The optional dependencies."""

import importlib
from typing import Any

from msseg.errors import MssegError


def load_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MssegError(
            f"{purpose} needs {module.partition('.')[0]}: "
            f'run pip install ".[{extra}]" in a clone of msseg'
        ) from error
