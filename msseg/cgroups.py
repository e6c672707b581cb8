"""The limits that a container or a batch system sets on this process, through Linux's cgroups.

The system's counts of cores and of free memory ignore them. Both versions of cgroups are read, and
a limit on any enclosing group holds too. Where there are no limits, the answers are infinite.
"""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ROOT = Path("/")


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
