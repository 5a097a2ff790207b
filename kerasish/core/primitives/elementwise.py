"""Primitives that compute each element from the matching elements of broadcast operands."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kerasish import core
from kerasish.core.context import context
from kerasish.core.dtypes import BOOL, DType, limits
from kerasish.core.primitive import Gradients, Primitive, as_array
from kerasish.core.shapes import Spec, broadcast_dims
from kerasish.core.tensor import Tensor

FLOATS, NUMBERS, INTEGERS, BITS, ANY = "f", "fiu", "iu", "biu", "bfiu"
ANY_OR_TEXT = ANY + "s"


class Elementwise(Primitive):
    """One elementwise function, which takes operands of one dtype whose kind is in `kinds`.

    There is a partial for each operand, `(grad, out, *operands)` to its gradient before the
    broadcast axes are summed. No partials means that the function is piecewise constant.
    """

    __match_args__ = ("name",)

    def __init__(
        self,
        name: str,
        kinds: str,
        compute: Callable[..., Any],
        *partials: Callable[..., Tensor | None],
        result: DType | None = None,
    ) -> None:
        self.name, self.kinds, self.compute = name, kinds, compute
        self.partials, self.result = partials, result
        BY_NAME[name] = self

    def infer(self, *operands: Spec) -> Spec:
        dims = operands[0].dims
        if len(operands) > 1:
            dims = broadcast_dims(*[x.dims for x in operands])
        return Spec(dims, self.result or operands[-1].dtype)

    def __call__(self, *operands: Tensor) -> Tensor:
        # Most eager ops are these two cases, which skip the questions that other primitives need.
        x, y = operands[0], operands[-1]
        if not (x.is_small and y.is_small) or len(operands) > 2 or self.is_heavy:
            return super().__call__(*operands)
        try:
            if len(operands) == 1:
                result = context.quietly(self.compute, x.array)
            else:
                result = context.quietly(self.compute, x.array, y.array)
        except ValueError:
            return super().__call__(*operands)  # The general way has the better message.
        out = Tensor(result if type(result) is np.ndarray else as_array(result))
        for tape in context.tapes:
            tape.record(self, operands, (out,))
        return out

    def backward(
        self, needed: Sequence[bool], grads: Gradients, outs: Sequence[Tensor], *operands: Tensor
    ) -> Gradients:
        results: list[Tensor | None] = [None] * len(operands)
        for position, partial in enumerate(self.partials):
            if position and self is MULTIPLY and operands[0] is operands[1]:
                results[1] = results[0]
            elif needed[position]:
                wide: Any = partial(grads[0], outs[0], *operands)
                dims = operands[position].dims
                results[position] = (
                    wide if wide.dims == dims else core.arithmetic.sum_to(wide, dims)
                )
        return results

    def specialized(self, sizes: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def __repr__(self) -> str:
        return self.name


BY_NAME: dict[str, Elementwise] = {}


def _named(name: str) -> Elementwise:
    return BY_NAME[name]


def _where(condition: Tensor, x: Any, y: Any) -> Tensor:
    return core.arithmetic.where(condition, x, y)


def _share(grad: Tensor, wins: Tensor, ties: Tensor) -> Tensor:
    """The gradient of one side of `maximum` or `minimum`; a tie splits it."""
    return _where(wins, grad, _where(ties, 0.5 * grad, 0))


def _sigmoid(x: np.ndarray) -> np.ndarray:
    one = np.ones((), x.dtype)
    return one / (one + np.exp(-x))


def _exp(x: np.ndarray) -> np.ndarray:
    # NumPy's float32 rule may miss by one unit, which shows when a scalar is printed.
    return np.exp(x) if x.ndim else np.exp(x, dtype=np.float64).astype(x.dtype)


def _erf(x: np.ndarray) -> np.ndarray:
    return np.fromiter(map(math.erf, x.flat), float, x.size).reshape(x.shape).astype(x.dtype)


def _power_base(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    # With y = 0 the slope is 0 even at x = 0, where x ** -1 is infinite.
    return g * y * x ** _where(y == 0, 1, y - 1)


def _power_exponent(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * out * LOG(_where(x == 0, 1, x))


IDENTITY = Elementwise("identity", ANY, lambda x: x, lambda g, out, x: g)
STOP_GRADIENT = Elementwise("stop_gradient", ANY, lambda x: x)
NEGATIVE = Elementwise("negative", NUMBERS, np.negative, lambda g, out, x: -g)
SIGN = Elementwise("sign", NUMBERS, np.sign)
ABSOLUTE = Elementwise("absolute", ANY, np.abs, lambda g, out, x: g * SIGN(x))
FLOOR = Elementwise("floor", FLOATS, np.floor)
CEIL = Elementwise("ceil", FLOATS, np.ceil)
ROUND = Elementwise("round", FLOATS, np.rint)
SQRT = Elementwise("sqrt", FLOATS, np.sqrt, lambda g, out, x: 0.5 * g / out)
EXP = Elementwise("exp", FLOATS, _exp, lambda g, out, x: g * out)
EXPM1 = Elementwise("expm1", FLOATS, np.expm1, lambda g, out, x: g * EXP(x))
LOG = Elementwise("log", FLOATS, np.log, lambda g, out, x: g / x)
LOG1P = Elementwise("log1p", FLOATS, np.log1p, lambda g, out, x: g / (1 + x))
TANH = Elementwise("tanh", FLOATS, np.tanh, lambda g, out, x: g * (1 - out * out))
SIN = Elementwise("sin", FLOATS, np.sin, lambda g, out, x: g * COS(x))
COS: Elementwise = Elementwise("cos", FLOATS, np.cos, lambda g, out, x: -g * SIN(x))
ERF = Elementwise("erf", FLOATS, _erf, lambda g, out, x: g * (2 / math.pi**0.5) * EXP(-x * x))
# NumPy has no erf, and a Python loop over the elements is slow.
ERF.is_heavy = True
# The gradient reads the output, so that a fused layer need not keep its input as well.
RELU = Elementwise(
    "relu",
    NUMBERS,
    lambda x: np.maximum(x, x.dtype.type(0)),
    lambda g, out, x: _where(out > 0, g, 0),
)

ADD = Elementwise("add", ANY_OR_TEXT, np.add, lambda g, *_: g, lambda g, *_: g)
SUBTRACT = Elementwise("subtract", NUMBERS, np.subtract, lambda g, *_: g, lambda g, *_: NEGATIVE(g))
MULTIPLY: Elementwise = Elementwise(
    "multiply",
    ANY,
    np.multiply,
    lambda g, out, x, y: MULTIPLY(g, y),
    lambda g, out, x, y: MULTIPLY(g, x),
)
DIVIDE = Elementwise(
    "divide", FLOATS, np.divide, lambda g, out, x, y: g / y, lambda g, out, x, y: -(g / y) * out
)
FLOOR_DIVIDE = Elementwise("floor_divide", NUMBERS, np.floor_divide)
MOD = Elementwise(
    "mod", NUMBERS, np.mod, lambda g, *_: g, lambda g, out, x, y: -g * FLOOR_DIVIDE(x, y)
)
POWER = Elementwise("power", NUMBERS, np.power, _power_base, _power_exponent)
ARCTAN2 = Elementwise(
    "arctan2",
    FLOATS,
    np.arctan2,
    lambda g, out, y, x: g * x / (x * x + y * y),
    lambda g, out, y, x: -g * y / (x * x + y * y),
)
MAXIMUM = Elementwise(
    "maximum",
    ANY,
    np.maximum,
    lambda g, out, x, y: _share(g, x > y, x == y),
    lambda g, out, x, y: _share(g, y > x, x == y),
)
MINIMUM = Elementwise(
    "minimum",
    ANY,
    np.minimum,
    lambda g, out, x, y: _share(g, x < y, x == y),
    lambda g, out, x, y: _share(g, y < x, x == y),
)

LESS = Elementwise("less", ANY, np.less, result=BOOL)
LESS_EQUAL = Elementwise("less_equal", ANY, np.less_equal, result=BOOL)
EQUAL = Elementwise("equal", ANY_OR_TEXT, np.equal, result=BOOL)
NOT_EQUAL = Elementwise("not_equal", ANY_OR_TEXT, np.not_equal, result=BOOL)
BITWISE_NOT = Elementwise("bitwise_not", BITS, np.invert)
BITWISE_AND = Elementwise("bitwise_and", BITS, np.bitwise_and)
BITWISE_OR = Elementwise("bitwise_or", BITS, np.bitwise_or)
BITWISE_XOR = Elementwise("bitwise_xor", BITS, np.bitwise_xor)
LEFT_SHIFT = Elementwise("left_shift", INTEGERS, np.left_shift)
RIGHT_SHIFT = Elementwise("right_shift", INTEGERS, np.right_shift)

# The one exception to "one dtype": the first operand is bool.
WHERE = Elementwise(
    "where",
    ANY,
    np.where,
    lambda *_: None,
    lambda g, out, condition, x, y: _where(condition, g, 0),
    lambda g, out, condition, x, y: _where(condition, 0, g),
)


class _Sigmoid(Elementwise):
    def __call__(self, *operands: Tensor) -> Tensor:
        out = super().__call__(*operands)
        out.logits = ("sigmoid", None, operands[0])
        return out


SIGMOID = _Sigmoid("sigmoid", FLOATS, _sigmoid, lambda g, out, x: g * (out * (1 - out)))

# Native code approximates these itself, and leaves some of the others' cases to NumPy.
_INEXACT: tuple[Elementwise, ...] = EXP, EXPM1, LOG, LOG1P, TANH, SIN, COS, ERF, SIGMOID
# These may give a zero the other sign.
_INEXACT += SIGN, RELU, MAXIMUM, MINIMUM, FLOOR_DIVIDE, MOD
for _each in {*BY_NAME.values()} - {IDENTITY, POWER, ARCTAN2}:
    _each.fuses = _each.can_wait = True
    _each.is_exact = _each not in _INEXACT
del _each
STOP_GRADIENT.is_view = True


@dataclass(frozen=True)
class Cast(Primitive):
    """Converts to `dtype`. A float that an integer type cannot hold saturates, and NaN gives 0."""

    dtype: DType

    fuses = can_wait = is_exact = True

    def infer(self, x: Spec) -> Spec:
        return Spec(x.dims, self.dtype)

    def compute(self, x: np.ndarray) -> np.ndarray:
        # Only a gradient goes from complex to real.
        out = (x.real if x.dtype.kind == "c" and self.dtype.kind == "f" else x).astype(
            self.dtype.numpy
        )
        if self.dtype.kind in "iu" and x.dtype.kind not in "biu":
            # What a processor does with these differs, and executors must agree.
            low, high = limits(self.dtype)
            wide = x.astype(np.float64, copy=False)
            out[wide <= low], out[wide >= high], out[wide != wide] = low, high, 0
        return out

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return Cast(x.dtype)(grad)
