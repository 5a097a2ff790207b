"""The gradients of Scan and Cond, which are made of Scans and Conds, and so nest to any order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from kerasish.core import arithmetic
from kerasish.core.context import context
from kerasish.core.graph import Graph, Node, ancestors, cut, depending_on, inline
from kerasish.core.loop_sinking import apply_sunk, is_cheap
from kerasish.core.primitive import Gradients
from kerasish.core.primitives.control import Cond, Control, Scan, specs_of
from kerasish.core.primitives.host import quiet
from kerasish.core.primitives.views import Broadcast, Reshape, Transpose
from kerasish.core.shapes import Spec
from kerasish.core.tape import GradientTape
from kerasish.core.tensor import Tensor
from kerasish.core.tracing import node_of, trace

# Gradients by the position of the operand, or of the result, to which they belong.
ByPosition = dict[int, Tensor]


def backward(
    control: Control, needed: Sequence[bool], grads: Gradients, operands: Sequence[Tensor]
) -> Gradients:
    """`Primitive.backward` for a Scan or a Cond."""
    given = {position: grad for position, grad in enumerate(grads) if grad is not None}
    inputs = [*operands, *given.values()]
    wanted = tuple(position for position, is_needed in enumerate(needed) if is_needed)
    graph, positions = _graph(quiet(control), wanted, tuple(given), tuple(x.spec for x in inputs))
    found = dict(zip(positions, inline(graph, inputs), strict=True))
    return [found.get(position) for position in range(len(operands))]


@lru_cache(maxsize=64)
def _graph(
    control: Control, wanted: tuple[int, ...], given: tuple[int, ...], specs: tuple[Spec, ...]
) -> tuple[Graph, list[int]]:
    """From operands and results' gradients to those of some operands. Eager code reuses it."""
    rule: Any = _scan_backward if isinstance(control, Scan) else _cond_backward
    count, found = len(specs) - len(given), ByPosition()

    def gradients(*inputs: Tensor) -> list[Tensor]:
        grads = dict(zip(given, inputs[count:], strict=True))
        found.update(rule(control, wanted, grads, inputs[:count]))
        return [found[position] for position in wanted if position in found]

    return trace(gradients, specs)[0], [position for position in wanted if position in found]


def _zeros(spec: Spec) -> Tensor:
    return arithmetic.full(spec.dims, 0, spec.dtype)


def _taped(
    graph: Graph, sources: Sequence[int], targets: Sequence[int], inputs: Sequence[Tensor]
) -> tuple[list[Tensor], Any]:
    """The outputs of `graph`, and a function that gives the gradients of its `sources`.

    `inputs` are the arguments, and then the gradients of the outputs `targets`.
    """
    count, watched = len(graph.arguments), [inputs[position] for position in sources]
    with GradientTape() as tape:
        tape.watch(watched)
        outs = inline(graph, inputs[:count])
    return outs, partial(tape.gradient, [outs[n] for n in targets], watched, list(inputs[count:]))


def _cond_backward(
    cond: Cond, wanted: Sequence[int], grads: ByPosition, operands: Sequence[Tensor]
) -> ByPosition:
    """The branch runs again, so the other one can give neither an error nor a NaN."""

    def gradients(branch: Graph, *inputs: Tensor) -> list[Tensor]:
        return _taped(branch, [n - 1 for n in wanted], list(grads), inputs)[1]("zero")

    inputs = [*operands, *grads.values()]
    specs = [x.spec for x in inputs[1:]]
    branches = [trace(partial(gradients, branch), specs)[0] for branch in cond.graphs.values()]
    return dict(zip(wanted, Cond(*branches)(*inputs), strict=True))


def _active_carries(scan: Scan, wanted: Sequence[int], given: Sequence[int]) -> list[int]:
    """The carries that lie between a wanted operand and a result that has a gradient."""
    body = scan.body
    floats = [n for n in range(scan.carries) if body.arguments[n].spec.dtype.kind in "fc"]
    reached, reaching, before = set(wanted), set(given), None
    while before != (before := len(reached) + len(reaching)):
        later = depending_on(body, [body.arguments[n] for n in reached])
        earlier = set(ancestors(body.outputs[n] for n in reaching))
        reached.update(n for n in floats if body.outputs[n] in later)
        reaching.update(n for n in floats if body.arguments[n] in earlier)
    return [n for n in floats if n in reached and n in reaching]


def _residuals(scan: Scan, gradients: Sequence[Node]) -> list[Node]:
    """The few values of each step to save, from which `gradients` can get all that they read."""
    body = scan.body
    carries, rows, captured = scan.split(body.arguments)
    forward = {*body.arguments, *body.nodes}
    wanted = {x for node in ancestors(gradients, forward) for x in node.inputs} | set(gradients)
    for node in reversed(body.nodes):
        if node in wanted and isinstance(node.primitive, (Reshape, Transpose, Broadcast)):
            wanted.add(node.inputs[0])
    varying = depending_on(body, carries + rows)
    known, saved = {*rows, *captured}, []
    for node in (*carries, *body.nodes):
        if node not in varying or (is_cheap(node) and known.issuperset(node.inputs)):
            known.add(node)
        elif node in wanted:
            known.add(node)
            saved.append(node)
    return saved


def _scan_backward(
    scan: Scan, wanted: Sequence[int], grads: ByPosition, operands: Sequence[Tensor]
) -> ByPosition:
    """The same loop with its residuals as further outputs, and then a loop in reverse."""
    active = _active_carries(scan, wanted, list(grads))
    stacked = [n for n in grads if n >= scan.carries]
    sources, targets = active + [n for n in wanted if n >= scan.carries], active + stacked
    count = len(operands)
    steps: list[Graph] = []
    found: dict[int, Node] = {}

    def step(*inputs: Tensor) -> list[Tensor]:
        outs, differentiate = _taped(scan.body, sources, targets, inputs)
        assert context.trace
        steps.append(context.trace.graph(inputs[:count], outs))
        for position, grad in zip(sources, differentiate(), strict=True):
            if grad is not None or position < scan.carries:
                found[position] = node_of(_zeros(inputs[position].spec) if grad is None else grad)
        return []

    specs = specs_of([*scan.body.arguments, *[scan.body.outputs[n] for n in targets]])
    seeds = trace(step, specs)[0].arguments[count:]
    if not found:
        return {}
    (body,) = steps
    saved = _residuals(replace(scan, body=body), list(found.values()))
    # All of the outputs stay, so that `tidy_loops` can tell that this is the same loop.
    saving = replace(scan, body=replace(body, outputs=(*body.outputs, *saved)))
    stacks = saving(*operands)[len(body.outputs) :] if saved else []

    reverse = cut([*seeds, *saved, *body.arguments[scan.carries :]], list(found.values()))
    sequences = len(stacked) + len(saved) + scan.sequences
    starts = [grads[n] if n in grads else _zeros(operands[n].spec) for n in active]
    results = apply_sunk(
        Scan(reverse, scan.length, len(active), sequences, not scan.reverse),
        [*starts, *[grads[n] for n in stacked], *stacks, *operands[scan.carries :]],
        totals=sum(position >= scan.carries + scan.sequences for position in found),
    )
    return dict(zip(found, results, strict=True))
