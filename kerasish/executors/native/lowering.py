"""The first pass: rewrites a graph into the few kinds of node that kernels are made from."""

from dataclasses import replace
from functools import lru_cache
from itertools import groupby, islice
from typing import Any

from kerasish.core import Tensor
from kerasish.core.dtypes import FLOAT32
from kerasish.core.graph import Argument, Constant, Graph, Node
from kerasish.core.loop_rewrites import tidy_loops
from kerasish.core.primitive import Composite
from kerasish.core.primitives.checks import Check
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.control import Cond, Control, Result, Scan
from kerasish.core.primitives.convolution import Convolve, Overlap, WindowMax
from kerasish.core.primitives.elementwise import ADD, MINIMUM, POWER, WHERE, Cast, Elementwise
from kerasish.core.primitives.gather import Gather, Scatter
from kerasish.core.primitives.reductions import Reduce, Softmax
from kerasish.core.primitives.views import Concatenate, Iota, Pad, Transpose
from kerasish.core.rewrites import Rules, filled, rewrites, simplify
from kerasish.core.shapes import Spec
from kerasish.executors.native import nodes
from kerasish.executors.native.batches import Batch
from kerasish.executors.native.convolutions import lowers_convolutions
from kerasish.executors.native.cropping import crop_unread
from kerasish.executors.native.indices import VIEWS
from kerasish.executors.native.nodes import Blank, Copy, Place
from kerasish.executors.native.operations import OPERATIONS, is_half
from kerasish.executors.native.sums import column_side, computed_as, lowers_sums

# Up to this many parts of a concatenation share one kernel.
_MOST_JOINED = 16
# Smaller results of padding are filled with zeros whole, which takes fewer kernels than the edges.
_SMALLEST_EDGED = 1 << 14
_NATIVE = (Argument, Constant, Iota, Cast, Gather, Contract, *VIEWS, nodes.Native)

_widens = Rules(rewrites)


@_widens(Elementwise, Reduce, Contract, Softmax, Convolve, Overlap, WindowMax)
def widen_halves(node: Node) -> Node | None:
    """Half-precision arithmetic is float32 arithmetic that is rounded after each primitive."""
    if node.primitive is not WHERE and is_half(node.inputs[0].spec.dtype):
        return computed_as(node, FLOAT32)
    return None


lowers = Rules()


@lru_cache(maxsize=64)
def _all_rules(batch: Batch) -> Rules:
    return Rules(_widens, lowers_convolutions, lowers_sums(batch), lowers)


def lower(graph: Graph, batch: Batch) -> Graph:
    """`graph` in native nodes. Each output and update is a node with a buffer of its own."""
    if graph.count(Control):
        graph = tidy_loops(simplify(graph))
    graph = crop_unread(graph)
    graph = simplify(
        replace(graph, effects=tuple(map(_as_assert, graph.effects))), _all_rules(batch)
    )
    # An update's value is first a result of its own, so that it cannot read what it overwrites.
    # Merging removes the detour wherever that is safe.
    updates = {old: Node(Copy(), [Node(Copy(), [new])]) for old, new in graph.updates.items()}
    outputs: dict[Node, None] = {}
    for x in graph.outputs:
        is_built_in_place = isinstance(x.primitive, Place) and x not in outputs
        outputs[x if is_built_in_place else Node(Copy(), [x])] = None
    return replace(graph, outputs=tuple(outputs), updates=updates)


def _as_assert(effect: Node) -> Node:
    if not isinstance(effect.primitive, Check):
        return effect
    valid = effect.inputs[1]
    passed = Node(Reduce(MINIMUM, tuple(range(len(valid.spec.dims)))), [valid])
    return Node(nodes.Assert(), [passed])


@lowers(Check)
def pass_checked_values(node: Node) -> Node:
    """The test itself is an `Assert` by now. Until it runs, bad indices are clamped."""
    return node.inputs[0]


@lowers(nodes.Assert)
def drop_passed_assert(node: Node) -> Node | None:
    """A test that is known to pass is no effect."""
    (passed,) = node.inputs
    return passed if isinstance(passed.primitive, Constant) and passed.primitive.array else None


@lowers(Composite)
def expand_composite(node: Node) -> Node | None:
    """A composite is its definition."""
    return node.primitive.expand(*map(Tensor.of, node.inputs)).node


@lowers(Pad)
def place_among_zeros(node: Node) -> Node:
    """Padding writes its operand into a buffer, and zeros around it."""
    (x,), (dims, dtype), pad = node.inputs, node.spec, node.primitive
    place, ones = Place((pad.starts,), pad.steps), (1,) * len(dims)
    if not x.spec.size:
        return filled(node.spec, 0)
    if pad.steps != ones or node.spec.size < _SMALLEST_EDGED:
        return Node(place, [Node(Copy(), [filled(node.spec, 0)]), x])
    result = Node(place, [Node(Blank(node.spec)), x])
    for axis, (start, size) in enumerate(zip(pad.starts, x.spec.dims, strict=True)):
        for low, high in (0, start), (start + size, dims[axis]):
            if low < high:
                edge = Spec((*x.spec.dims[:axis], high - low, *dims[axis + 1 :]), dtype)
                corner = (*pad.starts[:axis], low, *[0] * (len(dims) - axis - 1))
                result = Node(Place((corner,), ones), [result, filled(edge, 0)])
    return result


@lowers(Concatenate)
def place_parts(node: Node) -> Node:
    """Each part is computed straight into its place. Neighbours of one shape share a loop."""
    result, starts = Node(Blank(node.spec)), [0] * len(node.spec.dims)
    for dims, alike in groupby(node.inputs, key=lambda part: part.spec.dims):
        while parts := list(islice(alike, _MOST_JOINED)):
            corners = []
            for _ in parts:
                corners.append(tuple(starts))
                starts[node.primitive.axis] += dims[node.primitive.axis]
            result = Node(Place(tuple(corners), (1,) * len(starts)), [result, *parts])
    return result


@lowers(nodes.Join)
def place_in_blank(node: Node) -> Node:
    """Equal joins have been merged by now, which their blank buffers would prevent."""
    place = Place(node.primitive.corners, node.primitive.steps)
    return Node(place, [Node(Blank(node.spec)), *node.inputs])


@lowers(Scatter)
def scatter_into_copy(node: Node) -> Node | None:
    """A scatter changes a copy in place."""
    x, updates, *indices = node.inputs
    if not updates.spec.size:
        return x
    if node.primitive.add and is_half(x.spec.dtype):
        return None
    if len(indices) == len(x.spec.dims):
        # Single elements are placed one by one, so what leads to them is better done in vectors.
        updates, *indices = (Node(Copy(), [each]) for each in (updates, *indices))
    into = nodes.ScatterInto(ADD if node.primitive.add else None)
    return Node(into, [Node(Copy(), [x]), updates, *indices])


@lowers(Gather)
def gather_from_nothing(node: Node) -> Node | None:
    """No index into an empty tensor passes its check, so any values will do."""
    return None if node.inputs[0].spec.size else filled(node.spec, 0)


@lowers(Control)
def nest(node: Node) -> Node:
    """Bodies work in place, on buffers of their own. Other loops' results are buffers already."""
    control, operands = _with_transposed_weights(node.primitive, list(node.inputs))
    carries = 0 if isinstance(control, Cond) else control.carries
    buffers = [
        x if place >= carries and isinstance(x.primitive, nodes.After) else Node(Copy(), [x])
        for place, x in enumerate(operands)
    ]
    blanks = [Node(Blank(spec)) for spec in control.results[carries:]]
    return Node(nodes.Nested(control), [*buffers[:carries], *blanks, *buffers[carries:]])


@lowers(Result)
def read_after(node: Node) -> Node:
    """A result is the operand at its index, once the bodies have run."""
    (nested,) = node.inputs
    return Node(nodes.After(), [nested.inputs[node.primitive.index], nested])


def _with_transposed_weights(control: Control, operands: list[Node]) -> tuple[Any, list[Node]]:
    """Transposes before a scan what its products would otherwise transpose at every step."""
    if not isinstance(control, Scan):
        return control, operands
    given = dict(zip(control.body.arguments, operands, strict=True))
    captured, extra = set(control.split(control.body.arguments)[2]), dict[Node, Node]()

    def make(node: Node, inputs: tuple[Node, ...]) -> Node:
        if node in given:
            return node
        if isinstance(node.primitive, Contract) and (found := column_side(node)):
            letter, side = found
            letters, new = [node.primitive.lhs, node.primitive.rhs], list(inputs)
            if inputs[side] in captured and not letters[side].endswith(letter):
                old, letters[side] = letters[side], letters[side].replace(letter, "") + letter
                moved = Node(Transpose(tuple(map(old.index, letters[side]))), [given[new[side]]])
                new[side] = Node(Argument(moved.spec))
                extra[new[side]] = moved
                return Node(Contract(letters[0], letters[1], node.primitive.out), new)
        return Node(node.primitive, inputs, node.spec)

    body = control.body.rebuild(make)
    used = {x for node in body.nodes for x in node.inputs}.union(body.roots)
    kept = {x: y for x, y in (given | extra).items() if x in used or x not in captured}
    return replace(control, body=replace(body, arguments=tuple(kept))), list(kept.values())


@lowers(object)
def run_on_host(node: Node) -> Node | None:
    """Whatever is left runs in NumPy, on copies that are plain arrays in the arena."""
    primitive = node.primitive
    if isinstance(primitive, Elementwise):
        is_native = primitive.name in OPERATIONS
        if is_native and (primitive is not POWER or node.spec.dtype.kind == "f"):
            return None
    elif isinstance(primitive, _NATIVE):
        return None
    return Node(nodes.OnHost(primitive), [Node(Copy(), [x]) for x in node.inputs])
