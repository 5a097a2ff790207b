"""Refuses large allocations that Linux would grant, only to kill the process when they are used."""

import math
import re
from contextlib import suppress

# Smaller allocations are too frequent to look, and leave plenty of chances to stop.
_SMALLEST_CHECKED = 1 << 22
_ROOT = ""
# A container's limit and what it holds that cannot be dropped, under cgroup v2 and v1.
_LIMITS = [("", "max", "anon"), ("memory/", "limit_in_bytes", "total_rss")]


def _read(path: str, label: str = "") -> int:
    """The number that follows `label` at the start of a line, or 0."""
    with open(_ROOT + path) as file:
        found = re.search(rf"(?m)^{label}(\d+)", file.read().replace(" ", ""))
    return int(found[1]) if found else 0


def free_bytes() -> float:
    """How much more this process can use. It is infinite where the system does not say."""
    free, swap = math.inf, 0
    with suppress(OSError):
        swap = 1024 * _read("/proc/meminfo", "SwapFree:")
        free = 1024 * _read("/proc/meminfo", "MemAvailable:") or free
    for folder, name, held in _LIMITS:
        stem = f"/sys/fs/cgroup/{folder}memory."
        with suppress(OSError):
            if limit := _read(stem + name):  # No limit is spelt "max".
                free = min(free, limit - _read(stem + "stat", held))
    return free + swap


def require(size: int, purpose: str) -> None:
    """Raises `MemoryError` unless `size` more bytes fit in memory."""
    if size >= _SMALLEST_CHECKED and size > (free := free_bytes()):
        raise MemoryError(
            f"{purpose} needs {size / 1e6:,.0f} MB, but only {free / 1e6:,.0f} MB of memory are "
            "free. Use a smaller model or a smaller batch_size."
        )
