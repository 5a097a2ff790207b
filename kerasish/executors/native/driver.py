"""The one native function that Python calls: it walks a plan's steps, many times over."""

import ctypes
from collections.abc import Callable
from enum import IntEnum
from functools import cache

from kerasish.core.dtypes import INT64, UINT8
from kerasish.executors.native.builder import POINTER, Function, Local
from kerasish.executors.native.linker import Routine, link
from kerasish.executors.native.target import Target
from kerasish.executors.native.threads import Step, call_kernel, set_float_mode, try_to_share, word

FINISHED = -1


class Header(IntEnum):
    """The first words of a plan's table. `RUNS`, `RUN` and `STEP` say what to do on this call."""

    STEPS, STEP_COUNT, LINKS, LINK_COUNT, MOVING_COUNT, SCRATCH, POOL, RUNS, RUN, STEP = range(10)


class Link(IntEnum):
    """One word of a kernel's arguments that points into an array that Python passes in.

    It moves on by `STRIDE` bytes with each run. The links that may move come first.
    """

    PLACE, ARRAY, STRIDE = range(3)


def _driver(target: Target, is_parallel: bool) -> Routine:
    k = Function(POINTER, POINTER)
    table, arrays = k.parameters
    steps, links, scratch, pool = (
        word(table, field).load(POINTER)
        for field in (Header.STEPS, Header.LINKS, Header.SCRATCH, Header.POOL)
    )
    step_count, link_count, moving_count, runs, first_run, first_step = (
        word(table, field).load(INT64)
        for field in (Header.STEP_COUNT, Header.LINK_COUNT, Header.MOVING_COUNT, *list(Header)[-3:])
    )
    mode = set_float_mode(k, target)
    with k.loop(first_run, runs) as run:
        is_first = run.equals(first_run)
        with k.loop(0, is_first.select(link_count, moving_count)) as number:
            row = word(links, number * len(Link))
            # `arrays` is a tuple of NumPy arrays, whose first field is the address of their data.
            # Reading it here saves the microsecond an array that asking from Python costs.
            item = word(arrays.at(tuple.__basicsize__, UINT8), word(row, Link.ARRAY).load(INT64))
            data = item.load(POINTER).at(object.__basicsize__, UINT8).load(POINTER)
            moved = data.at(run * word(row, Link.STRIDE).load(INT64), UINT8)
            word(row, Link.PLACE).load(POINTER).store(moved)
        with k.loop(is_first.select(first_step, 0), step_count) as number:
            step = word(steps, number * len(Step))
            needs_python = Local(word(step, Step.KERNEL).load(INT64).equals(0))
            is_done = Local(needs_python.value)
            if is_parallel:
                with k.when(word(step, Step.CHUNKS).load(INT64) > 1):
                    is_done.value = try_to_share(pool, step, scratch, target)
            with k.when(~is_done.value):
                items = word(step, Step.ITEMS).load(INT64)
                needs_python.value = call_kernel(step, k.constant(0), items, scratch).differs(0)
            with k.when(needs_python.value):
                set_float_mode(k, target, mode)
                k.leave(run * step_count + number)
    set_float_mode(k, target, mode)
    k.leave(FINISHED)
    return Routine(k.source())


@cache
def driver(target: Target, is_parallel: bool) -> Callable[[int, tuple[object, ...]], int]:
    """`drive(table, arrays)`, which releases the GIL.

    It returns FINISHED, or `run * step_count + step` for a step that failed or is for Python.
    """
    (address,) = link([_driver(target, is_parallel)], target).values()
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object)(address)
