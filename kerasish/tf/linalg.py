"""`tf.linalg`: functions of stacks of matrices."""

import math
from typing import Any

from kerasish import ops
from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import as_dims
from kerasish.core.conversion import promote
from kerasish.core.dtypes import FLOAT32
from kerasish.ops.linalg import flipped
from kerasish.tf import arrays, selection
from kerasish.tf.math import l2_normalize as l2_normalize
from kerasish.tf.spelling import op, spell

# These are also spelled without `linalg`, as `tf.matmul` is.
__all__ = ["eye", "matmul", "norm"]

einsum, tensordot, global_norm = arrays.einsum, arrays.tensordot, selection.global_norm
cholesky, det, slogdet = (spell(f, "input") for f in (ops.cholesky, ops.det, ops.slogdet))
logdet, eigh = spell(ops.logdet, "matrix"), spell(ops.eigh, "tensor")
eigvalsh = spell(lambda x: ops.eigh(x)[0], "tensor")
matrix_transpose, adjoint = spell(flipped, "a"), spell(flipped, "matrix")
pinv, matrix_rank = spell(ops.pinv, "a", rcond=None), spell(ops.matrix_rank, "a", tol=None)
trace = spell(lambda x: ops.trace(x, 0, -2, -1))
diag_part = spell(lambda x, k: ops.diagonal(x, k, -2, -1), "input", k=0)
tensor_diag, tensor_diag_part = spell(ops.diag, "diagonal"), spell(ops.diagonal, "input")
cross = spell(
    lambda a, b: ops.roll(a * ops.roll(b, -1, -1) - ops.roll(a, -1, -1) * b, -1, -1), "a b"
)


def _turned(x: Any, is_turned: bool) -> Any:
    return flipped(x) if is_turned else x


inv = spell(lambda x, adjoint: ops.inv(_turned(x, adjoint)), "input", adjoint=False)
solve = spell(lambda a, b, turn: ops.solve(_turned(a, turn), b), "matrix rhs", adjoint=False)
cholesky_solve = spell(lambda chol, rhs: ops.cholesky_inverse(chol) @ rhs, "chol rhs")
qr = spell(
    lambda x, full: ops.qr(x, "complete" if full else "reduced"), "input", full_matrices=False
)


@op
def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
) -> Tensor:
    """The product of matrices, or of stacks of them. Sparseness is only a hint."""
    a, b = promote(a, b)
    if len(a.dims) < 2 or len(b.dims) < 2:
        raise ValueError(
            f"matmul received shapes {a.shape} and {b.shape}, but expected matrices. For a vector, "
            "use `tf.linalg.matvec` or `tf.tensordot`."
        )
    return ops.matmul(_turned(a, transpose_a or adjoint_a), _turned(b, transpose_b or adjoint_b))


@op
def matvec(a: Any, b: Any, transpose_a: bool = False, adjoint_a: bool = False) -> Tensor:
    """The product of each matrix in `a` and its vector in `b`."""
    return matmul(a, ops.expand_dims(b, -1), transpose_a or adjoint_a)[..., 0]


@op
def eye(
    num_rows: Any, num_columns: Any = None, batch_shape: Any = None, dtype: Any = FLOAT32
) -> Tensor:
    """An identity matrix, or a stack of them."""
    matrix = ops.eye(num_rows, num_columns, dtype=dtype)
    stack = () if batch_shape is None else as_dims(batch_shape)
    return ops.broadcast_to(matrix, stack + matrix.dims)


def _offsets(x: Tensor) -> Tensor:
    """How far each element of a matrix lies above the main diagonal."""
    return ops.arange(x.dims[-1]) - ops.arange(x.dims[-2])[:, None]


@op
def band_part(input: Any, num_lower: Any, num_upper: Any) -> Tensor:
    """Zeros outside that many diagonals below and above the main one; -1 keeps all of them."""
    x, below, above = convert(input), convert(num_lower), convert(num_upper)
    offsets = _offsets(x)
    is_kept = ((below < 0) | (-offsets <= below)) & ((above < 0) | (offsets <= above))
    return ops.where(is_kept, x, False)


@op
def diag(diagonal: Any, *, k: int = 0, padding_value: Any = 0) -> Tensor:
    """For each vector, the square matrix that has it as diagonal `k`."""
    x = convert(diagonal)
    rows = ops.pad(x, [(0, 0)] * (x.ndim - 1) + [(max(-k, 0), max(k, 0))])[..., None]
    is_on = ops.eye(rows.dims[-2], k=k, dtype="bool")
    return ops.where(is_on, rows, convert(padding_value, x.dtype))


@op
def set_diag(input: Any, diagonal: Any) -> Tensor:
    """The matrices with their main diagonals replaced."""
    x, values = promote(input, diagonal)
    rows = ops.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, x.dims[-2] - values.dims[-1])])
    return ops.where(_offsets(x) == 0, rows[..., None], x)


@op
def norm(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: bool | None = None
) -> Tensor:
    """A vector norm over one axis or all elements, or a matrix norm over two axes."""
    x, order = convert(tensor), None if ord == "euclidean" else ord
    if axis is None:
        out = ops.norm(ops.ravel(x), order)
        return ops.reshape(out, (1,) * x.ndim) if keepdims else out
    return ops.norm(x, order, axis, bool(keepdims))


@op
def normalize(tensor: Any, ord: Any = "euclidean", axis: Any = None) -> tuple[Tensor, Tensor]:
    """`tensor` divided by its `norm`, and that norm."""
    length = norm(tensor, ord, axis, keepdims=True)
    return tensor / length, length


@op
def triangular_solve(matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False) -> Tensor:
    """`solve`, reading only the `lower` or the upper triangle."""
    return ops.solve_triangular(_turned(matrix, adjoint), rhs, lower != adjoint)


@op
def lstsq(matrix: Any, rhs: Any, l2_regularizer: float = 0.0, fast: bool = True) -> Tensor:
    """The `x` with the least `|matrix @ x - rhs|**2 + l2_regularizer * |x|**2`, always by SVD."""
    a, b = promote(matrix, rhs)
    if l2_regularizer:
        ridge = math.sqrt(l2_regularizer) * eye(a.dims[-1], None, a.dims[:-2], a.dtype)
        b = ops.pad(b, [(0, 0)] * (b.ndim - 2) + [(0, a.dims[-1]), (0, 0)])
        a = ops.concatenate([a, ridge], -2)
    return ops.lstsq(a, b)


@op
def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """`s, u, v` with `u @ diag(s) @ v.T == tensor`; or only `s`."""
    if not compute_uv:
        return ops.svd(tensor, compute_uv=False)
    u, s, vh = ops.svd(tensor, full_matrices)
    return s, u, flipped(vh)
