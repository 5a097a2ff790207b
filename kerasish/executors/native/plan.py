"""A plan is a graph as data: kernel calls in order, and where their buffers lie."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kerasish.core.graph import Constant, Graph, Node
from kerasish.executors.native.body import Body, Storage
from kerasish.executors.native.contraction import emit_contraction
from kerasish.executors.native.grouping import Group, group
from kerasish.executors.native.layouts import Buffer, Layout, choose_layouts, layout
from kerasish.executors.native.linker import Routine
from kerasish.executors.native.loops import emit_loops
from kerasish.executors.native.lowering import IN_PLACE, OnHost, lower
from kerasish.executors.native.memory import arrange
from kerasish.executors.native.merging import merge
from kerasish.executors.native.target import Target

# Handing work to another thread costs about a thousand cycles, and moving its data costs more.
_SMALLEST_CHUNK_CYCLES = 4000
_CHUNKS_PER_THREAD = 4


class Call(NamedTuple):
    """One step. With no `routine`, Python computes the group's root, from and to `words`."""

    group: Group
    routine: Routine | None
    words: list[Any]
    items: int = 1
    chunks: int = 1
    cycles: float = 0


@dataclass
class Plan:
    """`passed` are the buffers of the arguments, outputs and state, which each run is given."""

    calls: list[Call]
    passed: list[Buffer]
    constants: dict[Buffer, np.ndarray]
    offsets: dict[Buffer, int]
    arena_bytes: int
    forms: list[Layout]


def _assign_buffers(graph: Graph, groups: list[Group], target: Target) -> dict[Node, Buffer]:
    layouts = choose_layouts(graph, groups, target)
    buffers = {n: Buffer(layout(n.spec), is_users=True) for n in graph.arguments + graph.outputs}
    needed = {node for each in groups for node in each.reads}.union(graph.state)
    overwritten = {new: old for old, new in graph.updates.items()}
    for node in (*graph.state, *graph.nodes):
        if node in overwritten or isinstance(node.primitive, IN_PLACE):
            buffers[node] = buffers[overwritten.get(node) or node.inputs[0]]
        elif node in needed and node not in buffers:
            buffers[node] = Buffer(layouts.get(node) or layout(node.spec))
    return buffers


def _call(each: Group, storage: Storage, target: Target) -> Call:
    root = each.roots[0]
    if isinstance(root.primitive, OnHost):
        return Call(each, None, [storage.buffers[node] for node in (*root.inputs, root)])
    emit = emit_contraction if each.contraction else emit_loops
    kernel, items, cycles = emit(Body(each, storage), target)
    chunks = min(items, int(cycles / _SMALLEST_CHUNK_CYCLES), _CHUNKS_PER_THREAD * target.threads)
    if chunks > target.threads:
        chunks -= chunks % target.threads
    chunks = max(chunks, 1) if target.threads > 1 else 1
    return Call(each, Routine(kernel.source()), kernel.words, items, chunks, cycles)


def make_plan(graph: Graph, target: Target) -> Plan:
    """Runs every pass, up to the kernels' IR."""
    graph = lower(graph)
    groups = merge(graph, group(graph))
    buffers = _assign_buffers(graph, groups, target)
    calls = [_call(each, Storage(buffers), target) for each in groups]
    passed = [buffers[node] for node in (*graph.arguments, *graph.outputs, *graph.state)]
    touched = [[word for word in call.words if isinstance(word, Buffer)] for call in calls]
    used = {buffer for step in touched for buffer in step}
    constants = {
        buffer: buffer.layout.pack(node.primitive.array)
        for node, buffer in buffers.items()
        if isinstance(node.primitive, Constant) and buffer in used
    }
    outside = {*passed, *constants}
    offsets, size = arrange([[b for b in step if b not in outside] for step in touched])
    return Plan(calls, passed, constants, offsets, size, [buffers[n].layout for n in graph.state])
