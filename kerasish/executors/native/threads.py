"""The thread pool: native threads that share the chunks of one kernel at a time.

Each thread starts on its own run of chunks, so that it keeps the same data in its cache from step
to step, and then takes what the others have left. Nobody waits for a thread that has not begun a
chunk, so a sleeping or descheduled thread only costs its share of the speed.
"""

import ctypes
import os
import threading
from enum import IntEnum
from functools import cache

import numpy as np

from kerasish.core.dtypes import INT32, INT64, UINT8
from kerasish.executors.native.builder import POINTER, Function, Local, Value
from kerasish.executors.native.layouts import allocate
from kerasish.executors.native.linker import Routine, link
from kerasish.executors.native.target import Target

# An idle thread spins for some tens of microseconds, yields for a millisecond or two, and sleeps.
_SPINS = 2000
_YIELDS = 4000
# Words that different threads write lie this many apart: two cache lines, which travel as a pair.
_LINE = 16


class Step(IntEnum):
    """A row of a plan's table. `ARGUMENTS` counts words, and `SCRATCH` a thread's bytes."""

    KERNEL, ARGUMENTS, ITEMS, CHUNKS, SCRATCH, TICKS = range(6)


class _Pool(IntEnum):
    THREADS, WAIT, WAKE, YIELD, WORK = range(5)
    IS_BUSY, DONE, SLOTS = _LINE, 2 * _LINE, 3 * _LINE


class _Slot(IntEnum):
    """One thread's words. The chunks that it has left are the last `REMAINING` before `END`."""

    REMAINING, END, STEP, ARGUMENTS, SCRATCH, IS_ASLEEP, LOCK, POOL, NUMBER = range(9)


def word(record: Value, field: int | Value) -> Value:
    """The address of one 8-byte word of a record."""
    return record.at(int(field) if isinstance(field, int) else field, INT64)


def _slot(pool: Value, number: Value) -> Value:
    return word(pool, number * _LINE + int(_Pool.SLOTS))


def set_float_mode(k: Function, target: Target, mode: Value | None = None) -> Value:
    """Sets the floating-point mode and returns the old one. By default, denormals become zero:
    an optimizer's moments decay into them, and they are many times slower."""
    if target.triple.startswith("x86"):
        register = Local(k.constant(0, INT32))
        k.call("llvm.x86.sse.stmxcsr", register.address)
        old = register.value
        register.value = old | 0x8040 if mode is None else mode
        k.call("llvm.x86.sse.ldmxcsr", register.address)
    else:
        old = k.call("llvm.aarch64.get.fpcr", result=INT64)
        k.call("llvm.aarch64.set.fpcr", old | 1 << 24 if mode is None else mode)
    return old


def _idle(pool: Value, rounds: Local, target: Target) -> None:
    """One round of waiting for another thread."""
    k = pool.k
    rounds.value += 1
    if target.triple.startswith("x86"):
        k.call("llvm.x86.sse2.pause")
    with k.when(rounds.value > _SPINS):
        k.call(word(pool, _Pool.YIELD).load(POINTER))


def _work() -> Routine:
    """Does chunks until nobody has any left."""
    k = Function(POINTER, INT64)
    pool, own = k.parameters
    threads, done = word(pool, _Pool.THREADS).load(INT64), Local(k.constant(0))
    with k.loop(own, own + threads) as number, k.forever() as stop_if:
        slot = _slot(pool, (number < threads).select(number, number - threads))
        remaining = word(slot, _Slot.REMAINING).atomic_load()
        stop_if(remaining <= 0)
        with k.when(word(slot, _Slot.REMAINING).compare_and_swap(remaining, remaining - 1)):
            # The step cannot end without this chunk, so the slot's other words are still its own.
            step, end = word(slot, _Slot.STEP).load(POINTER), word(slot, _Slot.END).load(INT64)
            items, chunks = word(step, Step.ITEMS).load(INT64), word(step, Step.CHUNKS).load(INT64)
            chunk = end - remaining
            first, last = chunk * items // chunks, (chunk + 1) * items // chunks
            scratch = word(slot, _Slot.SCRATCH).load(POINTER)
            scratch = scratch.at(own * word(step, Step.SCRATCH).load(INT64), UINT8)
            arguments = word(slot, _Slot.ARGUMENTS).load(POINTER)
            k.call(word(step, Step.KERNEL).load(POINTER), arguments, first, last, scratch)
            done.value += 1
    with k.when(done.value > 0):
        word(pool, _Pool.DONE).atomic_add(done.value)
    return Routine(k.source())


def _worker(target: Target) -> Routine:
    """The whole life of a thread. It never touches Python."""
    k = Function(POINTER)
    (slot,) = k.parameters
    set_float_mode(k, target)
    pool, rounds = word(slot, _Slot.POOL).load(POINTER), Local(k.constant(0))
    with k.forever():
        with k.when(word(slot, _Slot.REMAINING).atomic_load() > 0):
            k.call(word(pool, _Pool.WORK).load(POINTER), pool, word(slot, _Slot.NUMBER).load(INT64))
            rounds.value = 0
        _idle(pool, rounds, target)
        with k.when(rounds.value > _SPINS + _YIELDS):
            word(slot, _Slot.IS_ASLEEP).atomic_store(1)
            lock, blocking = word(slot, _Slot.LOCK).load(POINTER), k.constant(1, INT32)
            k.call(word(pool, _Pool.WAIT).load(POINTER), lock, blocking)
            rounds.value = 0
    return Routine(k.source())


def try_to_share(
    pool: Value, step: Value, arguments: Value, scratch: Value, target: Target
) -> Value:
    """Emits code that runs `step` on all threads. It is false if another caller has the pool."""
    k, chunks = pool.k, word(step, Step.CHUNKS).load(INT64)
    is_ours = word(pool, _Pool.IS_BUSY).compare_and_swap(0, 1)
    with k.when(is_ours):
        threads = word(pool, _Pool.THREADS).load(INT64)
        goal = word(pool, _Pool.DONE).atomic_load() + chunks
        with k.loop(0, threads) as number:
            slot = _slot(pool, number)
            start, end = ((n * chunks + threads - 1) // threads for n in (number, number + 1))
            word(slot, _Slot.STEP).store(step)
            word(slot, _Slot.ARGUMENTS).store(arguments)
            word(slot, _Slot.SCRATCH).store(scratch)
            word(slot, _Slot.END).store(end)
            word(slot, _Slot.REMAINING).atomic_store(end - start)
            with k.when((end > start) & word(slot, _Slot.IS_ASLEEP).atomic_load().equals(1)):
                word(slot, _Slot.IS_ASLEEP).atomic_store(0)
                k.call(word(pool, _Pool.WAKE).load(POINTER), word(slot, _Slot.LOCK).load(POINTER))
        k.call(word(pool, _Pool.WORK).load(POINTER), pool, k.constant(0))
        rounds = Local(k.constant(0))
        with k.forever() as stop_if:
            stop_if(word(pool, _Pool.DONE).atomic_load().equals(goal))
            _idle(pool, rounds, target)
        word(pool, _Pool.IS_BUSY).atomic_store(0)
    return is_ours


def python_function(name: str) -> int:
    """The address of a function of CPython's own C interface."""
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


class Pool:
    """The words that the threads share. The caller is thread 0, and `start` starts the others."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._words = allocate(8 * (_Pool.SLOTS + _LINE * target.threads)).view(np.int64)
        # The threads outlive the interpreter, and so must their memory.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._words))
        self.address: int = self._words.ctypes.data
        self._forget_threads()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_threads)

    def _forget_threads(self) -> None:
        # Until the threads exist the pool looks busy, so that callers do their own work.
        self._words[:] = 0
        self._words[_Pool.IS_BUSY] = 1
        self._starting = threading.Lock()

    def start(self) -> None:
        """Starts the threads, unless that has been done in this process."""
        if not self._starting.acquire(blocking=False):
            return
        # CPython's own portable threads and locks, which work without the GIL.
        pointer, pool, target = ctypes.c_void_p, self._words, self._target
        wait = python_function("PyThread_acquire_lock")
        new_lock = ctypes.CFUNCTYPE(pointer)(python_function("PyThread_allocate_lock"))
        start = ctypes.CFUNCTYPE(None, pointer, pointer)(
            python_function("PyThread_start_new_thread")
        )
        is_windows = os.name == "nt"
        give_way = (
            ctypes.CDLL("kernel32").SwitchToThread if is_windows else ctypes.CDLL(None).sched_yield
        )
        work, worker = link([_work(), _worker(target)], target).values()
        pool[_Pool.THREADS], pool[_Pool.WORK] = target.threads, work
        pool[_Pool.WAIT], pool[_Pool.WAKE] = wait, python_function("PyThread_release_lock")
        pool[_Pool.YIELD] = ctypes.cast(give_way, pointer).value or 0
        for number, slot in list(enumerate(pool[_Pool.SLOTS :].reshape(-1, _LINE)))[1:]:
            slot[_Slot.LOCK] = lock = new_lock()
            ctypes.CFUNCTYPE(None, pointer, ctypes.c_int)(wait)(lock, 1)
            slot[_Slot.POOL], slot[_Slot.NUMBER] = self.address, number
            start(worker, slot.ctypes.data)
        pool[_Pool.IS_BUSY] = 0


@cache
def pool_of(target: Target) -> Pool:
    """The one pool of a target."""
    return Pool(target)
