"""The thread pool: native threads that share the chunks of one kernel at a time.

Each thread starts on its own run of chunks, so that it keeps the same data in its cache from step
to step, and then takes what the others have left. Nobody waits for a thread that has not begun a
chunk, so a sleeping or descheduled thread only costs its share of the speed.
"""

import ctypes
import os
from enum import IntEnum
from functools import cache

import numpy as np

from kerasish.core.dtypes import INT32, INT64
from kerasish.executors.native.builder import POINTER, Function, Local, Value
from kerasish.executors.native.layouts import allocate
from kerasish.executors.native.linker import Routine, link
from kerasish.executors.native.target import SCRATCH_BYTES, Target

# An idle thread spins for some tens of microseconds, yields for a millisecond or two, and sleeps.
_SPINS = 2000
_YIELDS = 4000
# Words that different threads write lie this many apart: two cache lines, which travel as a pair.
_LINE = 16


class Step(IntEnum):
    """The words of one row of a plan. A step with no kernel is for Python to do."""

    KERNEL, ARGUMENTS, ITEMS, CHUNKS = range(4)


class _Pool(IntEnum):
    THREADS, WAIT, WAKE, YIELD, WORK = range(5)
    IS_BUSY, DONE, SLOTS = _LINE, 2 * _LINE, 3 * _LINE


class _Slot(IntEnum):
    """One thread's words. The chunks that it has left are the last `REMAINING` before `END`."""

    REMAINING, END, STEP, IS_ASLEEP, LOCK, SCRATCH, POOL, NUMBER = range(8)


def word(record: Value, field: int | Value) -> Value:
    """The address of one 8-byte word of a record."""
    return record.at(int(field) if isinstance(field, int) else field, INT64)


def _slot(pool: Value, number: Value) -> Value:
    return word(pool, number * _LINE + int(_Pool.SLOTS))


def call_kernel(step: Value, first: Value, last: Value, scratch: Value) -> Value:
    """Runs some of a step's items. The result is not 0 if an assert failed."""
    kernel, arguments = (word(step, field).load(POINTER) for field in (Step.KERNEL, Step.ARGUMENTS))
    return step.k.call(kernel, arguments, first, last, scratch, result=INT64)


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
    k = Function(POINTER, INT64, POINTER)
    pool, own, scratch = k.parameters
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
            call_kernel(step, chunk * items // chunks, (chunk + 1) * items // chunks, scratch)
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
            own, scratch = word(slot, _Slot.NUMBER).load(INT64), word(slot, _Slot.SCRATCH)
            k.call(word(pool, _Pool.WORK).load(POINTER), pool, own, scratch.load(POINTER))
            rounds.value = 0
        _idle(pool, rounds, target)
        with k.when(rounds.value > _SPINS + _YIELDS):
            word(slot, _Slot.IS_ASLEEP).atomic_store(1)
            lock, blocking = word(slot, _Slot.LOCK).load(POINTER), k.constant(1, INT32)
            k.call(word(pool, _Pool.WAIT).load(POINTER), lock, blocking)
            rounds.value = 0
    return Routine(k.source())


def try_to_share(pool: Value, step: Value, scratch: Value, target: Target) -> Value:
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
            word(slot, _Slot.END).store(end)
            word(slot, _Slot.REMAINING).atomic_store(end - start)
            with k.when((end > start) & word(slot, _Slot.IS_ASLEEP).atomic_load().equals(1)):
                word(slot, _Slot.IS_ASLEEP).atomic_store(0)
                k.call(word(pool, _Pool.WAKE).load(POINTER), word(slot, _Slot.LOCK).load(POINTER))
        k.call(word(pool, _Pool.WORK).load(POINTER), pool, k.constant(0), scratch)
        rounds = Local(k.constant(0))
        with k.forever() as stop_if:
            stop_if(word(pool, _Pool.DONE).atomic_load().equals(goal))
            _idle(pool, rounds, target)
        word(pool, _Pool.IS_BUSY).atomic_store(0)
    return is_ours


def _address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def _for_ever(size: int) -> np.ndarray:
    """Memory that outlives the interpreter, as the threads do."""
    memory = allocate(size)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))
    return memory


@cache
def start_pool(target: Target) -> int:
    """The address of the pool. The caller is thread 0; the others start here."""
    # CPython's own portable threads and locks, which work without the GIL.
    python, pointer = ctypes.pythonapi, ctypes.c_void_p
    new_lock = ctypes.CFUNCTYPE(pointer)(("PyThread_allocate_lock", python))
    acquire = ctypes.CFUNCTYPE(ctypes.c_int, pointer, ctypes.c_int)(
        ("PyThread_acquire_lock", python)
    )
    start = ctypes.CFUNCTYPE(ctypes.c_ulong, pointer, pointer)(
        ("PyThread_start_new_thread", python)
    )
    give_way = ctypes.CDLL("kernel32").SwitchToThread if os.name == "nt" else python.sched_yield
    work, worker = link([_work(), _worker(target)], target).values()

    pool = _for_ever(8 * (_Pool.SLOTS + _LINE * target.threads)).view(np.int64)
    pool[:] = 0
    pool[_Pool.THREADS], pool[_Pool.WORK] = target.threads, work
    pool[_Pool.WAIT], pool[_Pool.WAKE] = _address(acquire), _address(python.PyThread_release_lock)
    pool[_Pool.YIELD] = _address(give_way)
    for number, slot in list(enumerate(pool[_Pool.SLOTS :].reshape(-1, _LINE)))[1:]:
        slot[_Slot.LOCK] = lock = new_lock()
        acquire(lock, 1)
        slot[_Slot.SCRATCH] = _for_ever(SCRATCH_BYTES).ctypes.data
        slot[_Slot.POOL], slot[_Slot.NUMBER] = pool.ctypes.data, number
        start(worker, slot.ctypes.data)
    return int(pool.ctypes.data)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=start_pool.cache_clear)
