"""The CPU quota and memory limit of a Linux container or service, which the count of cores and `ulimit` don't show."""

import math
import os
from collections.abc import Iterator

MEMBERSHIP = "/proc/self/cgroup"  # lines of "number:controllers:path"; version 2 names no controllers
MOUNT = "/sys/fs/cgroup"


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _groups(controller: str) -> Iterator[str]:
    """The folder of the process's control group, and of each group above it, since their limits hold too."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            names = [name for name in path.split("/") if name]
            for depth in range(len(names) + 1):
                yield os.path.join(MOUNT, controller if controllers else "", *names[:depth])


def _numbers(folder: str, *names: str) -> list[int]:
    """Those in the files that exist. "max" and -1, which mean no limit, are left out."""
    words = [word for name in names for word in _text(os.path.join(folder, name)).split()]
    return [int(word) for word in words if word.isdecimal()]


def cpu_quota() -> int | None:
    """In cores, rounded up."""
    quotas = []
    for folder in _groups("cpu"):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def memory_limit() -> int | None:
    """In bytes."""
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    return min((limit for folder in _groups("memory") for limit in _numbers(folder, *names)), default=None)
