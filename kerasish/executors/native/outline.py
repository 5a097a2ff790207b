"""A graph's kernels and buffers, before any code is emitted; loops have outlines of their own."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from kerasish.core.graph import Constant, Graph, Node
from kerasish.core.primitives.control import Cond, Scan
from kerasish.executors.native.batches import Batch, batch_of
from kerasish.executors.native.grouping import Group, group
from kerasish.executors.native.layouts import Buffer, choose_layouts, layout
from kerasish.executors.native.lowering import lower
from kerasish.executors.native.merging import merge
from kerasish.executors.native.nodes import Copy, InPlace, Nested, OnHost, operands_of, original
from kerasish.executors.native.slicing import Region, slice_scan
from kerasish.executors.native.target import Target


@dataclass
class Outline:
    """`groups` are in the order in which they run. `bodies` are those of each `Nested` node."""

    graph: Graph
    batch: Batch
    groups: list[Group]
    buffers: dict[Node, Buffer]
    bodies: dict[Node, list["Outline"]]
    # All of the groups, if this is the body of a scan whose rows are independent.
    region: Region | None = None

    @property
    def moving(self) -> int:
        """How many of the `passed` buffers move on with each run: the arguments and outputs."""
        return len(self.graph.arguments) + len(self.graph.outputs)

    @property
    def passed(self) -> list[Buffer]:
        """The buffers of the arguments, outputs and state, which each run is given."""
        graph = self.graph
        return [self.buffers[n] for n in (*graph.arguments, *graph.outputs, *graph.state)]


def _body_graphs(nested: Node) -> list[Graph]:
    """The bodies, with carries as state that is updated, and captured values as state too."""
    control = nested.primitive.control
    if isinstance(control, Cond):
        return [control.if_true, control.if_false]
    body, carries = control.body, control.carries
    end = carries + (control.sequences if isinstance(control, Scan) else 0)
    pairs = zip(body.arguments[:carries], body.outputs, strict=False)
    step = replace(
        body,
        arguments=body.arguments[carries:end],
        outputs=body.outputs[carries:],
        state=body.arguments[:carries] + body.arguments[end:],
        updates={old: new for old, new in pairs if new is not old},
    )
    return [step] if isinstance(control, Scan) else [control.condition, step]


def outline(graph: Graph, target: Target, fixed: Iterable[int] = ()) -> Outline:
    """Runs the passes that decide on kernels and layouts. State at the places `fixed` is plain."""
    batch = batch_of(graph)
    graph = lower(graph, batch)
    groups = merge(graph, group(graph))
    layouts = choose_layouts(graph, groups, target)
    for place in fixed:
        layouts.pop(graph.state[place], None)
    bodies: dict[Node, list[Outline]] = {}
    for node in graph.nodes:
        if isinstance(node.primitive, Nested):
            bodies[node] = [_body(node, body, target) for body in _body_graphs(node)]
            for number, body in enumerate(bodies[node]):
                state = zip(body.graph.state[::-1], operands_of(node, number)[::-1], strict=False)
                layouts |= {outer: body.buffers[inner].layout for inner, outer in state if outer}
    given = (*graph.arguments, *map(original, graph.outputs))
    buffers = {node: Buffer(layout(node.spec), is_users=True) for node in given}
    needed = {node for each in groups for node in each.reads}.union(graph.state)
    needed.update(node for node in graph.effects if isinstance(node.primitive, OnHost))
    overwritten = {new: old for old, new in graph.updates.items()}
    for node in (*graph.state, *graph.nodes):
        if node in overwritten or isinstance(node.primitive, InPlace):
            buffers[node] = buffers[overwritten.get(node) or node.inputs[0]]
        elif node in needed and node not in buffers:
            constant = node.primitive.array if isinstance(node.primitive, Constant) else None
            buffers[node] = Buffer(layouts.get(node) or layout(node.spec), constant=constant)
    return Outline(graph, batch, groups, buffers, bodies)


def _body(nested: Node, graph: Graph, target: Target) -> Outline:
    """A scan's captured copies take the layout that its body likes. All else is plain."""
    control = nested.primitive.control
    if not isinstance(control, Scan):
        return outline(graph, target, range(len(graph.state)))
    operands = operands_of(nested, 0)[len(graph.arguments) + len(graph.outputs) :]
    fixed = [
        place
        for place, operand in enumerate(operands)
        if place < control.carries or not (operand and isinstance(operand.primitive, Copy))
    ]
    body = outline(graph, target, fixed)
    body.region = slice_scan(control, body)
    return body
