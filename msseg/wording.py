"""Words for messages and captions."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def dimensions(size: Sequence[int]) -> str:
    """Width first, as people say it."""
    return " × ".join(f"{length:,}" for length in reversed(size))
