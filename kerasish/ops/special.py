"""Special functions, which Python's `math` computes, also as a step of compiled code."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kerasish.core import Tensor
from kerasish.core.arithmetic import cast, unary, where
from kerasish.core.dtypes import FLOAT64
from kerasish.core.primitives.elementwise import FLOATS, Elementwise
from kerasish.ops.elementwise import exp, floor, log, tan
from kerasish.ops.tensors import as_float


def _each(function: Callable[[float], float]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: np.vectorize(function, [float])(x).astype(x.dtype)


def _log_gamma(x: float) -> float:
    return math.inf if x > 1e305 or (x <= 0 and x.is_integer()) else math.lgamma(x)


_ERFC = Elementwise(
    "erfc", FLOATS, _each(math.erfc), lambda g, out, x: g * (-2 / math.pi**0.5) * exp(-x * x)
)
_LGAMMA = Elementwise("lgamma", FLOATS, _each(_log_gamma), lambda g, out, x: g * digamma(x))
erfc = unary(_ERFC, "`1 - erf(x)`, accurate for large `x`.")
lgamma = unary(_LGAMMA, "The logarithm of the size of the gamma function.")


def digamma(x: Any) -> Tensor:
    """The derivative of `lgamma`."""
    given = as_float(x)
    x = cast(given, FLOAT64)
    # Reflect to the right of 1/2, step up to where the asymptotic series is exact, and sum it.
    is_left = x < 0.5
    start = where(is_left, 1 - x, x)
    far = start + 10
    w = 1 / (far * far)
    series = w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w * (1 / 240 - w / 132))))
    out = log(far) - 0.5 / far - series - sum(1 / (start + step) for step in range(10))
    out = out - where(is_left, math.pi / tan(math.pi * where(is_left, x, 0.25)), 0)
    return cast(where((x <= 0) & (x == floor(x)), math.nan, out), given.dtype)
