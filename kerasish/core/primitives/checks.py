"""Checks on values, which raise the same error in eager and in compiled code."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasish import core
from kerasish.core.errors import InvalidValue
from kerasish.core.primitive import Primitive
from kerasish.core.shapes import Dims, Size, Spec
from kerasish.core.tensor import Tensor


@dataclass(frozen=True)
class Check(Primitive):
    """`values`, unchanged, if all of `valid` is true; for the operands `values, valid`.

    Otherwise it raises InvalidValue for the first bad element. `problem` and `fix` are formatted
    with that `{value}` and with `sizes` as `{0}`, `{1}` and so on. Use the result in place of
    `values`, so that the check comes before their use and is part of a Functional model.
    """

    problem: str
    fix: str
    sizes: Dims = ()

    has_effect = True

    def infer(self, values: Spec, valid: Spec) -> Spec:
        return values

    def compute(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        if valid.all():
            return values
        position = np.unravel_index(np.argmin(np.broadcast_to(valid, values.shape)), values.shape)
        value: Any = values[position]
        value = int(value) if float(value).is_integer() else value
        problem, fix = (text.format(*self.sizes, value=value) for text in (self.problem, self.fix))
        raise InvalidValue(problem, tuple(map(int, position)), fix)

    def gradient(self, position: int, grad: Tensor, *_: Tensor) -> Tensor:
        return grad


def check(values: Tensor, valid: Tensor, problem: str, fix: str, sizes: Dims = ()) -> Tensor:
    """`values`, once `valid` is found true for each of its elements; see `Check`."""
    if valid.array is not None and valid.array.all():
        return values
    return Check(problem, fix, sizes)(values, core.arithmetic.broadcast_to(valid, values.dims))


def is_known_below(indices: Tensor, size: Size) -> bool:
    """Whether `indices` are a few values from 0 to `size - 1`, which need no check."""
    if not indices.is_small or not indices.size or type(size) is not int:
        return False
    array = indices.concrete()
    return bool(array.min() >= 0 and array.max() < size)
