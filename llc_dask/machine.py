"""The cores and memory that this process may use, which a container or a scheduler can limit.

Dask knows both, but takes too long to import for `predict`.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def memory_limit() -> int:
    """The bytes that this process and its children may use between them."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for group in _groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _limits(group / name)
    return min(limits)


def core_count() -> int:
    """The cores that this process and its children can keep busy."""
    limits = [_cores_in_affinity()]
    for group in _groups("cpu"):
        version_2 = _limits(group / "cpu.max")
        version_1 = _limits(group / "cpu.cfs_quota_us") + _limits(group / "cpu.cfs_period_us")
        if len(share := version_2 or version_1) == 2:
            quota, period = share
            limits.append(math.ceil(quota / period))
    return min(limits)


def _cores_in_affinity() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    import psutil

    with suppress(AttributeError, psutil.Error):  # macOS has no affinity
        return len(psutil.Process().cpu_affinity()) or 1
    return os.cpu_count() or 1


def _groups(controller: str) -> Iterator[Path]:
    """The folders of our control group and of those above it, whose limits all apply."""
    try:
        lines = os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        # Version 2 has one tree, and names no controllers.
        if not controllers or controller in controllers.split(","):
            root = _CGROUPS / controller if controllers else _CGROUPS
            group = Path(path.lstrip("/"))
            yield from (root / folder for folder in (group, *group.parents))


def _limits(file: Path) -> list[int]:
    """The positive numbers in a file. No limit is written as "max" or as -1."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdigit() and int(word)]
    except OSError:
        return []
