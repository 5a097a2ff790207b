"""Bessel, zeta, polygamma and incomplete beta functions, computed in float64."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import cast, where
from kerasish.core.conversion import promote
from kerasish.core.dtypes import FLOAT64
from kerasish.core.primitives.checks import check
from kerasish.core.primitives.elementwise import FLOATS, Elementwise
from kerasish.ops import reductions
from kerasish.ops.elementwise import (
    arccosh,
    clip,
    cosh,
    erfinv,
    exp,
    floor,
    log,
    log1p,
    sin,
    sinh,
    sqrt,
)
from kerasish.ops.special import digamma, erfc, lgamma
from kerasish.ops.tensors import as_float, stop_gradient

_POINTS = 64
# The Bernoulli numbers B(2k) over (2k)!.
_BERNOULLI = 1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000


def _precisely(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @wraps(function)
    def apply(*values: Any) -> Tensor:
        given = [as_float(x) for x in promote(*values)]
        return cast(function(*[cast(x, FLOAT64) for x in given]), given[0].dtype)

    return apply


def _integral(function: Callable[[Tensor], Tensor], end: Tensor) -> Tensor:
    """From 0 to `end`, by midpoints, which converge at once for these smooth, even functions."""
    step = stop_gradient(end) / _POINTS
    return reductions.sum(function(step[..., None] * convert(np.arange(0.5, _POINTS))), -1) * step


def _first_kind(x: Tensor, order: int) -> Tensor:
    is_infinite = abs(x) == math.inf
    x = where(is_infinite, 0, x)
    size = abs(x)[..., None]
    end = clip(sqrt(100 / abs(x)), 0, math.pi)  # Beyond it, the function is too small to count.
    out = _integral(lambda t: exp(-2 * size * sin(t / 2) ** 2) * sin(t) ** (2 * order), end)
    return where(is_infinite, 0, (out * x if order else out) / math.pi)


def _second_kind(x: Tensor, order: int) -> Tensor:
    is_plain = (x > 0) & (x < math.inf)
    safe = where(is_plain, x, 1)
    end = arccosh(1 + 45 / safe)
    out = _integral(lambda t: exp(-2 * safe[..., None] * sinh(t / 2) ** 2) * cosh(order * t), end)
    return where(is_plain, out, 1 / sqrt(stop_gradient(x)))


def _bessel(kind: Callable[..., Tensor], order: int, is_scaled: bool) -> Callable[..., Tensor]:
    def bessel(x: Tensor) -> Tensor:
        """A modified Bessel function. A final "e" in its name divides out its exponential."""
        out = kind(x, order)
        return out if is_scaled else out * exp(abs(x) if kind is _first_kind else -x)

    return _precisely(bessel)


bessel_i0, bessel_i0e, bessel_i1, bessel_i1e, bessel_k0, bessel_k0e, bessel_k1, bessel_k1e = (
    _bessel(kind, order, is_scaled)
    for kind in (_first_kind, _second_kind)
    for order in (0, 1)
    for is_scaled in (False, True)
)


def _hurwitz(x: Tensor, q: Tensor) -> Tensor:
    """`zeta` for a positive `q`: twelve terms, and Euler and Maclaurin's formula for the rest."""
    far = q + 12
    tail, factor = far / (x - 1) + 0.5, x / far
    for k, coefficient in enumerate(_BERNOULLI):
        tail = tail + coefficient * factor
        factor = factor * (x + 2 * k + 1) * (x + 2 * k + 2) / (far * far)
    first = (q[..., None] + convert(np.arange(12.0))) ** -x[..., None]
    return reductions.sum(first, -1) + tail * far**-x


@_precisely
def zeta(x: Tensor, q: Tensor) -> Tensor:
    """The sum of `(q + n) ** -x` over all `n` from 0 up."""
    is_left, is_pole = q <= 0, (q <= 0) & (q == floor(q))
    left = where(is_left & ~is_pole, q, -0.5)
    part, sign = left - floor(left), where(x % 2 == 0, 1, -1)
    negative_terms = sign * (_hurwitz(x, 1 - part) - _hurwitz(x, 1 - left))
    out = _hurwitz(x, where(is_left, part, q)) + where(is_left, negative_terms, 0)
    is_undefined = (x < 1) | (is_left & (x != floor(x))) | (is_pole & (sign < 0))
    return where(x == 1, math.inf, where(is_undefined, math.nan, where(is_pole, math.inf, out)))


@_precisely
def polygamma(a: Tensor, x: Tensor) -> Tensor:
    """Derivative number `a` of `digamma`."""
    a = stop_gradient(a)
    n = where(a > 0, a, 1)
    out = where(a == 0, digamma(x), where(n % 2 == 1, 1, -1) * exp(lgamma(n + 1)) * zeta(n + 1, x))
    return where((a < 0) | (a != floor(a)), math.nan, out)


def _beta_share(a: np.ndarray, b: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Sums the continued fraction by Lentz's method, from the side where it converges fast."""
    dtype, (a, b, x) = x.dtype, np.broadcast_arrays(*[v.astype(float) for v in (a, b, x)])
    is_valid = (a > 0) & (b > 0) & (x >= 0) & (x <= 1) & np.isfinite(a + b)
    a, b, x = (np.where(is_valid, v, 0.5) for v in (a, b, x))
    is_far = x > (a + 1) / (a + b + 2)
    a, b, x = np.where(is_far, b, a), np.where(is_far, a, b), np.where(is_far, 1 - x, x)
    upper, lower, total = np.ones_like(x), np.zeros_like(x), np.ones_like(x)
    for n in range(1, 10**5):
        m = n // 2
        term = (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) * x / ((n - 1 + a) * (a + n))
        upper, lower = 1 + term / upper + 1e-300, 1 / (1 + term * lower + 1e-300)
        total = total * upper * lower
        if not n % 2 and (abs(upper * lower - 1) < 1e-15).all():
            break
    log_gamma = np.vectorize(math.lgamma, [float])
    with np.errstate(divide="ignore"):
        powers = a * np.log(x) + b * np.log1p(-x)
    out = np.exp(powers + log_gamma(a + b) - log_gamma(a) - log_gamma(b)) / (a * total)
    return np.where(is_valid, np.where(is_far, 1 - out, out), np.nan).astype(dtype)


def _beta_slope(grad: Tensor, out: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    powers = (a - 1) * log(where(a == 1, 1, x)) + (b - 1) * log1p(where(b == 1, 0, -x))
    return grad * exp(powers + lgamma(a + b) - lgamma(a) - lgamma(b))


def _by_parameter(*_: Any) -> Tensor:
    raise NotImplementedError("betainc has a gradient only by `x`. Stop those of `a` and `b`.")


_BETAINC = Elementwise("betainc", FLOATS, _beta_share, _by_parameter, _by_parameter, _beta_slope)


def betainc(a: Any, b: Any, x: Any) -> Tensor:
    """The chance that a draw from the beta distribution is below `x`."""
    return _BETAINC(*map(as_float, promote(a, b, x)))


def normal_quantile(share: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The value below which lies that `share` of the standard normal from `low` to `high`."""
    sign = where(low > -high, 1, -1)  # The far tail is on the right, where erfc is accurate.
    near, far = where(sign > 0, low, -high), where(sign > 0, high, -low)
    near = check(near, near < 35, "The range begins {value} deviations out", "Keep it within 35.")
    share = clip(where(sign > 0, share, 1 - share), 2.0**-33, 1 - 2.0**-33)
    tail = erfc(near * 0.5**0.5) * (1 - share) + erfc(far * 0.5**0.5) * share
    return sign * _erfc_inverse(tail) * 2**0.5


def _erfc_inverse(tail: Tensor) -> Tensor:
    """Accurate even where `1 - tail` rounds to 1."""
    out = where(tail > 1e-9, erfinv(1 - clip(tail, 1e-9, 2)), sqrt(-log(clip(tail, 0, 1e-9))))
    for _ in range(4):  # Newton's method on the logarithm.
        out = out + log(erfc(out) / tail) * erfc(out) * exp(out * out) * (math.pi**0.5 / 2)
    return out


@_precisely
def ndtri(share: Tensor) -> Tensor:
    """The value below which lies that `share` of the standard normal."""
    is_far = (share > 0) & (share < 1e-4)
    far = -_erfc_inverse(2 * where(is_far, clip(share, 1e-305, 1), 1e-4))
    return where(is_far, far, erfinv(2 * where(is_far, 0.5, share) - 1)) * 2**0.5
