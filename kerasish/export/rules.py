"""The rules for views, reductions, indexing, contractions, loops and branches."""

import math
from typing import Any

from kerasish.core import Spec, Tensor
from kerasish.core.arithmetic import full, reshape
from kerasish.core.dtypes import BOOL, INT32, INT64
from kerasish.core.graph import Constant
from kerasish.core.primitive import Composite
from kerasish.core.primitives import control, reductions, views
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.elementwise import MAXIMUM
from kerasish.core.primitives.gather import Gather, Scatter
from kerasish.core.shapes import Dims, broadcast_dims
from kerasish.export.scope import Scope, Value, rule

_BEFORE_THE_START = -(2**63)
_REDUCERS = {"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}


@rule(Composite)
def _composite(s: Scope, p: Composite, *operands: Value) -> str:
    return s.define(p.expand, *operands)


@rule(Constant)
def _constant(s: Scope, p: Constant) -> str:
    return s.constant(p.array, p.infer().dtype)


@rule(views.SizeValue)
def _size_value(s: Scope, p: views.SizeValue) -> str:
    return s.cast(s.size(p.size), INT64, INT32)


@rule(views.Iota)
def _iota(s: Scope, p: views.Iota) -> str:
    return s.cast(s.op("Range", s.constant(0), s.size(p.size), s.constant(1)), INT64, INT32)


@rule(views.Reshape)
def _reshape(s: Scope, p: views.Reshape, x: Value) -> str:
    return s.reshape(x, p.dims)


@rule(views.Transpose)
def _transpose(s: Scope, p: views.Transpose, x: Value) -> str:
    return s.transpose(x, p.axes)


@rule(views.Broadcast)
def _broadcast(s: Scope, p: views.Broadcast, x: Value) -> str:
    return s.narrow(s.op("Expand", s.wide(x), s.sizes(p.dims)), x.dtype)


@rule(views.Concatenate)
def _concatenate(s: Scope, p: views.Concatenate, *parts: Value) -> str:
    return s.op("Concat", *parts, axis=p.axis)


@rule(views.Slice)
def _slice(s: Scope, p: views.Slice, x: Value) -> str:
    if not p.dims:
        return x
    axes = s.constant(range(len(p.dims)))
    starts, steps = s.sizes(p.starts), s.constant(p.steps)
    stops = [a + n * step for a, n, step in zip(p.starts, p.dims, p.steps, strict=True)]
    ends = s.sizes(stops)
    if min(p.steps) < 0:  # A negative end would count from the end of the axis.
        ends = s.op("Where", s.op("Less", ends, s.constant(0)), s.constant(_BEFORE_THE_START), ends)
    return s.op("Slice", x, starts, ends, axes, steps)


@rule(views.Pad)
def _pad(s: Scope, p: views.Pad, x: Value) -> str:
    def scattered(x: Tensor) -> Tensor:
        indices = [
            reshape(views.Iota(size)() * p.steps[axis], (size, *[1] * (x.ndim - axis - 1))) + start
            for axis, (size, start) in enumerate(zip(x.dims, p.starts, strict=True))
        ]
        return Scatter(add=True)(full(p.dims, 0, x.dtype), x, *indices)

    if set(p.steps) != {1}:
        return s.define(scattered, x) if p.dims else x
    after = [n - start - size for n, start, size in zip(p.dims, p.starts, x.dims, strict=True)]
    return s.narrow(s.op("Pad", s.wide(x), s.sizes([*p.starts, *after])), x.dtype)


@rule(reductions.Reduce)
def _reduce(s: Scope, p: reductions.Reduce, x: Value) -> str:
    kind = f"Reduce{_REDUCERS[p.combine.name]}"
    return s.narrow(s.op(kind, s.wide(x), s.constant(p.axes)), x.dtype) if p.axes else x


@rule(reductions.CumulativeSum)
def _cumulative_sum(s: Scope, p: reductions.CumulativeSum, x: Value) -> str:
    return s.narrow(s.op("CumSum", s.wide(x), s.constant(p.axis), reverse=int(p.reverse)), x.dtype)


@rule(reductions.ArgSort)
def _argsort(s: Scope, p: reductions.ArgSort, x: Value) -> str:
    _, order = s.ops("TopK", 2, s.wide(x), s.sizes([x.dims[p.axis]]), axis=p.axis, largest=0)
    return s.cast(order, INT64, INT32)


@rule(reductions.ArgExtreme)
def _arg_extreme(s: Scope, p: reductions.ArgExtreme, x: Value) -> str:
    kind = "ArgMax" if p.combine is MAXIMUM else "ArgMin"
    return s.cast(s.op(kind, s.wide(x), axis=p.axis), INT64, INT32)


@rule(reductions.Softmax)
def _softmax(s: Scope, p: reductions.Softmax, x: Value) -> str:
    if len(p.axes) != 1:
        return s.define(p.expand, x)
    return s.narrow(s.op("Softmax", s.wide(x), axis=p.axes[0]), x.dtype)


def _coordinates(s: Scope, indices: tuple[Value, ...]) -> tuple[str, Dims]:
    """The indices as the rows of one matrix, and the shape that they broadcast to."""
    dims = broadcast_dims(*[index.dims for index in indices])
    columns = [s.op("Expand", s.cast(x, x.dtype, INT64), s.sizes(dims)) for x in indices]
    return s.op("Concat", *[s.reshape(x, [math.prod(dims), 1]) for x in columns], axis=1), dims


@rule(Gather)
def _gather(s: Scope, p: Gather, x: Value, *indices: Value) -> str:
    if len(indices) == 1:
        return s.op("Gather", x, s.cast(indices[0], indices[0].dtype, INT64))
    places, dims = _coordinates(s, indices)
    return s.reshape(s.op("GatherND", x, places), dims + x.dims[len(indices) :])


@rule(Scatter)
def _scatter(s: Scope, p: Scatter, x: Value, updates: Value, *indices: Value) -> str:
    places, dims = _coordinates(s, indices)
    count = math.prod(dims)
    rows = s.reshape(s.wide(updates), (count, *x.dims[len(indices) :]))
    if not p.add:
        # ONNX leaves repeated indices open, so all of them are given the last one's update.
        zeros = s.op("Expand", s.constant(0, INT32), s.sizes(x.dims[: len(indices)]))
        last = s.op("ScatterND", zeros, places, _iota(s, views.Iota(count)), reduction="max")
        rows = s.op("Gather", rows, s.op("GatherND", last, places))
    out = s.op("ScatterND", s.wide(x), places, rows, reduction="add" if p.add else "none")
    return s.narrow(out, x.dtype)


@rule(Contract)
def _contract(s: Scope, p: Contract, x: Value, y: Value) -> str:
    sizes = p.sizes(Spec(x.dims, x.dtype), Spec(y.dims, y.dtype))
    batch = [letter for letter in p.out if letter in p.lhs and letter in p.rhs]
    rows, columns = ([letter for letter in p.out if letter not in side] for side in (p.rhs, p.lhs))

    def dims(*groups: Any) -> Dims:
        return tuple(math.prod(sizes[letter] for letter in group) for group in (*batch, *groups))

    def matrices(value: Value, letters: str, *groups: Any) -> str:
        order = [*batch, *groups[0], *groups[1]]
        moved = s.transpose(s.wide(value), [letters.index(letter) for letter in order])
        return moved if len(groups[0]) == len(groups[1]) == 1 else s.reshape(moved, dims(*groups))

    out = s.op("MatMul", matrices(x, p.lhs, rows, p.summed), matrices(y, p.rhs, p.summed, columns))
    if not len(rows) == len(columns) == 1:
        out = s.reshape(out, dims(*rows, *columns))
    return s.narrow(s.transpose(out, [(batch + rows + columns).index(c) for c in p.out]), x.dtype)


@rule(control.Result)
def _result(s: Scope, p: control.Result, results: list[str]) -> str:
    return results[p.index]


def _loop_arguments(s: Scope, carries: tuple[Spec, ...]) -> list[Value]:
    """Those of ONNX's Loop: the step's number, whether to go on, and the carries."""
    return [Value(s.name(), spec) for spec in (Spec((), INT64), Spec((), BOOL), *carries)]


@rule(control.Scan)
def _scan(s: Scope, p: control.Scan, *operands: Value) -> list[str]:
    def flipped(x: str) -> str:
        limits = [-1], [_BEFORE_THE_START], [0], [-1]
        return s.op("Slice", x, *map(s.constant, limits)) if p.reverse else x

    first, sequences, captured = p.split(operands)
    body = Scope(s)
    step, goes_on, *carries = arguments = _loop_arguments(s, p.results[: p.carries])
    rows = [body.op("Gather", flipped(x), step) for x in sequences]
    graph = body.graph(arguments, [goes_on, *body.translate(p.body, [*carries, *rows, *captured])])
    results = s.ops("Loop", len(p.results), s.size(p.length), "", *first, body=graph)
    # After no step, only we know the shapes of the stacks.
    stacks = zip(results[p.carries :], p.results[p.carries :], strict=True)
    return results[: p.carries] + [flipped(s.reshape(x, spec.dims)) for x, spec in stacks]


@rule(control.While)
def _while(s: Scope, p: control.While, *operands: Value) -> list[str]:
    body, captured = Scope(s), operands[p.carries :]
    arguments = _loop_arguments(s, p.results)
    carries = body.translate(p.body, [*arguments[2:], *captured])
    graph = body.graph(arguments, body.translate(p.condition, [*carries, *captured]) + carries)
    (starts,) = s.translate(p.condition, operands)
    return s.ops("Loop", p.carries, "", starts, *operands[: p.carries], body=graph)


@rule(control.Cond)
def _cond(s: Scope, p: control.Cond, predicate: Value, *captured: Value) -> list[str]:
    def branch(graph: Any) -> Any:
        body = Scope(s)
        return body.graph([], body.translate(graph, captured))

    branches = {"then_branch": branch(p.if_true), "else_branch": branch(p.if_false)}
    return s.ops("If", len(p.results), predicate, **branches)
