"""Rules that apply a primitive to many operands at once, which are stacked on a new first axis."""

import string
from collections.abc import Sequence
from dataclasses import replace

from kerasish.core import arithmetic
from kerasish.core.graph import Graph, Node, depending_on
from kerasish.core.primitive import Primitive
from kerasish.core.primitives.checks import Check
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.convolution import Convolve, WindowMax, Windows
from kerasish.core.primitives.elementwise import Cast, Elementwise
from kerasish.core.primitives.gather import Gather
from kerasish.core.primitives.reductions import ArgExtreme, ArgSort, CumulativeSum, Reduce, Softmax
from kerasish.core.primitives.views import (
    Broadcast,
    Concatenate,
    Iota,
    Pad,
    Reshape,
    Slice,
    Transpose,
)
from kerasish.core.shapes import Size
from kerasish.core.tensor import Tensor

_WITH_RULES = (
    *(Elementwise, Cast, Check, Reshape, Broadcast, Transpose, Slice, Pad, Concatenate),
    *(Reduce, Softmax, CumulativeSum, ArgSort, ArgExtreme, Contract, Gather, Windows, WindowMax),
)


def can_batch(node: Node, stacked: set[Node]) -> bool:
    """Whether `batched` has a rule for `node`, when its operands in `stacked` have the new axis."""
    if type(node.primitive) is Convolve:
        kernel = node.inputs[node.primitive.result == "output"]
        return node.primitive.result != "kernel" and kernel not in stacked
    return isinstance(node.primitive, _WITH_RULES)


def new_letter(contraction: Contract) -> str:
    """A letter that `contraction` does not use."""
    return next(c for c in string.ascii_letters if c not in contraction.lhs + contraction.rhs)


def folded(x: Tensor) -> Tensor:
    """`x` with its first two axes as one."""
    return arithmetic.reshape(x, (x.dims[0] * x.dims[1], *x.dims[2:]))


def repeated(x: Tensor, length: Size) -> Tensor:
    """`x` for each of `length` rows."""
    return arithmetic.broadcast_to(x, (length, *x.dims))


def aligned(operands: Sequence[Tensor], flags: Sequence[bool], rank: int = 0) -> list[Tensor]:
    """Operands that broadcast together, with the new axis of the flagged ones before all others."""
    pairs = list(zip(operands, flags, strict=True))
    rank = max([rank, *[x.ndim - flag for x, flag in pairs]])
    return [
        arithmetic.reshape(x, (x.dims[0], *[1] * (rank + 1 - x.ndim), *x.dims[1:])) if flag else x
        for x, flag in pairs
    ]


def batched(rule: Primitive, operands: Sequence[Tensor], flags: Sequence[bool]) -> Tensor:
    """`rule` for each row of the flagged operands, and all of the others. It keeps that axis."""
    if not any(flags):
        return rule(*operands)
    length = operands[flags.index(True)].dims[0]
    match rule:
        case Elementwise() | Cast():
            return rule(*aligned(operands, flags))
        case Broadcast(dims):
            return Broadcast((length, *dims))(*aligned(operands, flags, len(dims)))
        case Contract(lhs, rhs, out):
            new = new_letter(rule)
            return Contract(new * flags[0] + lhs, new * flags[1] + rhs, new + out)(*operands)
        case Convolve() | Windows() | WindowMax():
            y = rule(*[folded(x) if flag else x for x, flag in zip(operands, flags, strict=True)])
            return arithmetic.reshape(y, (*operands[flags.index(True)].dims[:2], *y.dims[1:]))
        case Gather():
            rows = [Iota(length)()] * flags[0]
            return rule(operands[0], *aligned([*rows, *operands[1:]], flags[1 - len(rows) :]))
        case Reshape(dims):
            rule = Reshape((length, *dims))
        case Transpose(axes):
            rule = Transpose((0, *[axis + 1 for axis in axes]))
        case Slice(dims, starts, steps) | Pad(dims, starts, steps):
            rule = type(rule)((length, *dims), (0, *starts), (1, *steps))
        case Reduce() | Softmax():
            rule = replace(rule, axes=tuple(axis + 1 for axis in rule.axes))
        case Concatenate() | CumulativeSum() | ArgSort() | ArgExtreme():
            rule = replace(rule, axis=rule.axis + 1)
    return rule(*[x if f else repeated(x, length) for x, f in zip(operands, flags, strict=True)])


def apply_batched(nodes: Sequence[Node], values: dict[Node, Tensor], stacked: set[Node]) -> None:
    """Adds each of `nodes` to `values`. Those in `stacked` have the new axis."""
    for node in nodes:
        flags = [x in stacked for x in node.inputs]
        values[node] = batched(node.primitive, [values[x] for x in node.inputs], flags)


def vectorized(graph: Graph, inputs: Sequence[Tensor], count: int) -> list[Tensor] | None:
    """The outputs for each row of the first `count` inputs, or `None` if a rule is missing."""
    stacked = depending_on(graph, graph.arguments[:count])
    if not all(can_batch(node, stacked) for node in graph.nodes if node in stacked):
        return None
    values = dict(zip(graph.arguments, inputs, strict=True))
    apply_batched(graph.nodes, values, stacked)
    length = inputs[0].dims[0]
    return [values[x] if x in stacked else repeated(values[x], length) for x in graph.outputs]
