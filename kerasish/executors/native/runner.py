"""A linked plan: the table of addresses that the driver walks."""

from typing import Any

import numpy as np

from kerasish.core.context import context
from kerasish.core.graph import Node
from kerasish.executors.native.driver import FINISHED, Header, Link, driver
from kerasish.executors.native.layouts import Buffer, allocate
from kerasish.executors.native.linker import Routine, link
from kerasish.executors.native.plan import Call, Plan
from kerasish.executors.native.target import SCRATCH_BYTES, Target
from kerasish.executors.native.threads import Step, start_pool


class _Arena:
    """Scratch for the calling thread, followed by the memory of a plan's temporary buffers."""

    def __init__(self, size: int) -> None:
        self.size, self.memory = size, allocate(SCRATCH_BYTES + size)
        self.address = self.memory.ctypes.data


# Nothing in an arena outlives a run, so plans take turns: memory is that of the largest, times the
# number that run at once. Taking one from a list needs no lock, which a fork could leave locked.
_idle_arenas: list[_Arena] = []


class Runner:
    """Runs one plan, for one caller at a time."""

    def __init__(self, plan: Plan, target: Target) -> None:
        self.plan, self.target = plan, target
        calls, numbers = plan.calls, {buffer: n for n, buffer in enumerate(plan.passed)}
        words = [word for call in calls for word in call.words]
        routines = [r for r in (*[call.routine for call in calls], *words) if type(r) is Routine]
        addresses: dict[Any, int] = link(dict.fromkeys(routines), target)
        addresses |= {buffer: array.ctypes.data for buffer, array in plan.constants.items()}
        buffers = [(place, word) for place, word in enumerate(words) if isinstance(word, Buffer)]

        self._words = np.array(
            [w if type(w) is int else addresses.get(w, 0) for w in words], np.int64
        )
        start = self._words.ctypes.data
        temporary = [(place, plan.offsets[b]) for place, b in buffers if b in plan.offsets]
        self._places, self._offsets = np.array(temporary, np.int64).reshape(-1, 2).T
        links = sorted((numbers[b], start + 8 * place) for place, b in buffers if b in numbers)
        self._links = np.array([(place, n, 0) for n, place in links], np.int64).reshape(
            -1, len(Link)
        )
        self._steps = np.zeros((len(calls), len(Step)), np.int64)
        for row, call in zip(self._steps, calls, strict=True):
            row[:] = addresses.get(call.routine, 0), start, call.items, call.chunks
            start += 8 * len(call.words)

        table = np.zeros(len(Header), np.int64)
        table[Header.STEPS], table[Header.STEP_COUNT] = self._steps.ctypes.data, len(calls)
        table[Header.LINKS], table[Header.LINK_COUNT] = self._links.ctypes.data, len(links)
        table[Header.RUNS] = 1
        self._table, self._address = table, table.ctypes.data
        self._is_parallel = any(call.chunks > 1 for call in calls)
        self._drive = driver(target, self._is_parallel)
        self._arena_address = 0

    def repeat(self, runs: int, strides: list[int]) -> None:
        """Makes each call `runs` runs, between which the first arrays move on by `strides` bytes."""
        moving = self._links[self._links[:, Link.ARRAY] < len(strides), Link.ARRAY]
        self._links[:, Link.STRIDE] = 0
        self._links[: len(moving), Link.STRIDE] = np.array(strides, np.int64)[moving]
        self._table[Header.MOVING_COUNT], self._table[Header.RUNS] = len(moving), runs

    def __call__(self, arrays: tuple[np.ndarray, ...]) -> tuple[int, Node] | None:
        """Runs on the `passed` arrays. If a check fails, gives that run's number and the check."""
        try:
            arena = _idle_arenas.pop()
        except IndexError:
            arena = _Arena(0)
        if arena.size < self.plan.arena_bytes:
            del arena
            arena = _Arena(self.plan.arena_bytes)
        if arena.address != self._arena_address:
            self._table[Header.SCRATCH] = self._arena_address = arena.address
            self._words[self._places] = self._offsets + (arena.address + SCRATCH_BYTES)
        if self._is_parallel:
            self._table[Header.POOL] = start_pool(self.target)
        stop = self._drive(self._address, arrays)
        failure = None if stop == FINISHED else self._resume(stop, arrays, arena)
        _idle_arenas.append(arena)
        return failure

    def _resume(self, stop: int, arrays: Any, arena: _Arena) -> tuple[int, Node] | None:
        try:
            while stop != FINISHED:
                run, step = divmod(stop, len(self._steps))
                call = self.plan.calls[step]
                if call.routine:
                    return run, call.group.roots[0].primitive.check
                self._on_host(call, arena)
                self._table[Header.RUN], self._table[Header.STEP] = run, step + 1
                stop = self._drive(self._address, arrays)
            return None
        finally:
            self._table[Header.RUN] = self._table[Header.STEP] = 0

    def _on_host(self, call: Call, arena: _Arena) -> None:
        def view(buffer: Buffer) -> np.ndarray:
            dims, dtype = buffer.layout.spec
            start = SCRATCH_BYTES + self.plan.offsets.get(buffer, 0)
            return np.ndarray(dims, dtype.numpy, arena.memory, start)

        *operands, result = map(view, call.words)
        result[...] = context.quietly(call.group.roots[0].primitive.primitive.compute, *operands)
