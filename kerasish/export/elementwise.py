"""The rules for elementwise primitives."""

import math
from collections.abc import Callable
from typing import Any

from kerasish.core import DType, Spec, Tensor, convert
from kerasish.core.arithmetic import cast, where
from kerasish.core.dtypes import BOOL, FLOAT64, UINT64, limits
from kerasish.core.primitive import Primitive
from kerasish.core.primitives.elementwise import EXP, LOG, ROUND, TANH, Cast, Elementwise
from kerasish.core.shapes import broadcast_dims
from kerasish.export.scope import Scope, Value, carrier, onnx_type, rule


class Operator(Primitive):
    """An elementwise operator of ONNX as it is, for the formulas below."""

    def __init__(self, kind: str, result: DType | None = None, **attributes: Any) -> None:
        self.kind, self.result, self.attributes = kind, result, attributes

    def infer(self, *operands: Spec) -> Spec:
        return Spec(broadcast_dims(*[x.dims for x in operands]), self.result or operands[-1].dtype)

    def must_record(self) -> bool:
        return True


@rule(Operator)
def _operator(s: Scope, p: Operator, *operands: Value) -> str:
    return s.op(p.kind, *operands, **p.attributes)


def _mod(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        return Operator("Mod")(x, y)
    rest = Operator("Mod", fmod=1)(x, y)
    return where((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    quotient = Operator("Div")(x - x % y, y)
    return where(y == 0, x / y, ROUND(quotient)) if x.dtype.kind == "f" else quotient


def _log1p(x: Tensor) -> Tensor:
    """The ratio undoes the rounding of `1 + x`."""
    total = 1 + x
    return where((total == 1) | (x == math.inf), x, LOG(total) * (x / (total - 1)))


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    angle = Operator("Atan")(where(y == 0, y, y / x))
    # The reciprocal tells -0 from 0.
    is_left, is_below = ((side < 0) | (1 / side < 0) for side in (x, y))
    return where(is_left, where(is_below, angle - math.pi, angle + math.pi), angle)


def _shift(direction: str, x: Tensor, count: Tensor) -> Tensor:
    """ONNX shifts only unsigned integers."""
    shift = Operator("BitShift", direction=direction)
    return cast(shift(cast(x, UINT64), cast(count, UINT64)), x.dtype)


def _right_shift(x: Tensor, count: Tensor) -> Tensor:
    sign = -cast(x < 0, x.dtype) if x.dtype.kind == "i" else 0
    return _shift("RIGHT", x ^ sign, count) ^ sign


# Each takes and gives `carrier` types, or bool.
_FORMULAS: dict[str, Callable[..., Tensor]] = {
    **{
        name: Operator(name.title().replace("_", ""))
        for name in (
            *("sign", "floor", "ceil", "round", "sqrt", "exp", "log", "tanh", "sin", "cos", "erf"),
            *("sigmoid", "add", "where", "bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor"),
        )
    },
    "absolute": Operator("Abs"),
    "negative": Operator("Neg"),
    "subtract": Operator("Sub"),
    "multiply": Operator("Mul"),
    "divide": Operator("Div"),
    "power": Operator("Pow"),
    "maximum": Operator("Max"),
    "minimum": Operator("Min"),
    "less": Operator("Less", BOOL),
    "less_equal": Operator("LessOrEqual", BOOL),
    "equal": Operator("Equal", BOOL),
    "not_equal": lambda x, y: ~(x == y),
    "relu": lambda x: Operator("Relu")(x) if x.dtype.kind == "f" else where(x > 0, x, 0),
    "expm1": lambda x: TANH(0.5 * x) * (EXP(x) + 1),
    "erfc": lambda x: 1 - Operator("Erf")(x),
    "log1p": _log1p,
    "mod": _mod,
    "floor_divide": _floor_divide,
    "arctan2": _arctan2,
    "left_shift": lambda x, count: _shift("LEFT", x, count),
    "right_shift": _right_shift,
}


@rule(Elementwise)
def _elementwise(s: Scope, p: Elementwise, *operands: Value) -> str:
    dtype = operands[-1].dtype
    if p.name in ("identity", "stop_gradient"):
        return operands[0]
    if dtype is BOOL and p.name.startswith("bitwise_"):
        return s.op(p.name.removeprefix("bitwise_").title(), *operands)
    if p.name not in _FORMULAS:
        raise NotImplementedError(f"The model uses `{p.name}`, which has no form in ONNX.")

    def widened(*xs: Tensor) -> Tensor:
        kept = p.name == "where"
        wide = [cast(x, carrier(dtype)) for x in xs[kept:]]
        return cast(_FORMULAS[p.name](*xs[:kept], *wide), p.result or dtype)

    return s.define(widened, *operands)


@rule(Cast)
def _cast(s: Scope, p: Cast, x: Value) -> str:
    if x.dtype.kind != "f" or p.dtype.kind not in "iu":
        return s.cast(x, x.dtype, p.dtype)

    def saturated(x: Tensor) -> Tensor:
        wide, (low, high) = cast(x, FLOAT64), limits(p.dtype)
        out = Operator("Cast", p.dtype, to=onnx_type(p.dtype))(where(wide == wide, wide, 0))
        out = where(wide <= float(low), convert(low, p.dtype), out)
        return where(wide >= float(high), convert(high, p.dtype), out)

    return s.define(saturated, x)
