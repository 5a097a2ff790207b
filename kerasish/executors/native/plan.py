"""A plan is a graph as data: a tree of kernel calls, and where their buffers lie."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kerasish.core.dtypes import BOOL
from kerasish.core.graph import Node
from kerasish.core.primitives.control import Cond, Scan
from kerasish.core.shapes import Spec
from kerasish.executors.native import driver
from kerasish.executors.native.body import SLICE_NUMBER, Cut
from kerasish.executors.native.grouping import Group
from kerasish.executors.native.kernels import kernel_of
from kerasish.executors.native.layouts import Buffer, layout
from kerasish.executors.native.linker import Routine
from kerasish.executors.native.memory import arrange, whole_lines
from kerasish.executors.native.nodes import After, Nested, OnHost, operands_of
from kerasish.executors.native.outline import Outline
from kerasish.executors.native.slicing import Region, find_regions
from kerasish.executors.native.target import SCRATCH_BYTES, Target

# Handing work to another thread costs about a thousand cycles, and moving its data costs more.
_SMALLEST_CHUNK_CYCLES = 4000
_CALL_CYCLES = 50
# The share of the threads that slices must keep busy to be worth more than shared kernels.
_FULL_ENOUGH = 0.75


class Call(NamedTuple):
    """One step: `routine` on `items` work items, which threads share in `chunks`.

    `words` are its arguments: integers, buffers, routines, inner plans and Python functions.
    Each thread needs `scratch` bytes for it.
    """

    group: Group | None
    routine: Routine
    words: list[Any]
    items: int = 1
    chunks: int = 1
    cycles: float = 0
    scratch: int = SCRATCH_BYTES


@dataclass(eq=False)
class Plan:
    """Calls in order. The first `moving` of the `passed` buffers move on with each item.

    Other buffers are constants, or lie at `offsets` in the plan's frame.
    """

    calls: list[Call]
    passed: list[Buffer]
    moving: int
    target: Target

    def __post_init__(self) -> None:
        given = {*self.passed, SLICE_NUMBER}
        steps = [[word for word in call.words if type(word) is Buffer] for call in self.calls]
        inside = [[b for b in step if b not in given and b.constant is None] for step in steps]
        offsets, size = arrange(inside)
        start = whole_lines(8 * sum(len(call.words) for call in self.calls))
        self.offsets = {buffer: start + offset for buffer, offset in offsets.items()}
        self.frame_bytes = start + size
        threads = self.target.threads
        needs = [call.scratch * (threads if call.chunks > 1 else 1) for call in self.calls]
        self.stack_bytes: int = self.frame_bytes + max(needs, default=SCRATCH_BYTES)
        inner = [word for call in self.calls for word in call.words if type(word) is Plan]
        self.is_parallel: bool = any(call.chunks > 1 for call in self.calls)
        self.is_parallel |= any(plan.is_parallel for plan in inner)
        self.cycles: float = sum(call.cycles + _CALL_CYCLES for call in self.calls)


class HostStep:
    """Computes a node with NumPy, given the address of the addresses of its operands and result."""

    def __init__(self, node: Node) -> None:
        self._compute = node.primitive.primitive.compute
        self._specs = [x.spec for x in (*node.inputs, node)]

    def __call__(self, address: int) -> None:
        addresses = (ctypes.c_int64 * len(self._specs)).from_address(address)
        *operands, result = (
            np.ndarray(
                dims, t.numpy, (ctypes.c_char * (Spec(dims, t).size * t.size)).from_address(at)
            )
            for at, (dims, t) in zip(addresses, self._specs, strict=True)
        )
        with np.errstate(all="ignore"):  # Not `quietly`: users' code may run ops, which use that.
            result[...] = self._compute(*operands)


def _chunks(items: int, cycles: float, target: Target, most: int) -> int:
    chunks = min(items, int(cycles / _SMALLEST_CHUNK_CYCLES), most * target.threads)
    if chunks > target.threads:
        chunks -= chunks % target.threads
    return max(chunks, 1) if target.threads > 1 else 1


def _kernel(group: Group, buffers: Mapping[Node, Buffer], target: Target, cut: Cut | None) -> Call:
    routine, words, items, cycles, most = kernel_of(group, buffers, target, cut)
    return Call(group, routine, words, items, _chunks(items, cycles, target, most), cycles)


def _walk_words(plan: Plan, passed: Sequence[tuple[Buffer, int, int]]) -> list[Any]:
    return [plan, *[word for triple in passed for word in triple]]


def _sliced_calls(region: Region, outline: Outline, target: Target) -> list[Call]:
    """The calls for one slice. Where slices are too few for the threads, those share each call."""
    buffers, calls = region.buffers(outline.buffers), []
    rounds = math.ceil(region.slices / target.threads)
    are_enough = region.slices >= _FULL_ENOUGH * rounds * target.threads
    for group, cut in region.cuts.items():
        if group.roots[0] in outline.bodies:
            calls.append(_scan(group, outline, target, buffers))
        elif not isinstance(group.roots[0].primitive, After):
            calls.append(_kernel(group, buffers, target.alone if are_enough else target, cut))
    shared = sum(call.cycles / min(call.chunks, target.threads) for call in calls) * region.slices
    if shared < _FULL_ENOUGH * rounds * sum(call.cycles for call in calls):
        return calls
    return [call._replace(chunks=1) for call in calls]


def _over_slices(calls: list[Call], strides: dict[Buffer, int], count: int, target: Target) -> Call:
    """The call that runs `calls` for each of `count` slices of the buffers in `strides`."""
    passed = sorted(
        [(b, 0, n) for b, n in (strides | {SLICE_NUMBER: 1}).items()], key=lambda x: not x[2]
    )
    plan = Plan(calls, [buffer for buffer, *_ in passed], sum(x[2] > 0 for x in passed), target)
    cycles, words = plan.cycles * count, _walk_words(plan, passed)
    chunks = 1 if plan.is_parallel else _chunks(count, cycles, target, most=count)
    return Call(None, driver.walk(target), words, count, chunks, cycles, plan.stack_bytes)


def _region(region: Region, outline: Outline, target: Target) -> Call:
    strides = {
        buffer: region.stride(buffer) for buffer in region.axes if buffer not in region.local
    }
    return _over_slices(_sliced_calls(region, outline, target), strides, region.slices, target)


def _scan(
    group: Group, outline: Outline, target: Target, sliced: Mapping[Node, Buffer] | None = None
) -> Call:
    """A scan's call. Inside a region it takes that region's `sliced` buffers."""
    node = group.roots[0]
    scan, (body,) = node.primitive.control, outline.bodies[node]
    outer = [(sliced or outline.buffers)[operand] for operand in operands_of(node, 0) if operand]
    region = body.region
    calls = _sliced_calls(region, body, target) if region else _calls(body, target)
    plan = Plan(calls, [*body.passed, SLICE_NUMBER], body.moving, target)
    passed = []
    for place, buffer in enumerate([*outer, SLICE_NUMBER]):
        size = buffer.layout.bytes // max(scan.length, 1) if place < body.moving else 0
        start = (scan.length - 1) * size * scan.reverse
        passed.append((buffer, start, -size if scan.reverse else size))
    cycles, words = plan.cycles * scan.length, _walk_words(plan, passed)
    call = Call(group, driver.walk(target), words, scan.length, 1, cycles, plan.stack_bytes)
    if not region or sliced:
        return call
    strides = {
        buffer: region.stride(inner) for buffer, inner in zip(outer, body.passed, strict=True)
    }
    return _over_slices([call], strides, region.slices, target)


def _branch_or_loop(group: Group, outline: Outline, target: Target) -> Call:
    """The call of a `Cond` or a `While`. Each has two bodies, and a flag that decides."""
    node = group.roots[0]
    control, bodies = node.primitive.control, outline.bodies[node]
    flag = Buffer(layout(Spec((), BOOL)))
    outer = [
        [outline.buffers[x] if x else flag for x in operands_of(node, number)]
        for number in range(len(bodies))
    ]
    plans = [make_plan(body, target) for body in bodies]
    first, second = (
        _walk_words(plan, [(buffer, 0, 0) for buffer in buffers])
        for plan, buffers in zip(plans, outer, strict=True)
    )
    routine = driver.repeat_while()
    if isinstance(control, Cond):
        routine, flag = driver.branch(), outline.buffers[node.inputs[len(control.results)]]
    cycles, scratch = max(p.cycles for p in plans), max(p.stack_bytes for p in plans)
    return Call(group, routine, [flag, len(first), *first, *second], 1, 1, cycles, scratch)


def _calls(outline: Outline, target: Target) -> list[Call]:
    calls = []
    for step in find_regions(outline):
        if isinstance(step, Region):
            calls.append(_region(step, outline, target))
        elif isinstance((root := step.roots[0]).primitive, Nested):
            make = _scan if isinstance(root.primitive.control, Scan) else _branch_or_loop
            calls.append(make(step, outline, target))
        elif isinstance(root.primitive, OnHost):
            buffers = [outline.buffers[node] for node in (*root.inputs, root)]
            calls.append(Call(step, driver.call_python(), [HostStep(root), *buffers]))
        elif not isinstance(root.primitive, After):
            calls.append(_kernel(step, outline.buffers, target, None))
    return calls


def make_plan(outline: Outline, target: Target) -> Plan:
    """Emits the kernels of `outline`, and lays out their memory."""
    return Plan(_calls(outline, target), outline.passed, outline.moving, target)
