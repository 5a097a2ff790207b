"""`ops.linalg`: decompositions and solves of stacks of matrices, by NumPy, with gradients."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasish.core import Dims, Spec, Tensor, convert
from kerasish.core.arithmetic import broadcast_to, concatenate, where
from kerasish.core.conversion import promote
from kerasish.core.primitive import Primitive
from kerasish.core.shapes import broadcast_dims, can_match, normalize_axes, smaller
from kerasish.ops import elementwise, reductions
from kerasish.ops.creation import eye, tril, triu
from kerasish.ops.shaping import expand_dims, moveaxis, swapaxes
from kerasish.ops.tensors import as_float, stop_gradient

__all__ = [
    "cholesky", "cholesky_inverse", "det", "eigh", "inv", "logdet", "lstsq", "matrix_power",
    "matrix_rank", "norm", "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd",
]  # fmt: skip


@dataclass(frozen=True)
class _ByNumpy(Primitive):
    """`function(*operands, *options)` of `numpy.linalg`, or its result number `part`.

    `rule` is its gradient: `(position, grad, out, *operands)`.
    """

    function: Callable[..., Any]
    rule: Callable[..., Tensor | None]
    dims: Dims
    part: int | None = None
    options: tuple[Any, ...] = ()

    def infer(self, *operands: Spec) -> Spec:
        return Spec(self.dims, operands[0].dtype)

    def compute(self, *operands: np.ndarray) -> np.ndarray:
        out = self.function(*[x.astype(np.float64) for x in operands], *self.options)
        return np.asarray(out if self.part is None else out[self.part], operands[0].dtype)

    def gradient(self, position: int, grad: Tensor, out: Tensor, *operands: Tensor) -> Any:
        return self.rule(position, grad, out, *operands)


def _matrices(x: Any, square: bool = True) -> Tensor:
    x = as_float(x)
    if x.ndim < 2 or (square and not can_match(*x.dims[-2:])):
        raise ValueError(
            f"Received shape {x.shape}, but expected {'square ' * square}matrices on the last two "
            "axes."
        )
    return x


def flipped(x: Any) -> Tensor:
    """Each matrix transposed."""
    return swapaxes(x, -1, -2)


def _symmetric(x: Tensor) -> Tensor:
    return (x + flipped(x)) / 2


def _inverse_gaps(values: Tensor) -> Tensor:
    """`1 / (values[j] - values[i])` at `(i, j)`, and 0 where they are equal."""
    return elementwise.divide_no_nan(1, values[..., None, :] - values[..., None])


def _solve_gradient(position: int, grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    by_b = solve(flipped(a), grad)
    return by_b if position else -by_b @ flipped(out)


def solve(a: Any, b: Any) -> Tensor:
    """The `x` with `a @ x == b`. With one axis fewer than `a`, `b` holds vectors."""
    a, b = promote(_matrices(a), b)
    if b.ndim == a.ndim - 1:
        return solve(a, b[..., None])[..., 0]
    if b.ndim < 2 or not can_match(a.dims[-1], b.dims[-2]):
        raise ValueError(f"Cannot solve for shapes {a.shape} and {b.shape}: their rows differ.")
    stack = broadcast_dims(a.dims[:-2], b.dims[:-2])
    a, b = (broadcast_to(x, stack + x.dims[-2:]) for x in (a, b))
    return _ByNumpy(np.linalg.solve, _solve_gradient, b.dims)(a, b)


def solve_triangular(a: Any, b: Any, lower: bool = False) -> Tensor:
    """`solve`, reading only the upper or the `lower` triangle of `a`."""
    return solve(tril(a) if lower else triu(a), b)


def inv(x: Any) -> Tensor:
    """The inverse. A singular matrix raises."""
    x = _matrices(x)
    return solve(x, broadcast_to(eye(x.dims[-1], dtype=x.dtype), x.dims))


def _log_det_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return grad[..., None, None] * flipped(inv(x))


def _det_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return _log_det_gradient(position, grad * out, out, x)


def _no_gradient(*_: Any) -> None:
    return None


def det(x: Any) -> Tensor:
    """The determinant."""
    x = _matrices(x)
    return _ByNumpy(np.linalg.det, _det_gradient, x.dims[:-2])(x)


def slogdet(x: Any) -> tuple[Tensor, Tensor]:
    """The sign of the determinant, and the logarithm of its size."""
    x = _matrices(x)
    sign = _ByNumpy(np.linalg.slogdet, _no_gradient, x.dims[:-2], 0)
    return sign(x), _ByNumpy(np.linalg.slogdet, _log_det_gradient, x.dims[:-2], 1)(x)


def logdet(x: Any) -> Tensor:
    """The logarithm of the determinant, which is NaN if that is negative."""
    sign, size = slogdet(x)
    return where(sign < 0, math.nan, size)


def _cholesky_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    inverse, product = inv(out), flipped(out) @ grad
    return _symmetric(flipped(inverse) @ (tril(product) + tril(product, -1)) @ inverse) / 2


def cholesky(x: Any, upper: bool = False) -> Tensor:
    """The lower triangular `l` with `l @ l.T == x`, or its transpose. `x` is positive definite."""
    x = _matrices(x)
    lower = _ByNumpy(np.linalg.cholesky, _cholesky_gradient, x.dims)(x)
    return flipped(lower) if upper else lower


def cholesky_inverse(x: Any, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose `cholesky` is `x`."""
    inverse = inv(tril(flipped(x) if upper else x))
    return flipped(inverse) @ inverse


def _eigenvalue_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    vectors = eigh(x)[1]
    return (vectors * grad[..., None, :]) @ flipped(vectors)


def _eigenvector_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return _symmetric(out @ (_inverse_gaps(eigh(x)[0]) * (flipped(out) @ grad)) @ flipped(out))


def eigh(x: Any) -> tuple[Tensor, Tensor]:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    x = _matrices(x)
    values = _ByNumpy(np.linalg.eigvalsh, _eigenvalue_gradient, x.dims[:-1])
    return values(x), _ByNumpy(np.linalg.eigh, _eigenvector_gradient, x.dims, 1)(x)


def _refuse_full(out: Tensor, x: Tensor) -> None:
    if x.dims[-1] != x.dims[-2] and out.dims[-1] == out.dims[-2] != smaller(*x.dims[-2:]):
        raise NotImplementedError("Full factors have no gradient. Ask for the reduced ones.")


def _qr_gradient(x: Tensor, by_q: Tensor, by_r: Tensor) -> Tensor:
    (q, r), rows = qr(x), x.dims[-2]
    if r.dims[-1] != r.dims[-2]:  # In a wide matrix, only the square at the left decides `q`.
        rest = by_r[..., rows:]
        left = _qr_gradient(x[..., :rows], by_q + x[..., rows:] @ flipped(rest), by_r[..., :rows])
        return concatenate([left, q @ rest], -1)
    middle = r @ flipped(by_r) - flipped(by_q) @ q
    return flipped(solve(r, flipped(by_q + q @ (tril(middle) + flipped(tril(middle, -1))))))


def _q_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    _refuse_full(out, x)
    return _qr_gradient(x, grad, 0 * stop_gradient(qr(x)[1]))


def _r_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return _qr_gradient(x, 0 * stop_gradient(qr(x)[0]), grad[..., : smaller(*x.dims[-2:]), :])


def qr(x: Any, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """`q` with orthonormal columns and upper triangular `r`, whose product is `x`."""
    if mode not in ("reduced", "complete"):
        raise ValueError(f'Received {mode=}, but expected "reduced" or "complete".')
    x = _matrices(x, square=False)
    *stack, rows, columns = x.dims
    inner = rows if mode == "complete" else smaller(rows, columns)
    q = _ByNumpy(np.linalg.qr, _q_gradient, (*stack, rows, inner), 0, (mode,))
    return q(x), _ByNumpy(np.linalg.qr, _r_gradient, (*stack, inner, columns), 1, (mode,))(x)


def _singular_value_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    u, _, vh = svd(x, full_matrices=False)
    return (u * grad[..., None, :]) @ vh


def _singular_vector_gradient(grad: Tensor, u: Tensor, s: Tensor, vh: Tensor) -> Tensor:
    within, scale = flipped(u) @ grad, s[..., None, :]
    turning = u @ (_inverse_gaps(s * s) * (within - flipped(within)) * scale)
    return (turning + elementwise.divide_no_nan(grad - u @ within, scale)) @ vh


def _u_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    _refuse_full(out, x)
    return _singular_vector_gradient(grad, *svd(x, full_matrices=False))


def _vh_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    _refuse_full(out, x)
    u, s, vh = svd(x, full_matrices=False)
    return flipped(_singular_vector_gradient(flipped(grad), flipped(vh), s, flipped(u)))


def svd(x: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`u, s, vh` with `u @ diag(s) @ vh == x` and `s` falling; or only `s`."""
    x = _matrices(x, square=False)
    *stack, rows, columns = x.dims
    inner = smaller(rows, columns)
    s = _ByNumpy(np.linalg.svdvals, _singular_value_gradient, (*stack, inner))(x)
    if not compute_uv:
        return s
    left, right = (rows, columns) if full_matrices else (inner, inner)
    u = _ByNumpy(np.linalg.svd, _u_gradient, (*stack, rows, left), 0, (full_matrices,))
    vh = _ByNumpy(np.linalg.svd, _vh_gradient, (*stack, right, columns), 2, (full_matrices,))
    return u(x), s, vh(x)


_BY_SINGULAR_VALUES: dict[Any, Any] = {2: reductions.max, -2: reductions.min, "nuc": reductions.sum}


def norm(x: Any, ord: Any = None, axis: reductions.Axes = None, keepdims: bool = False) -> Tensor:
    """NumPy's vector norm over one axis, or matrix norm over two. Its gradient at 0 is 0."""
    x = as_float(x)
    axes = normalize_axes(axis, x.ndim)
    if len(axes) != 2 or ord not in _BY_SINGULAR_VALUES:
        return reductions.norm(x, ord, axis, keepdims)
    out = _BY_SINGULAR_VALUES[ord](svd(moveaxis(x, axes, (-2, -1)), compute_uv=False), -1)
    return expand_dims(out, axes) if keepdims else out


def _rounding(x: Tensor) -> Tensor:
    """The share of the greatest singular value that rounding alone can give to another."""
    return elementwise.maximum(*x.dims[-2:]) * 2.0 ** -(52 if x.dtype.bits == 64 else 23)


def _pinv_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor, cutoff: Tensor) -> Tensor:
    back, turned = flipped(out), flipped(grad)
    beside = (turned - x @ out @ turned) @ out @ back + back @ out @ (turned - turned @ out @ x)
    return beside - back @ grad @ back


def pinv(x: Any, rcond: Any = None) -> Tensor:
    """The pseudo-inverse, in which singular values up to `rcond` of the greatest count as 0."""
    x = _matrices(x, square=False)
    cutoff = stop_gradient(10 * _rounding(x) if rcond is None else rcond)
    return _ByNumpy(np.linalg.pinv, _pinv_gradient, flipped(x).dims)(x, cutoff)


def lstsq(a: Any, b: Any, rcond: Any = None) -> Tensor:
    """The shortest `x` that brings `a @ x` closest to `b`."""
    a = _matrices(a, square=False)
    return pinv(a, _rounding(a) if rcond is None else rcond) @ b


def matrix_rank(x: Any, tol: Any = None) -> Tensor:
    """How many singular values exceed `tol`, or by default what rounding can explain."""
    x = _matrices(x, square=False)
    s = svd(x, compute_uv=False)
    return reductions.sum(s > (s[..., :1] * _rounding(x) if tol is None else tol), -1)


def matrix_power(x: Any, n: int) -> Tensor:
    """`x` multiplied by itself `n` times, or its inverse `-n` times."""
    x = inv(x) if n < 0 else convert(x)
    _matrices(x)
    out = broadcast_to(eye(x.dims[-1], dtype=x.dtype), x.dims)
    for bit in bin(abs(n))[2:]:
        out = out @ out @ x if bit == "1" else out @ out
    return out
