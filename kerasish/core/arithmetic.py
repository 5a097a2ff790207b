"""The functions behind operators and gradients: they convert, promote and apply a primitive.

`ops` exports them, beside all that is composed from them.
"""

import math
import operator
import string
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from kerasish.core.context import context
from kerasish.core.conversion import convert, promote
from kerasish.core.dtypes import BOOL, INT32, as_dtype, floatx
from kerasish.core.primitives import elementwise
from kerasish.core.primitives.checks import check
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.elementwise import Cast, Elementwise
from kerasish.core.primitives.reductions import Reduce
from kerasish.core.primitives.views import Broadcast, Concatenate, Reshape, Transpose
from kerasish.core.shapes import (
    Dims,
    Size,
    Symbolic,
    broadcast_dims,
    is_static,
    normalize_axes,
    normalize_axis,
)
from kerasish.core.sizes import as_sizes
from kerasish.core.tensor import Operand, Tensor

_INTEGER = frozenset({int})
_cast_to = cache(Cast)
# The functions whose NumPy rules and gradients hold for complex numbers.
_OF_COMPLEX = {
    "add", "cos", "divide", "equal", "exp", "expm1", "log", "log1p", "multiply", "negative",
    "not_equal", "power", "sin", "sqrt", "subtract", "tanh",
}  # fmt: skip
# Those that `ops` composes for complex numbers, and which an operator needs.
composed_for_complex: dict[str, Callable[..., Tensor]] = {}
_TAKE_PARTS = "Take `ops.real`, `ops.imag`, `ops.abs` or `ops.view_as_real` of them first."


def cast(x: Any, dtype: Any) -> Tensor:
    """`x` converted to `dtype`. Floats are truncated towards zero, and saturate, as integers."""
    dtype = as_dtype(dtype)
    if type(x) is not Tensor:
        return convert(x, dtype)
    if x.dtype is dtype:
        return x
    if "s" in (x.dtype.kind, dtype.kind) and x.size != 0:
        raise TypeError(
            f"Text and numbers do not mix, but {x.dtype.name} met {dtype.name}. Encode the text as "
            "numbers, or convert with `tf.strings.to_number` or `tf.strings.as_string`."
        )
    if x.dtype.kind == "c" and dtype.kind not in "bc":
        raise TypeError(f"Complex numbers were to become {dtype.name}. {_TAKE_PARTS}")
    return _cast_to(dtype)(x)


def apply(primitive: Elementwise, *values: Any) -> Tensor:
    """An elementwise primitive applied to `values`, promoted to a dtype that it takes."""
    operands = promote(*values) if len(values) > 1 else [convert(values[0])]
    dtype = operands[0].dtype
    if dtype.kind == "c":
        if primitive.name in composed_for_complex:
            return composed_for_complex[primitive.name](*operands)
        if primitive.name not in _OF_COMPLEX:
            raise TypeError(f"{primitive} does not take complex numbers. {_TAKE_PARTS}")
    elif dtype.kind not in primitive.kinds:
        if dtype.kind == "f":
            raise TypeError(f"{primitive} takes integers, but received {dtype}. Cast it first.")
        wider = INT32 if "i" in primitive.kinds else floatx()
        operands = [cast(x, wider) for x in operands]
    return primitive(*operands)


def _documented(function: Any, primitive: Elementwise, doc: str) -> Any:
    function.__name__ = function.__qualname__ = primitive.name
    function.__doc__ = doc
    function.__module__ = sys._getframe(2).f_globals["__name__"]  # Where pickle looks for it.
    return function


def unary(primitive: Elementwise, doc: str) -> Callable[[Any], Tensor]:
    """The public function `f(x)` of an elementwise primitive."""
    return _documented(lambda x: apply(primitive, x), primitive, doc)


def binary(primitive: Elementwise, doc: str) -> Callable[[Any, Any], Tensor]:
    """The public function `f(x1, x2)` of an elementwise primitive."""

    call, kinds = primitive.__call__, primitive.kinds  # A method is quicker to call than an object.

    def function(x1: Any, x2: Any) -> Tensor:
        if type(x1) is not Tensor or type(x2) is not Tensor or x1.dtype is not x2.dtype:
            x1, x2 = promote(x1, x2)
        return call(x1, x2) if x1.dtype.kind in kinds else apply(primitive, x1, x2)

    return _documented(function, primitive, doc)


negative = unary(elementwise.NEGATIVE, "`-x`.")
absolute = unary(elementwise.ABSOLUTE, "`|x|`. Its gradient at 0 is 0.")
bitwise_not = unary(elementwise.BITWISE_NOT, "`~x`, for integers and bools.")
add = binary(elementwise.ADD, "`x1 + x2`.")
subtract = binary(elementwise.SUBTRACT, "`x1 - x2`.")
multiply = binary(elementwise.MULTIPLY, "`x1 * x2`.")
divide = binary(elementwise.DIVIDE, "`x1 / x2`, which is a float even for integers.")
less = binary(elementwise.LESS, "`x1 < x2`.")
less_equal = binary(elementwise.LESS_EQUAL, "`x1 <= x2`.")
equal = binary(elementwise.EQUAL, "`x1 == x2`.")
not_equal = binary(elementwise.NOT_EQUAL, "`x1 != x2`.")
bitwise_and = binary(elementwise.BITWISE_AND, "`x1 & x2`, for integers and bools.")
bitwise_or = binary(elementwise.BITWISE_OR, "`x1 | x2`, for integers and bools.")
bitwise_xor = binary(elementwise.BITWISE_XOR, "`x1 ^ x2`, for integers and bools.")
left_shift = binary(elementwise.LEFT_SHIFT, "`x1 << x2`.")
right_shift = binary(elementwise.RIGHT_SHIFT, "`x1 >> x2`, which keeps the sign.")


def _dividing(primitive: Elementwise, x1: Any, x2: Any) -> Tensor:
    x1, x2 = promote(x1, x2)
    if x2.dtype.kind not in "fc":
        x2 = check(x2, x2 != 0, "Integer division by zero", "Guard the divisor, or cast to float.")
    return apply(primitive, x1, x2)


def floor_divide(x1: Any, x2: Any) -> Tensor:
    """`x1 // x2`, rounded down. Integer division by zero raises."""
    return _dividing(elementwise.FLOOR_DIVIDE, x1, x2)


def mod(x1: Any, x2: Any) -> Tensor:
    """`x1 % x2`, which has the sign of `x2`. Integer division by zero raises."""
    return _dividing(elementwise.MOD, x1, x2)


def power(x1: Any, x2: Any) -> Tensor:
    """`x1 ** x2`. An integer to a negative integer power raises."""
    base, exponent = promote(x1, x2)
    if base.dtype.kind not in "fc":
        problem = "An integer was raised to the negative power {value}"
        exponent = check(exponent, exponent >= 0, problem, "Cast the base to float.")
    if type(x2) in (int, float) and x2 in (1, 2, 3, 4) and base.dtype is not BOOL:
        # Products are faster than the general power, and as exact.
        return math.prod([base] * (int(x2) - 1), start=base)
    return apply(elementwise.POWER, base, exponent)


def where(condition: Any, x1: Any, x2: Any) -> Tensor:
    """`x1` where `condition` is true, and `x2` elsewhere."""
    return elementwise.WHERE(convert(condition, BOOL), *promote(x1, x2))


def as_dims(shape: Any) -> Dims:
    """A shape as users give it (a size, or a list, array or tensor of them) as a tuple."""
    if type(shape) in (tuple, list) and _INTEGER.issuperset(map(type, shape)):
        return tuple(shape)
    if type(shape) is int:
        return (shape,)
    if isinstance(shape, (Operand, np.ndarray)):
        shape = shape.tolist() if isinstance(shape, np.ndarray) else as_sizes(shape)
    sizes = shape if isinstance(shape, (tuple, list)) else (shape,)
    if any(size is None for size in sizes):
        raise TypeError(
            f"Received the shape {tuple(sizes)}, which has an unknown size. Take sizes from "
            "`ops.shape(x)`, not from `x.shape`, or use -1 in a reshape."
        )
    return tuple([size if type(size) is int else _as_size(size) for size in sizes])


def _as_size(size: Any) -> Size:
    is_tensor, size = isinstance(size, Operand), as_sizes(size)
    if is_tensor and type(size) is float and size.is_integer():
        return int(size)  # TensorFlow casts the tensors in a list of sizes.
    return size if type(size) is Symbolic else operator.index(size)


def reshape(x: Any, newshape: Any) -> Tensor:
    """The elements of `x` in another shape, in which one size may be -1."""
    x, dims = convert(x), as_dims(newshape)
    if -1 in dims:
        axis = dims.index(-1)
        known = math.prod(others := dims[:axis] + dims[axis + 1 :])
        if -1 in others or known == 0 or (is_static((x.size, known)) and x.size % known):
            raise ValueError(f"Cannot reshape {x.shape}, which has {x.size} elements, to {dims}.")
        dims = (*dims[:axis], x.size // known, *dims[axis + 1 :])
    return x if dims == x.dims else Reshape(checked_dims(dims))(x)


def checked_dims(dims: Dims) -> Dims:
    """`dims`, if no size is negative."""
    for size in dims:
        if type(size) is int and size < 0:
            raise ValueError(f"Received the shape {dims}, which has a negative size.")
    return dims


def transpose(x: Any, axes: Sequence[int] | None = None) -> Tensor:
    """`x` with its axes in the order `axes`, or reversed."""
    x = convert(x)
    natural = tuple(range(x.ndim))
    order = natural[::-1] if axes is None else tuple(normalize_axis(a, x.ndim) for a in axes)
    if tuple(sorted(order)) != natural:
        raise ValueError(f"Received axes {axes}, but expected each axis of shape {x.shape} once.")
    return x if order == natural else Transpose(order)(x)


def broadcast_to(x: Any, shape: Any) -> Tensor:
    """`x` repeated to `shape`, as NumPy broadcasts."""
    x, dims = convert(x), as_dims(shape)
    return x if dims == x.dims else Broadcast(checked_dims(dims))(x)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """A tensor of `shape` that repeats `fill_value`, as `floatx()` unless `dtype` is given."""
    return broadcast_to(convert(fill_value, as_dtype(dtype)), shape)


def concatenate(xs: Sequence[Any], axis: int = 0) -> Tensor:
    """The tensors in `xs` joined along an existing axis."""
    if not len(xs):
        raise ValueError("concatenate needs at least one tensor, but received none.")
    parts = promote(*xs)
    return Concatenate(normalize_axis(axis, parts[0].ndim))(*parts)


def reduce(combine: Elementwise, x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`x` folded over one axis, several or all, in its own dtype."""
    x = convert(x)
    if x.dtype.kind == "s":
        raise TypeError("Strings cannot be reduced like numbers. Use `tf.strings.reduce_join`.")
    if x.dtype.kind == "c" and combine.name not in _OF_COMPLEX:
        raise TypeError(f"Complex numbers have no {combine}. {_TAKE_PARTS}")
    axes = normalize_axes(axis, len(x.dims))
    if not axes:
        return x
    fold, drop = _reduction(combine, axes, x.dims)
    return fold(x) if keepdims else drop(fold(x))


# Eager code meets the same few shapes again and again, and finds primitives faster than it makes.
@lru_cache(maxsize=1024)
def _reduction(combine: Elementwise, axes: tuple[int, ...], dims: Dims) -> tuple[Reduce, Reshape]:
    kept = [size for axis, size in enumerate(dims) if axis not in axes]
    return Reduce(combine, axes), Reshape(tuple(kept))


@lru_cache(maxsize=1024)
def _unbroadcast(wide: Dims, dims: Dims) -> list[Reduce | Reshape]:
    padded = (1,) * (len(wide) - len(dims)) + dims
    axes = tuple([axis for axis, size in enumerate(padded) if size == 1 and wide[axis] != 1])
    summed = tuple([1 if axis in axes else size for axis, size in enumerate(wide)])
    steps: list[Reduce | Reshape] = [Reduce(elementwise.ADD, axes)] if axes else []
    return steps if summed == dims else [*steps, Reshape(dims)]


def sum_to(x: Tensor, dims: Dims) -> Tensor:
    """Undoes a broadcast from `dims`, by summing over the axes that it made."""
    steps = _unbroadcast(x.dims, dims)
    if steps and x.dims and x.is_small and not context.tapes:  # There is nothing to record.
        array = x.concrete()
        for step in steps:
            array = context.quietly(step.compute, array)
        return Tensor(array)
    for step in steps:
        x = step(x)
    return x


@cache
def _matrix_product(left_rank: int, right_rank: int) -> Contract:
    """For a right operand that is a vector, a matrix, or a stack as deep as the left one."""
    stack = string.ascii_uppercase[: max(left_rank, right_rank, 2) - 2]
    rows, columns = "m" * (left_rank > 1), "n" * (right_rank > 1)
    lhs, rhs = stack * (left_rank > 2) + rows + "k", stack * (right_rank > 2) + "k" + columns
    return Contract(lhs, rhs, stack + rows + columns)


def matmul(x1: Any, x2: Any) -> Tensor:
    """The matrix product, with NumPy's rules for vectors and for stacks of matrices."""
    if type(x1) is not Tensor or type(x2) is not Tensor or x1.dtype is not x2.dtype:
        x1, x2 = promote(x1, x2)
    left, right = len(x1.dims), len(x2.dims)
    if not left or not right:
        raise ValueError(f"matmul received shapes {x1.shape} and {x2.shape}; use `*` for scalars.")
    if left > 2 and right > 2:
        stack = broadcast_dims(x1.dims[:-2], x2.dims[:-2])
        x1, x2 = (broadcast_to(x, stack + x.dims[-2:]) for x in (x1, x2))
        left = right = x1.ndim
    return _matrix_product(left, right)(x1, x2)


# These stand in for the operators that only look them up, which saves every eager op a call.
_OPERATORS = {"add": add, "sub": subtract, "mul": multiply, "truediv": divide, "matmul": matmul}
for _name, _function in _OPERATORS.items():
    setattr(Operand, f"__{_name}__", _function)
