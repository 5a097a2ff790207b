"""Each elementwise primitive as machine arithmetic that agrees with its NumPy rule."""

import operator
from collections.abc import Callable

from kerasish.core.dtypes import ALL, BOOL, FLOAT32, DType
from kerasish.core.primitives.elementwise import Cast, Elementwise
from kerasish.executors.native import functions
from kerasish.executors.native.builder import Value


def is_half(dtype: DType) -> bool:
    """Whether `dtype` is float16 or bfloat16, which kernels only move and convert."""
    return dtype.kind == "f" and dtype.bits == 16


def _cast(x: Value, dtype: DType) -> Value:
    if is_half(x.dtype):
        x = functions.widen(x)
    if dtype is BOOL:
        return x.differs(0)
    if is_half(dtype):
        return functions.narrow(x.to(FLOAT32), dtype)
    return x.k.saturate(x, dtype) if x.dtype.kind == "f" and dtype.kind != "f" else x.to(dtype)


def _extreme(beats: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """NaN on either side wins."""

    def choose(a: Value, b: Value) -> Value:
        best = beats(a, b).select(a, b)
        return a.differs(a).select(a, best) if a.dtype.kind == "f" else best

    return choose


def _absolute(x: Value) -> Value:
    return x.k.intrinsic("fabs", x) if x.dtype.kind == "f" else (x < 0).select(-x, x)


def _divide_down(a: Value, b: Value) -> tuple[Value, Value]:
    """Python's `divmod`."""
    k = a.k
    if a.dtype.kind == "f":
        rest = functions.from_library("fmod")(a, b)
        quotient = b.equals(0).select(a / b, k.intrinsic("rint", (a - rest) / b))
    else:
        # Dividing by 0, or the least integer by -1, would kill the process. A check reports the 0.
        flips = b.equals(-1) if a.dtype.kind == "i" else k.constant(False, BOOL)
        safe = (b.equals(0) | flips).select(1, b)
        rest, quotient = a % safe, flips.select(-a, a // safe)
    overshot = ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))
    return overshot.select(quotient - 1, quotient), overshot.select(rest + b, rest)


def _shift(shift: Callable[[Value, Value], Value], keeps_sign: bool) -> Callable[..., Value]:
    """LLVM leaves a shift by the whole width, or by a negative count, undefined."""

    def shifted(x: Value, count: Value) -> Value:
        bits = x.dtype.bits
        beyond = x >> (bits - 1) if keeps_sign and x.dtype.kind == "i" else 0
        return (count.view(ALL[f"uint{bits}"]) < bits).select(shift(x, count), beyond)

    return shifted


def _intrinsic(name: str) -> Callable[[Value], Value]:
    return lambda x: x.k.intrinsic(name, x)


OPERATIONS: dict[str, Callable[..., Value]] = {
    "negative": operator.neg,
    "sign": lambda x: (x > 0).select(1, (x < 0).select(-1, x)),
    "absolute": _absolute,
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "round": _intrinsic("rint"),
    "sqrt": _intrinsic("sqrt"),
    "exp": functions.exp,
    "expm1": functions.expm1,
    "log": functions.log,
    "log1p": functions.log1p,
    "tanh": functions.tanh,
    "erf": functions.erf,
    "sigmoid": lambda x: 1 / (1 + functions.exp(-x)),
    "relu": lambda x: (x < 0).select(0, x),
    "sin": functions.sin,
    "cos": functions.cos,
    "arctan2": functions.from_library("atan2"),
    "power": functions.from_library("pow"),
    "add": lambda a, b: a | b if a.dtype is BOOL else a + b,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": lambda a, b: _divide_down(a, b)[0],
    "mod": lambda a, b: _divide_down(a, b)[1],
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": Value.equals,
    "not_equal": Value.differs,
    "bitwise_not": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": _shift(operator.lshift, keeps_sign=False),
    "right_shift": _shift(operator.rshift, keeps_sign=True),
    "where": Value.select,
}

# Rough costs, in simple instructions, of the operations that take more than one.
_COSTS = (
    dict.fromkeys(["sqrt", "divide"], 4)
    | dict.fromkeys(["exp", "expm1", "log", "log1p", "tanh", "erf", "sigmoid"], 20)
    | dict.fromkeys(["sin", "cos", "arctan2", "power", "floor_divide", "mod"], 60)
)


def cost(primitive: Elementwise | Cast) -> int:
    """About how many simple instructions `operate` emits."""
    return 1 if isinstance(primitive, Cast) else _COSTS.get(primitive.name, 1)


def operate(primitive: Elementwise | Cast, *operands: Value) -> Value:
    """`primitive` applied to values in registers."""
    if isinstance(primitive, Cast):
        return _cast(operands[0], primitive.dtype)
    return OPERATIONS[primitive.name](*operands)
