"""Moves out of a reverse loop the work that its next step does not wait for.

The gradient of a weight is then one contraction over every step, instead of a small one and a
pass over a weight-sized total at each step. The price is a stack of its operands, so this is for
gradients, which keep such stacks anyway.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from kerasish.core import arithmetic
from kerasish.core.batching import aligned, apply_batched, can_batch, folded, new_letter, repeated
from kerasish.core.graph import Argument, Constant, Graph, Node, ancestors, depending_on
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.control import Scan
from kerasish.core.primitives.convolution import Convolve
from kerasish.core.primitives.elementwise import ADD, Cast, Elementwise
from kerasish.core.primitives.gather import Scatter
from kerasish.core.primitives.reductions import Reduce
from kerasish.core.primitives.views import Broadcast, Concatenate, Pad, Reshape, Slice, Transpose
from kerasish.core.tensor import Tensor

_VIEWS = Reshape, Transpose, Broadcast, Slice, Concatenate
_CHEAP = {
    *("identity", "stop_gradient", "negative", "add", "subtract", "multiply", "where", "relu"),
    *("less", "less_equal", "equal", "not_equal", "bitwise_not", "bitwise_and", "bitwise_or"),
}


def is_cheap(node: Node) -> bool:
    """Whether computing `node` again costs less than storing and loading it."""
    rule = node.primitive
    return rule.name in _CHEAP if isinstance(rule, Elementwise) else type(rule) in (*_VIEWS, Cast)


class _Total(NamedTuple):
    """Makes a node's sum over time from those of its `summed` operands and the others' stacks."""

    make: Callable[..., Tensor]
    summed: Sequence[Node] = ()


def _is_zero(node: Node) -> bool:
    rule = (node.inputs[0] if type(node.primitive) is Broadcast else node).primitive
    return type(rule) is Constant and not rule.array.any()


def _total(node: Node, varying: set[Node], late: set[Node]) -> _Total | None:
    rule, changing = node.primitive, [x for x in node.inputs if x in varying]
    flags = [x in varying for x in node.inputs]
    match rule:
        case Elementwise("add" | "subtract" | "negative" | "identity") | Pad() if all(flags):
            return _Total(rule, changing)
        case _ if isinstance(rule, _VIEWS) and all(flags):
            return _Total(rule, changing)
        case Elementwise("multiply") | Contract() | Convolve() if len(changing) == 1:
            return _Total(rule, changing)
        case Contract(lhs, rhs, out):
            time = new_letter(rule)
            return _Total(Contract(time + lhs, time + rhs, out))
        case Convolve(result="kernel"):
            return _Total(lambda x, y: rule(folded(x), folded(y)))
        case Reduce(Elementwise("add")) if changing[0] in late:
            return _Total(rule, changing)
        case Reduce(Elementwise("add"), axes):
            every = Reduce(ADD, (0, *[axis + 1 for axis in axes]))
            return _Total(lambda x: Reshape(node.spec.dims)(every(x)))
        case Scatter(add=True) if _is_zero(node.inputs[0]) and flags[1] and any(flags[2:]):
            return _Total(lambda x, rows, *at: rule(x, rows, *aligned(at, flags[2:])))
    return None


def apply_sunk(scan: Scan, operands: Sequence[Tensor], totals: int) -> list[Tensor]:
    """The results of `scan`, of which the last `totals` are summed over time."""
    body, end = scan.body, len(scan.body.outputs) - totals
    carries, rows, _ = scan.split(body.arguments)
    following, stacks, sums = (
        body.outputs[: scan.carries],
        body.outputs[scan.carries : end],
        body.outputs[end:],
    )
    varying = depending_on(body, carries + rows)
    inside = set(ancestors([*following, *body.effects]))
    # What is better computed for all steps at once, and what follows from the sequences alone.
    late: set[Node] = set()
    derived = set(rows)
    for node in body.nodes:
        if node in varying and can_batch(node, varying):
            is_heavy = isinstance(node.primitive, (Contract, Convolve))
            if node not in inside and (is_heavy or not late.isdisjoint(node.inputs)):
                late.add(node)
            if is_cheap(node) and all(x in derived or x not in varying for x in node.inputs):
                derived.add(node)

    summed, stacked = set(sums), set(stacks)
    rules: dict[Node, _Total] = {}
    emitted, accumulated, after = [], [], []
    for node in reversed([*body.arguments, *body.nodes]):
        if node in summed and node not in stacked and node in varying:
            if node not in inside and node.inputs and (rule := _total(node, varying, late)):
                rules[node] = rule
                summed.update(rule.summed)
                stacked.update(set(node.inputs) - set(rule.summed))
            else:
                accumulated.append(node)
        elif node in summed:
            stacked.add(node)
        if node in stacked and node in varying and node not in late and node not in derived:
            emitted.append(node)
        elif node in stacked and type(node.primitive) is not Argument:
            after.append(node)
            stacked.update(node.inputs)

    running = [Node(Argument(node.spec)) for node in accumulated]
    added = [Node(ADD, pair) for pair in zip(running, accumulated, strict=True)]
    kept = Graph((*running, *body.arguments), (*added, *following, *emitted), effects=body.effects)
    loop = Scan(kept, scan.length, len(running) + scan.carries, scan.sequences, scan.reverse)
    results = loop(
        *[arithmetic.full(dims, 0, dtype) for dims, dtype in loop.results[: len(added)]], *operands
    )

    values = dict(zip(body.arguments[scan.carries :], operands[scan.carries :], strict=True))
    values.update(zip(emitted, results[loop.carries :], strict=True))
    apply_batched(after[::-1], values, varying)

    def stack(node: Node) -> Tensor:
        return values[node] if node in varying else repeated(values[node], scan.length)

    found = dict(zip(accumulated, results, strict=False))
    for node in [*body.arguments, *body.nodes]:
        if node in rules:
            make, parts = rules[node]
            found[node] = make(*[(found if x in parts else values)[x] for x in node.inputs])
        elif node in summed and node not in found:
            found[node] = arithmetic.reduce(ADD, stack(node), 0)
    return [*results[len(added) : loop.carries], *map(stack, stacks), *[found[x] for x in sums]]
