"""Ops that NumPy computes, also as a step of compiled code. A file holds one by its name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasish.core import Dims, DType, Spec, Tensor, stored
from kerasish.core.primitive import Primitive
from kerasish.core.shapes import is_static

_RULES: dict[str, tuple[Callable[..., Any], Callable[..., Tensor | None] | None]] = {}


@dataclass(frozen=True)
class ByNumpy(Primitive):
    """`function(*operands, *options)`, for the function that `by_numpy` knows by this `name`."""

    name: str
    dims: Dims
    dtype: DType
    options: tuple[Any, ...]

    def infer(self, *operands: Spec) -> Spec:
        return Spec(self.dims, self.dtype)

    def compute(self, *operands: np.ndarray) -> np.ndarray:
        out = _RULES[self.name][0](*operands, *self.options)
        return np.asarray(out, self.dtype.numpy).reshape(self.dims)  # A file may lie about `dims`.

    def gradient(self, position: int, grad: Tensor, out: Tensor, *operands: Tensor) -> Any:
        if (rule := _RULES[self.name][1]) is None:
            raise NotImplementedError(
                f"There is no gradient through {self.name}. Use `ops.stop_gradient` on its result."
            )
        return rule(position, grad, out, *operands, *self.options)

    def must_record(self) -> bool:
        return not is_static(self.dims)


stored.allow(ByNumpy, lambda rule, *_: rule.name in _RULES)


def by_numpy(
    name: str, function: Callable[..., Any], gradient: Callable[..., Tensor | None] | None = None
) -> Callable[..., Tensor]:
    """The op `(dims, *operands, dtype, options)`, whose dtype is its first operand's by default.

    `gradient` takes `(position, grad, out, *operands, *options)`.
    """
    _RULES[name] = function, gradient

    def op(dims: Dims, *operands: Tensor, dtype: DType | None = None, options: Any = ()) -> Tensor:
        return ByNumpy(name, dims, dtype or operands[0].dtype, options)(*operands)

    return op
