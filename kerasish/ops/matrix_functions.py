"""Exponentials, roots and logarithms of matrices, and solves with banded ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import concatenate, where
from kerasish.core.conversion import promote
from kerasish.core.primitives.checks import check
from kerasish.ops import elementwise, reductions
from kerasish.ops.complex import real
from kerasish.ops.control_flow import scan
from kerasish.ops.creation import zeros_like
from kerasish.ops.linalg import _matrices, _rule, flipped
from kerasish.ops.shaping import moveaxis
from kerasish.ops.tensors import as_float, stop_gradient


def _size(a: np.ndarray) -> np.ndarray:
    return abs(a).sum(-1, keepdims=True).max(-2, keepdims=True, initial=0)


def _exponential(a: np.ndarray) -> np.ndarray:
    """Taylor's series for the matrix halved until it is small, then squared as often."""
    halvings = np.maximum(np.frexp(_size(a))[1], 0)
    a, out = a * 0.5**halvings, np.eye(a.shape[-1])
    for n in range(18, 0, -1):
        out = np.eye(a.shape[-1]) + a @ out / n
    for step in range(halvings.max(initial=0)):
        out = np.where(step < halvings, out @ out, out)
    return out


def _root(a: np.ndarray) -> np.ndarray:
    """Cyclic reduction, which also takes singular matrices. NaN where it finds no root."""
    scale = 2 * _size(a)
    a, unit = a / np.where(scale > 0, scale, 1), np.eye(a.shape[-1])
    change, out = unit - a, 2 * (unit + a)
    for _ in range(60):
        is_done = ~(_size(change) > 1e-15)
        if is_done.all():
            break
        change = np.where(
            is_done, 0, -change @ np.linalg.solve(np.where(is_done, unit, out), change)
        )
        out = out + 2 * change
    return np.where(_size(out @ out / 16 - a) < 1e-9, out / 4 * np.sqrt(scale), np.nan)


def _logarithm(a: np.ndarray) -> np.ndarray:
    """Roots until the matrix is near the identity, and there the series of `2 * atanh`."""
    unit, factor = np.eye(a.shape[-1]), 2.0
    a = np.where(np.linalg.slogdet(a).sign[..., None, None] != 0, a, np.nan)
    while (_size(a - unit) > 0.25).any() and factor < 2**64:
        a, factor = _root(a), 2 * factor
    ratio, out = np.linalg.solve(a + unit, a - unit), 0 * a
    for n in range(19, 0, -2):
        out = unit / n + ratio @ ratio @ out
    return factor * ratio @ out


def _of_matrices(
    name: str, compute: Callable[..., np.ndarray], doc: str
) -> Callable[[Any], Tensor]:
    def gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        # The function of [[x, d], [0, x]] has its derivative along d in the corner.
        x, size = flipped(x), x.dims[-1]
        own, given = (reductions.max(elementwise.abs(m), (-2, -1), True) + 1e-12 for m in (x, grad))
        scale = stop_gradient(own / given)
        rows = concatenate([x, grad * scale], -1), concatenate([zeros_like(x), x], -1)
        return apply(concatenate(rows, -2))[..., :size, size:] / scale

    rule = _rule(name, compute, gradient)

    def apply(x: Any) -> Tensor:
        x = convert(x)
        floats = _matrices(real(x))
        x = x if x.dtype.kind == "c" else floats
        return rule(x.dims, x)

    apply.__doc__ = doc
    return apply


expm = _of_matrices("expm", _exponential, "The exponential of each matrix.")
sqrtm = _of_matrices("sqrtm", _root, "The principal square root; NaN with a negative eigenvalue.")
logm = _of_matrices("logm", _logarithm, "The principal logarithm; NaN with a negative eigenvalue.")


def tridiagonal_product(above: Tensor, main: Tensor, below: Tensor, x: Tensor) -> Tensor:
    """The product of `x` and the matrix whose row `i` has `below[i], main[i], above[i]`."""
    edge = zeros_like(x[..., :1, :] * main[..., :1, None])
    upper = concatenate([above[..., :-1, None] * x[..., 1:, :], edge], -2)
    lower = concatenate([edge, below[..., 1:, None] * x[..., :-1, :]], -2)
    return main[..., None] * x + upper + lower


def tridiagonal_solve(above: Any, main: Any, below: Any, b: Any, pivots: bool = True) -> Tensor:
    """The `x` whose `tridiagonal_product` is `b`, in time that is linear in its size."""
    above, main, below, b = map(as_float, promote(above, main, below, b))
    above = concatenate([above[..., :-1], zeros_like(above[..., :1])], -1)
    below, main, above, b = (
        moveaxis(x, -2, 0) for x in (below[..., None], main[..., None], above[..., None], b)
    )
    zero = zeros_like(main[0])

    def eliminate(pending: Any, row: Any) -> Any:
        """Of two rows `(three coefficients, b)`, the pivot takes away the other's first."""
        pending = (pending[0], pending[1], zero, pending[2])
        swaps = (abs(row[0]) > abs(pending[0])) & pivots
        pivot = [where(swaps, new, old) for new, old in zip(row, pending, strict=True)]
        other = [where(swaps, old, new) for new, old in zip(row, pending, strict=True)]
        share = other[0] / where(pivot[0] == 0, 1, pivot[0])
        return tuple(x - share * y for x, y in zip(other[1:], pivot[1:], strict=True)), pivot

    def substitute(later: Any, row: Any) -> Any:
        x = (row[3] - row[1] * later[0] - row[2] * later[1]) / row[0]
        return (x, later[0]), x

    # A last row of zeros brings out the pending one.
    rest = [concatenate([x[1:], zeros_like(x[:1])], 0) for x in (below, main, above, b)]
    rows = scan(eliminate, (main[0], above[0], b[0]), rest)[1]
    rows[0] = check(rows[0], rows[0] != 0, "The matrix is singular", "Check its diagonals.")
    return moveaxis(scan(substitute, (zeros_like(b[0]),) * 2, rows, reverse=True)[1], 0, -2)
