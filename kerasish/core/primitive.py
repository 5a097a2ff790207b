"""The interface of a primitive, and the one place where primitives are applied."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, Self

import numpy as np

from kerasish import core
from kerasish.core.context import context
from kerasish.core.shapes import Size, Spec, Symbolic, substitute
from kerasish.core.tensor import Tensor

_node_of = attrgetter("node")
Gradients = Sequence[Tensor | None]

# A primitive and where its operands are: an earlier step's number, or an array's inverted index.
Step = tuple["Primitive", tuple[int, ...]]


@cache
def accelerator() -> Any:
    """The core's one hook: the module `jit.eager`, which runs eager ops as native kernels.

    It is fetched by name, so that results never depend on what a program happens to import.
    """
    return importlib.import_module("kerasish.jit.eager")


def as_array(result: Any) -> np.ndarray:
    """The result of a NumPy rule, which is a bare number or string if it has no axes."""
    return np.asarray(result, object if type(result) is bytes else None)


class Primitive:
    """An operation that executors know: its shape rule, NumPy rule and gradient.

    Subclasses are frozen dataclasses of their static parameters. Operands arrive as tensors that
    are already promoted; parameters arrive normalized.
    """

    # Effects run in program order, even when nothing reads their result.
    has_effect = False
    # An effect that the world outside can see. Unlike a check, it counts however often it recurs.
    acts = False
    # Heavy primitives run as native kernels in eager code too; see `accelerator`.
    is_heavy = False
    # With a large operand, see `deferred`: whether it runs in one kernel with what its operands
    # wait for, and whether its own result can wait. A view of computed values is left to NumPy.
    fuses = can_wait = is_view = False
    # Whether its NumPy rule takes longer than planning a kernel for a large operand.
    is_slow = False
    # Whether NumPy and native code give the same bits.
    is_exact = False

    infer: Callable[..., Spec]
    """The result's spec from the operands'. Raises ValueError if they do not fit together."""

    compute: Callable[..., Any]
    """The result as a NumPy array, which may be a view of an operand."""

    gradient: Callable[..., Tensor | None]
    """`(position, grad, out, *operands)` to the gradient of one float operand, or `None`."""

    def backward(
        self, needed: Sequence[bool], grads: Gradients, outs: Sequence[Tensor], *operands: Tensor
    ) -> Gradients:
        """The gradients of the `needed` operands. Overridden where they share work."""
        results: list[Tensor | None] = [None] * len(needed)
        for position, wanted in enumerate(needed):
            if wanted:
                results[position] = self.gradient(position, grads[0], outs[0], *operands)
        return results

    def must_record(self) -> bool:
        """Whether to join the graph even when every operand has values."""
        return False

    def specialized(self, sizes: Mapping[Symbolic, Size]) -> Self:
        """This primitive with the symbols in its parameters replaced."""
        old = tuple(vars(self).values())
        new = substitute(old, sizes)
        return self if new == old else type(self)(*new)

    def __call__(self, *operands: Tensor) -> Tensor:
        # This runs for every eager op, so it makes as few calls as it can.
        arrays, out = [], None
        for operand in operands:
            if operand.is_small:
                arrays.append(operand.array)
        is_small = len(arrays) == len(operands)
        if (not is_small and any(map(_node_of, operands))) or self.must_record():
            out = Tensor.of(core.tracing.record(self, operands))
        elif not is_small and (out := core.deferred.apply(self, operands)) is None:
            arrays = [x.array for x in operands]
        if out is not None:
            pass
        elif self.is_heavy:
            out = Tensor(accelerator().run_one(self, arrays)[0])
        else:
            try:
                result = context.quietly(self.compute, *arrays)
            except ValueError:
                # Only now is the shape rule worth its time: it has the better message.
                self.infer(*[x.spec for x in operands])
                raise
            out = Tensor(result if type(result) is np.ndarray else as_array(result))
        for tape in context.tapes:
            tape.record(self, operands, (out,))
        return out


class Composite(Primitive):
    """A primitive that compilers replace by its definition in other primitives.

    It exists for the sake of a better gradient or a faster NumPy rule.
    """

    expand: Callable[..., Tensor]
