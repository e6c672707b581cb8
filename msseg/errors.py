"""The errors that msseg raises on purpose, and their words. A message is one line for a user."""

import contextlib
import importlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

OPTION = re.compile(r"(?<!\S)(-o|--[a-z]+(-[a-z]+)?)(?![^\s,:;])")


class MssegError(ValueError):
    """Something that the user can put right."""


class SettingError(MssegError):
    """A setting is out of range, or settings contradict each other."""


class KeywordError(SettingError, TypeError):
    """A function was given a keyword that it has no use for."""


class InputError(MssegError):
    """An image or table cannot be read or processed."""


class OutputError(MssegError):
    """A result cannot be stored where, or as, it was asked for."""


@contextlib.contextmanager
def naming_keywords() -> Iterator[None]:
    """Messages name options as the command line does. For a caller in Python, this respells them.

    It also serves as a decorator.
    """
    try:
        yield
    except MssegError as error:
        error.args = (OPTION.sub(_as_keyword, str(error)),)
        raise


def _as_keyword(option: re.Match[str]) -> str:
    return "output" if option[0] == "-o" else option[0][2:].replace("-", "_")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def dimensions(size: Sequence[int]) -> str:
    """Width first, as people say it."""
    return " × ".join(f"{length:,}" for length in reversed(size))


def load_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MssegError(
            f"{purpose} needs {module.partition('.')[0]}: "
            f'run pip install ".[{extra}]" in a clone of msseg'
        ) from error
