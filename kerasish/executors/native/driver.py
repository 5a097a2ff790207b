"""The native functions that walk plans: the way in from Python, loops, branches, and the way back.

All but the first have a kernel's signature, so a loop is just another step of the plan around it.
A result other than 0 stops the run: an assert failed, or Python raised.
"""

import ctypes
from collections.abc import Callable
from enum import IntEnum
from functools import cache

from kerasish.core.dtypes import BOOL, INT32, INT64, UINT8
from kerasish.executors.native.builder import POINTER, Function, Kernel, Local, Value
from kerasish.executors.native.linker import Routine, link
from kerasish.executors.native.target import CACHE_LINE, Target
from kerasish.executors.native.threads import Step, set_float_mode, try_to_share, word


class Header(IntEnum):
    """The first words of a plan's table. A table is never written to, so callers can share it."""

    STEPS, STEP_COUNT, WORDS, WORD_COUNT, LINKS, MOVING_END, PASSED_END, LINK_COUNT = range(8)
    FRAME_BYTES, POOL, WALK, PASSED_COUNT = range(8, 12)


class Link(IntEnum):
    """A word of the kernels' arguments that is an address: that of a passed buffer `NUMBER`, or
    else the `NUMBER` of bytes into the frame. Links to buffers that move come first."""

    PLACE, NUMBER = range(2)


class Passed(IntEnum):
    """A buffer that is passed to `walk`. For item `i` it is at `BASE + START + i * STRIDE`."""

    BASE, START, STRIDE = range(3)


def _fields(record: Value, *fields: int) -> list[Value]:
    return [word(record, field).load(INT64) for field in fields]


def _stop_unless_zero(status: Value, result: Value | int = 1) -> None:
    with status.k.when(status.differs(0)):
        status.k.leave(result)


@cache
def walk(target: Target) -> Routine:
    """Runs a plan's steps once for each item. Its arguments are the table, and then `Passed`s.

    The start of scratch becomes its frame: a copy of the words, followed by the temporary buffers.
    It returns 1 more than the item that failed.
    """
    k = Function(POINTER, INT64, INT64, POINTER)
    arguments, first, last, frame = k.parameters
    table = arguments.load(POINTER)
    steps, words, links, pool = (
        word(table, field).load(POINTER)
        for field in (Header.STEPS, Header.WORDS, Header.LINKS, Header.POOL)
    )
    moving_end, passed_end = _fields(table, Header.MOVING_END, Header.PASSED_END)
    scratch = frame.at(word(table, Header.FRAME_BYTES).load(INT64), UINT8)
    with k.loop(0, *_fields(table, Header.WORD_COUNT)) as place:
        word(frame, place).store(word(words, place).load(INT64))
    with k.loop(passed_end, *_fields(table, Header.LINK_COUNT)) as row:
        place, offset = _fields(word(links, row * len(Link)), *Link)
        word(frame, place).store(frame.at(offset, UINT8))
    with k.loop(first, last) as item:
        with k.loop(0, item.equals(first).select(passed_end, moving_end)) as row:
            place, number = _fields(word(links, row * len(Link)), *Link)
            base, start, stride = _fields(word(arguments, 1 + number * len(Passed)), *Passed)
            word(frame, place).store(base + start + item * stride)
        with k.loop(0, *_fields(table, Header.STEP_COUNT)) as row:
            step = word(steps, row * len(Step))
            own = word(frame, word(step, Step.ARGUMENTS).load(INT64))
            is_done = Local(k.constant(False, BOOL))
            clock = f"llvm.read{'cycle' if target.triple.startswith('x86') else 'steady'}counter"
            began = k.call(clock, result=INT64) if target.is_timed else None
            with k.when(word(step, Step.CHUNKS).load(INT64) > 1):
                is_done.value = try_to_share(pool, step, own, scratch, target)
            with k.when(~is_done.value):
                kernel, items = word(step, Step.KERNEL).load(POINTER), _fields(step, Step.ITEMS)
                status = k.call(kernel, own, k.constant(0), *items, scratch, result=INT64)
                _stop_unless_zero(status, item + 1)
            if target.is_timed:
                word(step, Step.TICKS).atomic_add(k.call(clock, result=INT64) - began)
    return Routine(k.source())


def _walk_once(arguments: Value, scratch: Value, runs: Value | int = 1) -> Value:
    k, routine = arguments.k, word(arguments.load(POINTER), Header.WALK).load(POINTER)
    return k.call(routine, arguments, k.constant(0), k.integer(runs), scratch, result=INT64)


def _choice() -> tuple[Function, Value, Value, Value]:
    """For the arguments `flag, count`, and then those of two walks, the first `count` long."""
    k = Function(POINTER, INT64, INT64, POINTER)
    arguments = k.parameters[0]
    second = word(arguments, 2 + word(arguments, 1).load(INT64))
    return k, arguments.load(POINTER), word(arguments, 2), second


@cache
def branch() -> Routine:
    """Walks the first plan if the flag is true, and else the second."""
    k, flag, first, second = _choice()
    k.leave(_walk_once(flag.load(BOOL).select(first, second), k.parameters[3]))
    return Routine(k.source())


@cache
def repeat_while() -> Routine:
    """Walks the second plan for as long as the first sets the flag. Ctrl-C stops it."""
    k, flag, condition, body = _choice()
    rounds = Local(k.constant(0))
    with k.forever() as stop_if:
        _stop_unless_zero(_walk_once(condition, k.parameters[3]))
        stop_if(~flag.load(BOOL))
        _stop_unless_zero(_walk_once(body, k.parameters[3]))
        rounds.value += 1
        with k.when((rounds.value & 0x3FF).equals(0)):
            state = k.call("PyGILState_Ensure", result=INT32)
            status = k.call("PyErr_CheckSignals", result=INT32)
            k.call("PyGILState_Release", state)
            _stop_unless_zero(status)
    return Routine(k.source())


@cache
def call_python() -> Routine:
    """Calls the Python object that is its first argument with the address of the others."""
    k = Kernel()
    arguments = k.parameters[0]
    state = k.call("PyGILState_Ensure", result=INT32)
    address = k.call("PyLong_FromVoidPtr", word(arguments, 1), result=POINTER)
    result = k.call("PyObject_CallOneArg", arguments.load(POINTER), address, result=POINTER)
    k.call("Py_DecRef", address)
    k.call("Py_DecRef", result)
    k.call("PyGILState_Release", state)
    k.leave(result.equals(Value(k, "null", POINTER)).select(1, 0))
    return Routine(k.source())


def _entry(target: Target) -> Routine:
    k = Function(POINTER, POINTER, INT64)
    table, arrays, runs = k.parameters

    def data(number: Value) -> Value:
        # `arrays` is a tuple of NumPy arrays, whose first field is the address of their data.
        # Reading it here saves the microsecond an array that asking from Python costs.
        item = word(arrays.at(tuple.__basicsize__, UINT8), number).load(POINTER)
        return item.at(object.__basicsize__, UINT8).load(POINTER)

    (count,) = _fields(table, Header.PASSED_COUNT)
    strides, stack = data(count), data(count + 1)
    stack.store(table)
    with k.loop(0, count) as number:
        passed = word(stack, 1 + number * len(Passed))
        word(passed, Passed.BASE).store(data(number))
        word(passed, Passed.START).store(k.constant(0))
        word(passed, Passed.STRIDE).store(word(strides, number).load(INT64))
    scratch = stack.at((count + 1) * CACHE_LINE, UINT8)
    thread, mode = k.call("PyEval_SaveThread", result=POINTER), set_float_mode(k, target)
    status = _walk_once(stack, scratch, runs)
    set_float_mode(k, target, mode)
    k.call("PyEval_RestoreThread", thread)
    k.leave(status)
    return Routine(k.source())


@cache
def entry(target: Target) -> Callable[[int, tuple[object, ...], int], int]:
    """`enter(table, (*passed, strides, stack), runs)`, which lets go of the GIL while it walks.

    The stack needs a cache line for each passed array, and one more, beside the plan's needs.
    """
    (address,) = link([_entry(target)], target).values()
    # This kind of function raises the exception that a step in Python leaves behind.
    signature = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object, ctypes.c_int64)
    return signature(address)
