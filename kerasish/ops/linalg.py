"""`ops.linalg`: decompositions and solves of stacks of matrices, by NumPy, with gradients."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kerasish.core import Tensor, convert
from kerasish.core.arguments import one_of
from kerasish.core.arithmetic import broadcast_to, concatenate, where
from kerasish.core.conversion import promote
from kerasish.core.dtypes import INT32
from kerasish.core.shapes import broadcast_dims, can_match, normalize_axes, smaller
from kerasish.ops import elementwise, reductions
from kerasish.ops.complex import real
from kerasish.ops.creation import eye, positions, tril, triu
from kerasish.ops.host import by_numpy
from kerasish.ops.indexing import take_along_axis
from kerasish.ops.padding import pad
from kerasish.ops.shaping import expand_dims, moveaxis, swapaxes
from kerasish.ops.tensors import as_float, stop_gradient
from kerasish.ops.transforms import jvp

__all__ = [
    "cholesky", "cholesky_inverse", "det", "eig", "eigh", "inv", "jvp", "logdet", "lstsq",
    "lu_factor", "matrix_power", "matrix_rank", "norm", "pinv", "qr", "slogdet", "solve",
    "solve_triangular", "svd",
]  # fmt: skip


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _rule(name: str, function: Any, gradient: Any = None, part: Any = ...) -> Callable[..., Tensor]:
    """The op of a NumPy function in double precision, or of its result number `part`."""

    def compute(*given: Any) -> Any:
        wide = [x.astype(np.result_type(x, float)) if type(x) is np.ndarray else x for x in given]
        return function(*wide)[part]

    return by_numpy(name, compute, gradient)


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
    return _solve(b.dims, a, b)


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


def det(x: Any) -> Tensor:
    """The determinant."""
    x = _matrices(x)
    return _det(x.dims[:-2], x)


def slogdet(x: Any) -> tuple[Tensor, Tensor]:
    """The sign of the determinant, and the logarithm of its size."""
    x = _matrices(x)
    return _det_sign(x.dims[:-2], stop_gradient(x)), _log_det(x.dims[:-2], x)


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
    lower = _cholesky(x.dims, x)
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
    return _eigh_values(x.dims[:-1], x), _eigh_vectors(x.dims, x)


def _eig_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    vectors = _eig_vectors(x.dims, stop_gradient(x), dtype=out.dtype)
    by_x = _eig_slope(x.dims, vectors, grad, x)
    return by_x if x.dtype.kind == "c" else real(by_x)


def _through_vectors(vectors: np.ndarray, grad: np.ndarray, x: np.ndarray) -> np.ndarray:
    # `x` is an operand only so that asking for a second derivative raises.
    return np.linalg.solve(vectors.mT, grad[..., None] * vectors.mT)


def eig(x: Any) -> EigResult:
    """The complex eigenvalues of any square matrix, and its unit eigenvectors as columns.

    Only the values have a gradient. For symmetric matrices, `eigh` is real, sorted and quicker.
    """
    x = convert(x)
    _matrices(real(x))
    dtype = promote(x, 1j)[0].dtype
    return EigResult(_eig_values(x.dims[:-1], x, dtype=dtype), _eig_vectors(x.dims, x, dtype=dtype))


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


def _q_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor, mode: str) -> Tensor:
    _refuse_full(out, x)
    return _qr_gradient(x, grad, 0 * stop_gradient(qr(x)[1]))


def _r_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor, mode: str) -> Tensor:
    return _qr_gradient(x, 0 * stop_gradient(qr(x)[0]), grad[..., : smaller(*x.dims[-2:]), :])


def qr(x: Any, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """`q` with orthonormal columns and upper triangular `r`, whose product is `x`."""
    one_of("mode", mode, ("reduced", "complete"))
    x = _matrices(x, square=False)
    *stack, rows, columns = x.dims
    inner = rows if mode == "complete" else smaller(rows, columns)
    q = _q((*stack, rows, inner), x, options=(mode,))
    return q, _r((*stack, inner, columns), x, options=(mode,))


def _singular_value_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    u, _, vh = svd(x, full_matrices=False)
    return (u * grad[..., None, :]) @ vh


def _singular_vector_gradient(grad: Tensor, u: Tensor, s: Tensor, vh: Tensor) -> Tensor:
    within, scale = flipped(u) @ grad, s[..., None, :]
    turning = u @ (_inverse_gaps(s * s) * (within - flipped(within)) * scale)
    return (turning + elementwise.divide_no_nan(grad - u @ within, scale)) @ vh


def _u_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor, full: bool) -> Tensor:
    _refuse_full(out, x)
    return _singular_vector_gradient(grad, *svd(x, full_matrices=False))


def _vh_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor, full: bool) -> Tensor:
    _refuse_full(out, x)
    u, s, vh = svd(x, full_matrices=False)
    return flipped(_singular_vector_gradient(flipped(grad), flipped(vh), s, flipped(u)))


def svd(x: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`u, s, vh` with `u @ diag(s) @ vh == x` and `s` falling; or only `s`."""
    x = _matrices(x, square=False)
    *stack, rows, columns = x.dims
    inner = smaller(rows, columns)
    s = _singular_values((*stack, inner), x)
    if not compute_uv:
        return s
    left, right = (rows, columns) if full_matrices else (inner, inner)
    u = _u((*stack, rows, left), x, options=(full_matrices,))
    return u, s, _vh((*stack, right, columns), x, options=(full_matrices,))


def _eliminated(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By Crout's order of sums: both factors, the pivots, and the place that each row went to."""
    *stack, rows, columns = x.shape
    a = x.reshape(math.prod(stack), rows, columns)
    each, order = np.arange(len(a)), np.tile(np.arange(rows), (len(a), 1))
    pivots = np.zeros((len(a), min(rows, columns)), int)
    for k in range(min(rows, columns)):
        a[:, k:, k : k + 1] -= a[:, k:, :k] @ a[:, :k, k : k + 1]
        pivots[:, k] = pivot = k + abs(a[:, k:, k]).argmax(1)
        for table in a, order:
            table[each, k], table[each, pivot] = table[each, pivot], table[each, k]
        a[:, k : k + 1, k + 1 :] -= a[:, k : k + 1, :k] @ a[:, :k, k + 1 :]
        a[:, k + 1 :, k] /= np.where(a[:, k, k] == 0, 1, a[:, k, k])[:, None]
    return a, pivots, order.argsort(1)


def _lu_gradient(position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    *stack, rows, columns = x.dims
    inner, untouched = smaller(rows, columns), [(0, 0)] * len(stack)
    # Filled up from the identity, both factors are square.
    lower = pad(tril(out, -1)[..., :inner], [*untouched, (0, 0), (0, rows - inner)])
    upper = pad(triu(out)[..., :inner, :], [*untouched, (0, columns - inner), (0, 0)])
    lower = flipped(lower + eye(rows, dtype=x.dtype))
    upper = upper + where(positions(columns) >= inner, eye(columns, dtype=x.dtype), 0)
    middle = tril(lower @ tril(grad, -1), -1) + triu(triu(grad) @ flipped(upper))
    moved = solve(lower, flipped(solve(upper, flipped(middle))))
    return take_along_axis(moved, lu_places(x)[..., None], -2)


def lu_places(x: Any) -> Tensor:
    """The place that the swaps of `lu_factor` bring each row to."""
    x = _matrices(x, square=False)
    return _lu_places(x.dims[:-1], x, dtype=INT32)


def lu_factor(x: Any) -> tuple[Tensor, Tensor]:
    """`l` below the diagonal with `u` from it up, and the row that each row was swapped with."""
    x = _matrices(x, square=False)
    return _lu(x.dims, x), _lu_pivots((*x.dims[:-2], smaller(*x.dims[-2:])), x, dtype=INT32)


_BY_SINGULAR_VALUES: dict[Any, Any] = {2: reductions.max, -2: reductions.min, "nuc": reductions.sum}


def norm(x: Any, ord: Any = None, axis: reductions.Axes = None, keepdims: bool = False) -> Tensor:
    """NumPy's vector norm over one axis, or matrix norm over two. Its gradient at 0 is 0."""
    x = convert(x)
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
    return _pinv(flipped(x).dims, x, cutoff)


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


_solve = _rule("solve", np.linalg.solve, _solve_gradient)
_det = _rule("det", np.linalg.det, _det_gradient)
_det_sign = _rule("det_sign", np.linalg.slogdet, part=0)
_log_det = _rule("log_det", np.linalg.slogdet, _log_det_gradient, 1)
_cholesky = _rule("cholesky", np.linalg.cholesky, _cholesky_gradient)
_eigh_values = _rule("eigh_values", np.linalg.eigvalsh, _eigenvalue_gradient)
_eigh_vectors = _rule("eigh_vectors", np.linalg.eigh, _eigenvector_gradient, 1)
_eig_values = _rule("eig_values", np.linalg.eig, _eig_gradient, 0)
_eig_vectors = _rule("eig_vectors", np.linalg.eig, part=1)
_eig_slope = _rule("eig_slope", _through_vectors)
_q = _rule("qr_q", np.linalg.qr, _q_gradient, 0)
_r = _rule("qr_r", np.linalg.qr, _r_gradient, 1)
_singular_values = _rule("svd_s", np.linalg.svdvals, _singular_value_gradient)
_u = _rule("svd_u", np.linalg.svd, _u_gradient, 0)
_vh = _rule("svd_vh", np.linalg.svd, _vh_gradient, 2)
_lu = _rule("lu", _eliminated, _lu_gradient, 0)
_lu_pivots = _rule("lu_pivots", _eliminated, part=1)
_lu_places = _rule("lu_places", _eliminated, part=2)
_pinv = _rule("pinv", np.linalg.pinv, _pinv_gradient)
