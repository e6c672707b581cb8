"""The cores and the memory that a run may use: under a container's limits, and under --memory."""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from msseg.errors import InputError, dimensions
from msseg.records import Record

ROOT = Path("/")
PROCESS_BYTES = 250_000_000  # Python, numba and the codecs
SURELY_FREE = 100_000_000


def cores() -> float:
    """How many cores' worth of time the process may use."""
    shares = [math.inf]
    for group in _groups("cpu"):
        version_1 = _read(group / "cpu.cfs_quota_us") + _read(group / "cpu.cfs_period_us")
        match (_read(group / "cpu.max") or version_1).split():
            case [quota, period] if quota.isdigit():  # "max" and -1 mean no limit
                shares.append(int(quota) / int(period))
    return min(shares)


def free_memory() -> float:
    """How many more bytes the process may take."""
    return min(map(_free_memory_of, _groups("memory")), default=math.inf)


def _free_memory_of(group: Path) -> float:
    words = _read(group / "memory.stat").split()
    counts = dict(zip(words[::2], map(int, words[1::2]), strict=False))
    # Version 1 also tells of limits on groups that the container cannot see.
    limits = [counts.get("hierarchical_memory_limit", math.inf)]
    limits += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    used = sum(_numbers(group, "memory.current", "memory.usage_in_bytes"))
    # Cached files count as used, but the kernel drops them when memory is wanted.
    cached = sum(
        counts.get(f"total_{name}", counts.get(name, 0))
        for name in ("active_file", "inactive_file")
    )
    return max(min(limits) - max(used - cached, 0), 0)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group, and of the visible groups that enclose it."""
    memberships: dict[str, PurePosixPath] = {}  # by controller, which is "" in version 2
    for line in _read(ROOT / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        memberships |= dict.fromkeys(controllers.split(","), PurePosixPath(path))

    for line in _read(ROOT / "proc/self/mountinfo").splitlines():
        match line.split(" "):
            case [_, _, _, top, mount, *_, "-", "cgroup2", _, _]:
                own = memberships.get("")
            case [_, _, _, top, mount, *_, "-", "cgroup", _, options]:
                own = memberships.get(controller) if controller in options.split(",") else None
            case _:
                continue
        # A container's mount may show only the groups from `top` down.
        top = top.replace(r"\134", "\\")  # mountinfo escapes the backslashes in systemd's names
        if own and own.is_relative_to(top):
            below = own.relative_to(top)
            yield from (ROOT / mount.lstrip("/") / part for part in (below, *below.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """What the files hold, of those that exist and do not say "max"."""
    texts = [_read(group / name).strip() for name in names]
    return [int(text) for text in texts if text.isdigit()]


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text("utf-8", "surrogateescape")
    return ""


class Budget(Record):
    """The memory that a run may still take."""

    memory: int | None = None  # for the whole process; None for most of what is free
    held: int = 0  # what the run is known to hold already

    @functools.cached_property
    def limit(self) -> int:
        """Bytes for images and their results."""
        if self.memory:
            return max(self.memory - PROCESS_BYTES, self.memory // 4) - self.held
        import psutil

        return int(min(psutil.virtual_memory().available, free_memory()) * 0.75)

    def less(self, held: int) -> "Budget":
        return Budget(self.memory, self.held + held)

    def fits(self, need: int) -> bool:
        return (not self.memory and need < SURELY_FREE) or need <= self.limit

    def require(self, need: int, what: str, advice: str = "--min-size or --hr") -> None:
        """Refuse to go on, if `what` would not fit. `advice` names other options to raise."""
        if not self.fits(need):
            raise InputError(
                f"{what} need {need / 1e9:.2g} GB more: raise --memory{advice and ', '}{advice}"
            )

    def refusal(self, shape: tuple[int, ...], need: int, advice: str) -> InputError:
        return InputError(
            f"{dimensions(shape[:-1])} pixels need {(need + PROCESS_BYTES) / 1e9:,.2f} GB, "
            f"more than {'--memory allows' if self.memory else 'is free'}: {advice}"
        )


class SharedBudget:
    """Keeps the jobs that run side by side under one budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._used = 0
        self._change = threading.Condition()

    @contextlib.contextmanager
    def reserved(self, need: int) -> Iterator[None]:
        with self._change:
            self._change.wait_for(lambda: not self._used or self.budget.fits(self._used + need))
            self._used += need
        try:
            yield
        finally:
            with self._change:
                self._used -= need
                self._change.notify_all()
