"""Special functions, which NumPy or Python's `math` computes, also as a step of compiled code."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import apply, binary, cast, unary, where
from kerasish.core.dtypes import FLOAT64
from kerasish.core.primitives.elementwise import FLOATS, INTEGERS, Elementwise
from kerasish.ops.elementwise import exp, floor, log, minimum, sqrt, tan
from kerasish.ops.tensors import as_float

__all__ = ["cbrt", "gcd", "i0", "lcm", "ldexp", "nextafter"]

_NEGLIGIBLE = 1e-16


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
cbrt = unary(
    Elementwise("cbrt", FLOATS, np.cbrt, lambda g, out, x: g / (3 * out * out)), "The cube root."
)
nextafter = binary(
    Elementwise("nextafter", FLOATS, np.nextafter, lambda g, *_: g, lambda g, *_: 0 * g),
    "The float that follows `x1` in the direction of `x2`.",
)
gcd = binary(Elementwise("gcd", INTEGERS, np.gcd), "The greatest common divisor of integers.")
lcm = binary(Elementwise("lcm", INTEGERS, np.lcm), "The least common multiple of integers.")
_LDEXP: Elementwise = Elementwise(
    "times_power_of_two",
    FLOATS,
    lambda x, power: np.ldexp(x, power.clip(-4096, 4096).astype(np.int32)),
    lambda g, out, x, power: _LDEXP(g, power),
    lambda g, *_: 0 * g,
)


def ldexp(x1: Any, x2: Any) -> Tensor:
    """`x1 * 2**x2` for integers `x2`, even where the power alone would overflow."""
    x1, x2 = as_float(x1), convert(x2)
    if x2.dtype.kind == "f":
        raise TypeError(f"ldexp received exponents of {x2.dtype}, but expected integers.")
    return _LDEXP(x1, cast(x2, x1.dtype))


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
    out = where((x < 0) & (x == floor(x)), math.nan, out)
    return cast(where(x == 0, -math.inf, out), given.dtype)


def _bessel(order: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The modified Bessel function of the first kind, by its series, whose terms have one sign."""
    order, half = abs(order.astype(float)), x.astype(float) / 2
    total = term = half**order * np.exp(-_each(_log_gamma)(order + 1))
    for k in range(1, 1000):  # By then, any sum that goes on has overflowed.
        term = term * (half * half / (k * (k + order)))
        total = total + term
        if not (abs(term) > _NEGLIGIBLE * abs(total)).any():
            break
    return total.astype(x.dtype)


_BESSEL: Elementwise = Elementwise(
    "bessel_i",
    FLOATS,
    _bessel,
    lambda g, *_: 0 * g,
    lambda g, out, order, x: g * (_BESSEL(order - 1, x) + _BESSEL(order + 1, x)) / 2,
)


def i0(x: Any) -> Tensor:
    """The modified Bessel function of the first kind and of order 0."""
    return apply(_BESSEL, 0, as_float(x))


def _gamma_series(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The lower incomplete gamma function over `x**a * exp(-x)`, for `x < a + 1`."""
    total = term = 1 / a
    while (term > _NEGLIGIBLE * total).any():
        a = a + 1
        term = term * x / a
        total = total + term
    return total


def _gamma_fraction(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Likewise the upper one for other `x`: Legendre's continued fraction, from its far end."""
    tail = np.zeros_like(x)
    for k in range(100 + 4 * int(math.sqrt(a.max(initial=0))), 0, -1):
        tail = k * (a - k) / (x + 2 * k + 1 - a + tail)
    return 1 / (x + 1 - a + tail)


def _gamma_share(shape: np.ndarray, end: np.ndarray, is_upper: bool = False) -> np.ndarray:
    a, x = np.broadcast_arrays(shape.astype(float), end.astype(float))
    is_valid = (a >= 0) & (x >= 0) & (a + x > 0) & ((a < np.inf) | (x < np.inf))
    out = np.where(is_valid, x > a, np.nan)  # Right wherever one of them is 0 or infinite.
    is_inner = (a > 0) & (x > 0) & np.isfinite(a + x)
    # For so large a shape, the cube root is as good as normal (Wilson and Hilferty).
    is_huge = is_inner & (a > 1e7)
    spread = 1 / (9 * a[is_huge])
    score = (np.cbrt(x[is_huge] / a[is_huge]) - 1 + spread) / np.sqrt(2 * spread)
    out[is_huge] = _each(math.erfc)(-score) / 2
    scale = np.exp(a * np.log(x) - x - _each(_log_gamma)(shape.astype(float)))
    below, above = (is_inner & ~is_huge & side for side in (x < a + 1, x >= a + 1))
    out[below] = scale[below] * _gamma_series(a[below], x[below])
    out[above] = 1 - (tail := scale[above] * _gamma_fraction(a[above], x[above]))
    if is_upper:  # A small upper share would be lost in the subtraction.
        out = np.where(is_huge | above, 0.0, 1 - out)
        out[is_huge] = _each(math.erfc)(score) / 2
        out[above] = tail
    return out.astype(end.dtype)


def _gamma_share_by_shape(grad: Tensor, out: Tensor, a: Tensor, x: Tensor) -> Tensor:
    # There is no closed form. This stencil of the fourth order is right to about ten places.
    a, x = cast(a, FLOAT64), cast(x, FLOAT64)
    step = 2e-3 * minimum(a, sqrt(a))
    near, far = (gammainc(a + reach, x) - gammainc(a - reach, x) for reach in (step, 2 * step))
    return grad * cast((8 * near - far) / (12 * step), grad.dtype)


def _gamma_density(grad: Tensor, out: Tensor, a: Tensor, x: Tensor) -> Tensor:
    a, x = cast(a, FLOAT64), cast(x, FLOAT64)
    logarithm = (a - 1) * log(where((a == 1) & (x == 0), 1, x)) - x - lgamma(a)
    return grad * cast(exp(logarithm), grad.dtype)


GAMMAINC = Elementwise("gammainc", FLOATS, _gamma_share, _gamma_share_by_shape, _gamma_density)
gammainc = binary(GAMMAINC, "The share of the gamma distribution of shape `x1` that is below `x2`.")
gammaincc = binary(
    Elementwise(
        "gammaincc",
        FLOATS,
        lambda a, x: _gamma_share(a, x, is_upper=True),
        lambda *values: -_gamma_share_by_shape(*values),
        lambda *values: -_gamma_density(*values),
    ),
    "`1 - gammainc(x1, x2)`, accurate for large `x2`.",
)
