"""Compiled branches and loops over any Python values, of which only some are tensors."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from kerasish import ops, tree
from kerasish.core import Spec, Symbolic, Tensor, Variable, convert
from kerasish.core.bodies import Body, close
from kerasish.core.context import context
from kerasish.core.conversion import promote
from kerasish.core.errors import NotConcrete
from kerasish.core.primitives.control import Cond, fits
from kerasish.core.tensor import Operand
from kerasish.jit.explicit import MOST_UNROLLED
from kerasish.tf.config import executing_eagerly
from kerasish.tf.tensor_array import TensorArray

_NUMBERS = (Tensor, np.ndarray, np.generic, int, float, Symbolic)


class Unset:
    """A value that nothing reads on this path, so that any may stand in for it."""


def _carried(leaf: Any) -> Any:
    """The numbers in `leaf` that a graph can pass along, if it has any."""
    if isinstance(leaf, TensorArray):
        return leaf.whole()
    return leaf if isinstance(leaf, _NUMBERS) else None


def _holding(leaf: Any, tensor: Tensor | None) -> Any:
    if tensor is None:
        return leaf
    return leaf.holding(tensor) if isinstance(leaf, TensorArray) else tensor


def _is_blank(value: Any) -> bool:
    return isinstance(value, Unset) or (isinstance(value, TensorArray) and value.whole() is None)


def _zeros_like(leaf: Any) -> Any:
    if (numbers := _carried(leaf)) is None:
        return leaf
    dims, dtype = convert(numbers).spec
    return _holding(leaf, ops.full(dims, "" if dtype.kind == "s" else 0, dtype))


def _filled(values: Any, others: Any) -> Any:
    """`values`, with zeros like `others` for those that have no shape yet."""
    if _is_blank(values):
        return tree.map_structure(_zeros_like, others)
    if not tree.is_nested(values) or not any(map(_is_blank, tree.flatten(values))):
        return values
    parts = [_filled(values[key], others[key]) for key in tree.keys(values)]
    if isinstance(values, dict):
        return dict(zip(tree.keys(values), parts, strict=True))
    return getattr(values, "_make", type(values))(parts)


def _pairs(first: Any, second: Any) -> list[tuple[Any, Any]]:
    try:
        tree.assert_same_paths(first, second)
    except ValueError as error:
        raise NotConcrete(f"A compiled branch or loop must keep one structure. {error}") from None
    return list(zip(tree.flatten(first), tree.flatten(second), strict=True))


def _cannot_vary(a: Any, b: Any) -> NotConcrete:
    return NotConcrete(
        f"A compiled branch or loop must give tensors of one shape and dtype, but gives {a!r:.100} "
        f"on one path and {b!r:.100} on another."
    )


def branch(predicate: Tensor, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """The result of one of two functions, as a symbolic `predicate` decides."""
    results: list[Any] = []

    def run(function: Callable[[], Any]) -> list[Tensor]:
        results.append(function())
        return []

    bodies = [Body(partial(run, function), ()) for function in (if_true, if_false)]
    first, second = _filled(*results), _filled(*results[::-1])
    pairs = _pairs(first, second)
    varying = {n: pair for n, pair in enumerate(pairs) if pair[0] is not pair[1]}

    def outputs(side: int) -> list[Tensor]:
        return [_as_output(pair[side], pair[1 - side]) for pair in varying.values()]

    for side, body in enumerate(bodies):
        body.record(partial(outputs, side), ())
    for pair, a, b in zip(varying.values(), *[x.recorded.outputs for x in bodies], strict=True):
        if not fits(a.spec, b.spec):
            raise _cannot_vary(*pair)
    closed = close(*bodies)
    found = closed.apply(partial(Cond(*closed.graphs), ops.reshape(convert(predicate, bool), ())))
    chosen = dict(zip(varying, found, strict=True))
    return tree.pack_sequence_as(
        first, [_holding(a, chosen.get(n)) for n, (a, _) in enumerate(pairs)]
    )


def _as_output(leaf: Any, other: Any) -> Tensor:
    if type(leaf) in (int, float) and isinstance(other, (int, float, Tensor)):
        # An empty stand-in for `other`, which belongs to the other branch.
        like = ops.zeros((), other.dtype) if isinstance(other, Tensor) else other
        return promote(leaf, like)[0]
    numbers = leaf if isinstance(leaf, (str, bytes, Variable)) else _carried(leaf)
    if numbers is None:
        raise _cannot_vary(leaf, other)
    return convert(numbers)


class _Carries:
    """The values of a loop as the flat list that `ops` takes, with `None` for Python's objects."""

    def __init__(self, values: Any, step: Callable[..., Any], rows: Sequence[Spec]) -> None:
        self._step = step
        self._start_from(values)
        if any(map(_is_blank, self._leaves)):
            # Only a trial of the step can tell the shapes of these.
            found: list[Any] = []
            specs = [convert(x).spec for x in self.start if x is not None]

            def trial(*tensors: Tensor) -> list[Tensor]:
                given = iter(tensors)
                carries = [x if x is None else next(given) for x in self.start]
                found.append(step(self.values(carries), *given))
                return []

            Body(trial, [*specs, *rows])
            self._start_from(_filled(values, found[0]))

    def _start_from(self, values: Any) -> None:
        self._values, self._leaves = values, tree.flatten(values)
        self.start = list(map(_carried, self._leaves))

    def values(self, carries: Sequence[Any]) -> Any:
        return tree.pack_sequence_as(self._values, map(_holding, self._leaves, carries))

    def advance(self, carries: Sequence[Any], *rows: Tensor) -> list[Any]:
        new = []
        for old, leaf in _pairs(self._values, self._step(self.values(carries), *rows)):
            new.append(None if _carried(old) is None else _carried(leaf))
            if new[-1] is None and leaf is not old and not _is_blank(leaf):
                raise _cannot_vary(old, leaf)
        return new


def repeat(
    test: Callable[[Any], Any], step: Callable[[Any], Any], values: Any, limit: Any = None
) -> Any:
    """Replaces `values` by `step(values)` while `test(values)`, at most `limit` times."""
    state = _Carries(values, step, ())
    ends = ops.while_loop(
        lambda carries: test(state.values(carries)),
        lambda carries: (state.advance(carries),),
        (state.start,),
        limit,
    )
    return state.values(ends[0])


def is_symbolic(value: Any) -> bool:
    """Whether Python cannot have the truth of `value`."""
    return isinstance(value, (Operand, Symbolic)) and convert(value).node is not None


def loop(
    test: Callable[[Any], Any], step: Callable[[Any], Any], values: Any, limit: Any = None
) -> Any:
    """`repeat`, in Python for as long as that is possible and would not make a long graph."""
    for done in count():
        left = None if limit is None else limit - done
        if left is not None and not is_symbolic(left) and left <= 0:
            break
        going = test(values)
        if is_symbolic(going) or is_symbolic(left):
            return repeat(test, step, values, left)
        # A compiled loop has no gradient. One of the tapes only watches the function's trace.
        is_long = done == MOST_UNROLLED and isinstance(going, Operand) and len(context.tapes) < 2
        if is_long and not executing_eagerly():
            with suppress(NotConcrete):
                return repeat(test, step, values, left)
        if not going:
            break
        values = step(values)
    return values


def over_rows(step: Callable[[Any, Tensor], Any], values: Any, rows: Tensor) -> Any:
    """Replaces `values` by `step(values, row)` for each of `rows`."""
    state = _Carries(values, step, [Spec(rows.dims[1:], rows.dtype)])
    ends, _ = ops.scan(lambda carries, row: (state.advance(carries, row), None), state.start, rows)
    return state.values(ends)
