"""Refuses large allocations that Linux would grant, only to kill the process when they are used."""

import math
import re
from contextlib import suppress
from pathlib import Path

# Smaller allocations are too frequent to look, and leave plenty of chances to stop.
_SMALLEST_CHECKED = 1 << 22
_ROOT = Path("/")
# A container's limit and what it holds that cannot be dropped, under cgroup v2 and v1.
_LIMITS = [("memory.max", "anon"), ("memory/memory.limit_in_bytes", "total_rss")]


def _total(path: Path, *fields: str) -> int:
    return sum(map(int, re.findall(rf"(?m)^(?:{'|'.join(fields)}):? +(\d+)", path.read_text())))


def free_bytes() -> float:
    """How much more this process can use. It is infinite where the system does not say."""
    free, swap = math.inf, 0
    with suppress(OSError):
        swap = 1024 * _total(info := _ROOT / "proc/meminfo", "SwapFree")
        free = 1024 * _total(info, "MemAvailable") or free
    for name, field in _LIMITS:
        limit = _ROOT / "sys/fs/cgroup" / name
        with suppress(OSError, ValueError):  # No limit is spelt "max".
            free = min(free, int(limit.read_text()) - _total(limit.with_name("memory.stat"), field))
    return free + swap


def require(size: int, purpose: str) -> None:
    """Raises `MemoryError` unless `size` more bytes fit in memory."""
    if size >= _SMALLEST_CHECKED and size > (free := free_bytes()):
        raise MemoryError(
            f"{purpose} needs {size / 1e6:,.0f} MB, but only {free / 1e6:,.0f} MB of memory are "
            "free. Use a smaller model or a smaller batch_size."
        )
