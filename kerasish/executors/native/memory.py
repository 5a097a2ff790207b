"""Lays buffers out in one arena, reusing the memory of those that are no longer needed."""

from bisect import insort
from collections import defaultdict
from collections.abc import Sequence

from kerasish.executors.native.layouts import Buffer
from kerasish.executors.native.target import CACHE_LINE


def arrange(steps: Sequence[Sequence[Buffer]]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset and the arena's size, given the buffers that each step touches."""
    dying = defaultdict(list)
    for buffer, step in {b: n for n, buffers in enumerate(steps) for b in buffers}.items():
        dying[step].append(buffer)
    offsets: dict[Buffer, int] = {}
    holes: list[tuple[int, int]] = []  # Sorted `(start, stop)` pairs, none of which touch.
    top = 0
    for step, buffers in enumerate(steps):
        for buffer in buffers:
            if buffer in offsets:
                continue
            size = whole_lines(buffer.layout.bytes)
            fitting = [hole for hole in holes if hole[1] - hole[0] >= size or hole[1] == top]
            # The tightest fit; failing that, the hole at the top, which can grow.
            hole = min(fitting, key=lambda h: (h[1] - h[0] < size, h[1] - h[0]), default=None)
            start, stop = hole or (top, top)
            if hole:
                holes.remove(hole)
            if start + size < stop:
                insort(holes, (start + size, stop))
            offsets[buffer], top = start, max(top, start + size)
        for buffer in dying[step]:
            start, stop = offsets[buffer], offsets[buffer] + whole_lines(buffer.layout.bytes)
            for hole in [hole for hole in holes if hole[1] == start or hole[0] == stop]:
                holes.remove(hole)
                start, stop = min(start, hole[0]), max(stop, hole[1])
            insort(holes, (start, stop))
    return offsets, top


def whole_lines(size: int) -> int:
    """`size` bytes, rounded up to at least one whole cache line."""
    return max(1, -(-size // CACHE_LINE)) * CACHE_LINE
