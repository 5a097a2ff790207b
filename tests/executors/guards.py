"""Guard bytes around all that native code may touch, to catch a stray read or write."""

import ctypes
import mmap
import os
from unittest import mock

import numpy as np

from kerasish.executors.native import driver, memory, plan
from kerasish.executors.native.executable import NativeExecutable
from kerasish.executors.native.target import CACHE_LINE

# As floats these bytes are NaN, so reading memory that nothing has written spoils the result.
POISON = 0xFF
MARGIN = 4 * CACHE_LINE


class Guarded:
    """A copy of an array between guard bytes. A user's array ends at a page that cannot be read."""

    def __init__(self, array, is_users):
        after = 0 if is_users else MARGIN + -array.nbytes % CACHE_LINE
        size = -(-(MARGIN + array.nbytes + after) // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
        if os.name == "posix":
            fence = ctypes.c_void_p(pages.ctypes.data + size)
            assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        start, stop = size - after - array.nbytes, size - after
        pages[:size] = POISON
        self.margins = pages[:start], pages[stop:size]
        self.array = pages[start:stop].view(array.dtype).reshape(array.shape)
        self.array[...] = array

    def is_whole(self):
        return all((margin == POISON).all() for margin in self.margins)


class FrameGuard(plan.HostStep):
    """The first step of a plan poisons its buffers, and the last looks at the bytes after each."""

    def __init__(self, buffers, is_last, faults):
        self.buffers, self.is_last, self.faults = buffers, is_last, faults

    def __call__(self, address):
        addresses = (ctypes.c_int64 * len(self.buffers)).from_address(address)
        for at, buffer in zip(addresses, self.buffers, strict=True):
            size = buffer.layout.bytes
            if not self.is_last:
                ctypes.memset(at, POISON, size + MARGIN)
            elif ctypes.string_at(at + size, MARGIN).strip(bytes([POISON])):
                self.faults.append(f"past a buffer of {buffer.layout.spec}")


class GuardedExecutable(NativeExecutable):
    """Asserts after each run that nothing outside the results, state and arena was written.

    With `apart`, the arena's buffers have guards between them too, and so never share memory.
    """

    def __init__(self, graph, target, apart):
        super().__init__(graph, target)
        self.faults, lay_out, whole_lines = [], plan.Plan.__post_init__, memory.whole_lines

        def lay_out_apart(each):
            lay_out(each)
            buffers = list(each.offsets)
            first, last = (
                plan.Call(None, driver.call_python(), [FrameGuard(buffers, end, self.faults)])
                for end in (False, True)
            )
            for call in first, last:
                call.words.extend(buffers)
            each.calls = [first, *each.calls, last]
            with mock.patch.object(memory, "whole_lines", lambda n: whole_lines(n) + MARGIN):
                lay_out(each)

        with mock.patch.object(plan.Plan, "__post_init__", lay_out_apart if apart else lay_out):
            self.enter, self.runner._enter = self.runner._enter, self.enter_guarded

    def enter_guarded(self, table, arrays, runs):
        *passed, strides, _ = arrays
        given, returned = len(self.graph.arguments), len(self.graph.outputs)
        copies = [Guarded(array, n < given + returned) for n, array in enumerate(passed)]
        for output in copies[given : given + returned]:
            output.array.reshape(-1).view(np.uint8)[:] = POISON
        arena = Guarded(np.full(self.runner._arena_bytes, POISON, np.uint8), False)
        failure = self.enter(table, (*[copy.array for copy in copies], strides, arena.array), runs)
        assert not self.faults, f"A kernel wrote {self.faults[0]}."
        assert arena.is_whole(), "A kernel wrote outside the arena."
        may_change = [False] * given + [True] * returned + self._writes
        for number, (array, copy) in enumerate(zip(passed, copies, strict=True)):
            assert copy.is_whole(), f"A kernel wrote outside array {number}."
            if may_change[number]:
                array[...] = copy.array
            assert array.tobytes() == copy.array.tobytes(), f"A kernel changed array {number}."
        return failure
