"""A linked plan: the tables of addresses that the driver walks."""

from dataclasses import replace
from typing import Any

import numpy as np

from kerasish.executors.native import driver
from kerasish.executors.native.driver import Header
from kerasish.executors.native.layouts import Buffer, allocate
from kerasish.executors.native.linker import Routine, link
from kerasish.executors.native.plan import HostStep, Plan
from kerasish.executors.native.target import CACHE_LINE
from kerasish.executors.native.threads import Step, pool_of

# Nothing in an arena outlives a run, so plans take turns: memory is that of the largest, times the
# number that run at once. Taking one from a list needs no lock, which a fork could leave locked.
_idle_arenas: list[np.ndarray] = []


class Runner:
    """Runs one plan. Any number of threads may call it at once."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self._pool = plan, pool_of(replace(plan.target, is_timed=False))
        self._enter = driver.entry(plan.target)
        # All that the tables point at, which must live as long as they do.
        self._kept: dict[Any, np.ndarray] = {}
        self._table = self._link(plan)
        self._arena_bytes = plan.stack_bytes + CACHE_LINE * (len(plan.passed) + 1)
        self._standing = np.zeros(len(plan.passed), np.int64)

    def _keep(self, key: Any, numbers: Any) -> int:
        self._kept[key] = np.array(numbers, np.int64)
        return int(self._kept[key].ctypes.data)

    def _link(self, plan: Plan) -> int:
        """The address of the table of `plan`."""
        words, steps, walk = list[Any](), [], driver.walk(plan.target)
        everything = [x for call in plan.calls for x in (call.routine, *call.words)]
        routines = dict.fromkeys([walk, *[x for x in everything if type(x) is Routine]])
        addresses = link(routines, plan.target)
        for call in plan.calls:
            sizes = call.items, call.chunks, call.scratch
            steps.append((addresses[call.routine], len(words), *sizes, 0))
            words += call.words
        numbers = {buffer: number for number, buffer in enumerate(plan.passed)}
        passed, inside = [], []
        for place, word in enumerate(words):
            if type(word) is int:
                continue
            words[place] = 0
            if type(word) is Routine:
                words[place] = addresses[word]
            elif isinstance(word, (Plan, HostStep)):
                words[place] = self._link(word) if isinstance(word, Plan) else id(word)
            elif word in numbers:
                passed.append((place, numbers[word]))
            elif word in plan.offsets:
                inside.append((place, plan.offsets[word]))
            elif word.constant is not None:
                words[place] = self._constant(word)
        passed.sort(key=lambda link: link[1])
        header = {
            Header.STEPS: self._keep((plan, "steps"), steps),
            Header.STEP_COUNT: len(steps),
            Header.WORDS: self._keep((plan, "words"), words),
            Header.WORD_COUNT: len(words),
            Header.LINKS: self._keep((plan, "links"), passed + inside),
            Header.MOVING_END: sum(number < plan.moving for _, number in passed),
            Header.PASSED_END: len(passed),
            Header.LINK_COUNT: len(passed) + len(inside),
            Header.FRAME_BYTES: plan.frame_bytes,
            Header.POOL: self._pool.address,
            Header.WALK: addresses[walk],
            Header.PASSED_COUNT: len(plan.passed),
        }
        return self._keep(plan, [header[field] for field in Header])

    def _constant(self, buffer: Buffer) -> int:
        if buffer not in self._kept:
            assert buffer.constant is not None
            self._kept[buffer] = buffer.layout.pack(buffer.constant)
        return int(self._kept[buffer].ctypes.data)

    def ticks(self, plan: Plan) -> list[int]:
        """The time that each call of a timed plan has taken so far, on all threads, in any unit."""
        return list(self._kept[plan, "steps"].reshape(-1, len(Step))[:, Step.TICKS])

    def __call__(self, arrays: Any, runs: int = 1, strides: np.ndarray | None = None) -> int:
        """Runs on the passed `arrays`, which move on by `strides` bytes after each run.

        The result is 0, or else 1 more than the number of the run in which a check failed.
        """
        try:
            arena = _idle_arenas.pop()
        except IndexError:
            arena = allocate(0)
        if len(arena) < self._arena_bytes:
            del arena
            arena = allocate(self._arena_bytes)
        if self.plan.is_parallel:
            self._pool.start()
        strides = self._standing if strides is None else strides
        failure = self._enter(self._table, (*arrays, strides, arena), runs)
        _idle_arenas.append(arena)
        return failure
