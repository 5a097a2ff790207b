"""Primitives that combine or order the elements along axes."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from kerasish import core
from kerasish.core.context import context
from kerasish.core.dtypes import FROM_NUMPY, INT32, DType, limits
from kerasish.core.primitive import Composite, Primitive
from kerasish.core.primitives.elementwise import (
    ADD,
    EXP,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    SUBTRACT,
    Elementwise,
)
from kerasish.core.primitives.views import Broadcast, Iota, Reshape
from kerasish.core.shapes import Dims, Spec
from kerasish.core.tensor import Tensor


def neutral(combine: Elementwise, dtype: DType) -> Any:
    """The value that `combine` ignores, and so the result of reducing no elements."""
    if combine is ADD or combine is MULTIPLY:
        return int(combine is MULTIPLY)
    return limits(dtype)[combine is MINIMUM]


def _kept(dims: Dims, axes: tuple[int, ...]) -> Dims:
    return tuple([1 if axis in axes else size for axis, size in enumerate(dims)])


def _accumulator(x: np.ndarray) -> np.dtype:
    """Half-precision floats are summed in float32."""
    return np.dtype(np.float32) if x.itemsize == 2 and x.dtype.kind not in "iu" else x.dtype


@cache
def _folding(combine: Elementwise, dtype: np.dtype, is_long: bool) -> tuple[np.dtype, Any]:
    """The dtype in which NumPy is to fold, and the value that it starts from."""
    wide = _accumulator(np.empty(0, dtype))
    if combine is ADD and wide == np.float32 and is_long:
        wide = np.dtype(np.float64)  # NumPy sums outer axes one by one, which drifts.
    return wide, wide.type(neutral(combine, FROM_NUMPY[dtype]))


@dataclass(frozen=True)
class Reduce(Primitive):
    """Folds `axes` with ADD, MULTIPLY, MAXIMUM or MINIMUM. They remain, with size 1."""

    combine: Elementwise
    axes: tuple[int, ...]

    fuses = True

    def infer(self, x: Spec) -> Spec:
        return Spec(_kept(x.dims, self.axes), x.dtype)

    def compute(self, x: np.ndarray) -> np.ndarray:
        wide, start = _folding(self.combine, x.dtype, x.size > 4096)
        ufunc: Any = self.combine.compute
        out = ufunc.reduce(x, self.axes, wide, None, True, start)
        return out if wide is x.dtype else out.astype(x.dtype, copy=False)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        if self.combine is ADD:
            return grad if grad.dims == x.dims else Broadcast(x.dims)(grad)
        if self.combine is MULTIPLY:
            return grad * self._product_of_others(x)
        winners = core.arithmetic.cast(x == out, x.dtype)
        return winners * (grad / Reduce(ADD, self.axes)(winners))

    def _product_of_others(self, x: Tensor) -> Tensor:
        """Dividing the product by `x` would fail at zeros, so they are set apart."""
        where, total = core.arithmetic.where, Reduce(ADD, self.axes)
        is_zero = x == 0
        nonzero, zeros = where(is_zero, 1, x), where(is_zero, x, 0)
        count = core.arithmetic.cast(is_zero, INT32)
        other_zeros = total(count) - count
        # With one other zero the result is 0, but that zero still has a second derivative.
        factor = where(other_zeros == 0, 1, where(other_zeros == 1, total(zeros) - zeros, 0))
        return self(nonzero) / nonzero * factor


@dataclass(frozen=True)
class CumulativeSum(Primitive):
    """Running totals along `axis`, from its end if `reverse`."""

    axis: int
    reverse: bool = False

    def infer(self, x: Spec) -> Spec:
        return x

    def compute(self, x: np.ndarray) -> np.ndarray:
        flipped = (self.axis,) if self.reverse else ()
        totals = np.cumsum(np.flip(x, flipped), self.axis, _accumulator(x))
        return np.flip(totals, flipped).astype(x.dtype, copy=False)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return CumulativeSum(self.axis, not self.reverse)(grad)


@dataclass(frozen=True)
class ArgSort(Primitive):
    """The int32 indices that sort `axis` upwards. Ties keep their order, and NaN comes last."""

    axis: int

    def infer(self, x: Spec) -> Spec:
        return Spec(x.dims, INT32)

    def compute(self, x: np.ndarray) -> np.ndarray:
        return np.argsort(x.astype(_accumulator(x)), self.axis, kind="stable").astype(np.int32)


@dataclass(frozen=True)
class ArgExtreme(Composite):
    """The int32 index of the first MAXIMUM or MINIMUM (or NaN) along `axis`, which remains."""

    combine: Elementwise
    axis: int

    def infer(self, x: Spec) -> Spec:
        if x.dims[self.axis] == 0:
            raise ValueError(f"Axis {self.axis} of shape {x.dims} has no element to point at.")
        return Spec(_kept(x.dims, (self.axis,)), INT32)

    def compute(self, x: np.ndarray) -> np.ndarray:
        find = x.argmax if self.combine is MAXIMUM else x.argmin
        return find(self.axis, keepdims=True).astype(np.int32)

    def expand(self, x: Tensor) -> Tensor:
        size = x.dims[self.axis]
        places = Reshape((size,) + (1,) * (x.ndim - self.axis - 1))(Iota(size)())
        wins = (x == Reduce(self.combine, (self.axis,))(x)) | (x != x)
        return Reduce(MINIMUM, (self.axis,))(core.arithmetic.where(wins, places, size))


@dataclass(frozen=True)
class Softmax(Composite):
    """`exp(x) / sum(exp(x))` over `axes`. The result remembers `x` as its logits."""

    axes: tuple[int, ...]

    fuses = True

    def __call__(self, *operands: Tensor) -> Tensor:
        out = super().__call__(*operands)
        if len(self.axes) == 1:
            out.logits = ("softmax", self.axes[0], operands[0])
        return out

    def infer(self, x: Spec) -> Spec:
        return x

    def compute(self, x: np.ndarray) -> np.ndarray:
        if not x.size:
            return x
        wide = _accumulator(x)
        powers = np.exp(x - np.maximum.reduce(x, self.axes, wide, keepdims=True))
        powers /= np.add.reduce(powers, self.axes, wide, keepdims=True)
        return powers.astype(x.dtype, copy=False)

    def _slopes(self, grad: Any, out: Any) -> np.ndarray:
        return np.asarray(out * (grad - np.add.reduce(grad * out, self.axes, keepdims=True)))

    def expand(self, x: Tensor) -> Tensor:
        powers = EXP(x - Reduce(MAXIMUM, self.axes)(x))
        return powers / Reduce(ADD, self.axes)(powers)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        if grad.is_small and out.is_small and out.dtype.bits > 16 and not context.tapes:
            # Nothing records this, so it can be one step.
            return Tensor(context.quietly(self._slopes, grad.array, out.array))
        return MULTIPLY(out, SUBTRACT(grad, Reduce(ADD, self.axes)(MULTIPLY(grad, out))))
