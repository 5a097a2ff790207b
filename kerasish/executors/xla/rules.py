"""Each primitive as a function of JAX arrays. Gradients and random bits are ours already."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from kerasish.core.dtypes import DType, as_dtype
from kerasish.core.graph import Constant
from kerasish.core.primitives import convolution, elementwise, reductions, views
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.gather import Gather, Scatter

Array = jax.Array
RULES: dict[type, Callable[..., Any]] = {}

# An elementwise primitive that is not here has the name of its function in `jax.numpy`.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(lax, name) for name in ("erf", "erfc", "lgamma")},
    "relu": lambda x: jnp.maximum(x, 0),
    "sigmoid": lax.logistic,
    "round": jnp.rint,
}
_FOLDS: dict[str, Callable[..., Any]] = {
    "add": jnp.sum,
    "multiply": jnp.prod,
    "maximum": jnp.max,
    "minimum": jnp.min,
}
# A longer window is one gather, rather than a slice for each tap.
_MOST_SLICED = 16


def rule(*classes: type) -> Callable[[Any], Any]:
    """Registers `function(primitive, *operands)` for these classes."""
    return lambda function: RULES.update(dict.fromkeys(classes, function)) or function


rule(Constant)(lambda p: jnp.asarray(p.array))
rule(elementwise.Cast)(lambda p, x: x.astype(p.dtype.numpy))
rule(views.Iota)(lambda p: lax.iota(np.int32, p.size))
rule(views.Reshape)(lambda p, x: lax.reshape(x, p.dims))
rule(views.Transpose)(lambda p, x: lax.transpose(x, p.axes))
rule(views.Broadcast)(lambda p, x: jnp.broadcast_to(x, p.dims))
rule(views.Concatenate)(lambda p, *parts: lax.concatenate(parts, p.axis))
rule(reductions.ArgSort)(lambda p, x: jnp.argsort(x, p.axis, stable=True).astype(np.int32))


def has_rule(primitive: Any, dtype: DType) -> bool:
    """Whether XLA can compute a result of `dtype`. If not, the host does."""
    if type(primitive) in (convolution.Convolve, convolution.Overlap):
        return dtype.kind == "f"
    if type(primitive) is elementwise.Elementwise:
        return primitive.name in _ELEMENTWISE or hasattr(jnp, primitive.name)
    return type(primitive) in RULES


def _wide(x: Array) -> Array:
    """Half-precision floats are summed in float32."""
    return x.astype(np.float32) if x.dtype in (jnp.float16, jnp.bfloat16) else x


@rule(elementwise.Elementwise, type(elementwise.SIGMOID))
def _elementwise(p: elementwise.Elementwise, *operands: Array) -> Array:
    return (_ELEMENTWISE.get(p.name) or getattr(jnp, p.name))(*operands)


@rule(reductions.Reduce)
def _reduce(p: reductions.Reduce, x: Array) -> Array:
    return _FOLDS[p.combine.name](_wide(x), p.axes, keepdims=True).astype(x.dtype)


@rule(reductions.ArgExtreme)
def _arg_extreme(p: reductions.ArgExtreme, x: Array) -> Array:
    find = lax.argmax if p.combine is elementwise.MAXIMUM else lax.argmin
    return jnp.expand_dims(find(x, p.axis, np.int32), p.axis)


def first_extreme(p: reductions.Reduce, x: Array) -> Array:
    """A mask of the first element that has each result of `p`."""
    last = tuple(range(x.ndim - len(p.axes), x.ndim))
    moved = jnp.moveaxis(x, p.axes, last)
    flat = lax.collapse(moved, last[0])
    index = _arg_extreme(reductions.ArgExtreme(p.combine, last[0]), flat)
    mask = index == lax.iota(np.int32, flat.shape[-1])
    return jnp.moveaxis(mask.reshape(moved.shape), last, p.axes)


@rule(reductions.CumulativeSum)
def _cumulative_sum(p: reductions.CumulativeSum, x: Array) -> Array:
    accumulate = lax.cummax if x.dtype == bool else lax.cumsum
    wide = x.astype(np.int8) if x.dtype == bool else _wide(x)
    return accumulate(wide, p.axis, p.reverse).astype(x.dtype)


@rule(reductions.Softmax)
def _softmax(p: reductions.Softmax, x: Array) -> Array:
    powers = jnp.exp(_wide(x) - _wide(x).max(p.axes, keepdims=True))
    return (powers / powers.sum(p.axes, keepdims=True)).astype(x.dtype)


@rule(Contract)
def _contract(p: Contract, x: Array, y: Array) -> Array:
    return jnp.einsum(f"{p.lhs},{p.rhs}->{p.out}", x, y, preferred_element_type=x.dtype)


def _upwards(p: views.Slice | views.Pad, small: Any) -> tuple[list[Any], list[int], list[int]]:
    """The window's lowest corner, its steps without their signs, and the axes that run down."""
    axes = zip(p.starts, small, p.steps, strict=True)
    corner = [min(start, start + (size - 1) * step) for start, size, step in axes]
    # XLA fails to divide some strides among devices, so none is given that is not needed.
    steps = [abs(step) if size > 1 else 1 for size, step in zip(small, p.steps, strict=True)]
    return corner, steps, [i for i, step in enumerate(p.steps) if step < 0]


@rule(views.Slice)
def _slice(p: views.Slice, x: Array) -> Array:
    corner, steps, flipped = _upwards(p, p.dims)
    ends = [low + (n - 1) * step + 1 for low, n, step in zip(corner, p.dims, steps, strict=True)]
    return jnp.flip(lax.slice(x, corner, ends, steps), flipped)


@rule(views.Pad)
def _pad(p: views.Pad, x: Array) -> Array:
    if not x.size:
        return jnp.zeros(p.dims, x.dtype)
    corner, steps, flipped = _upwards(p, x.shape)
    axes = zip(corner, x.shape, steps, p.dims, strict=True)
    edges = [(low, size - low - (n - 1) * step - 1, step - 1) for low, n, step, size in axes]
    return lax.pad(jnp.flip(x, flipped), jnp.zeros((), x.dtype), edges)


@rule(Gather)
def _gather(p: Gather, x: Array, *indices: Array) -> Array:
    if not x.size:  # No index into it passes its check, so any values will do.
        shape = np.broadcast_shapes(*[i.shape for i in indices]) + x.shape[len(indices) :]
        return jnp.zeros(shape, x.dtype)
    return x.at[indices].get(mode="clip", wrap_negative_indices=False)


@rule(Scatter)
def _scatter(p: Scatter, x: Array, updates: Array, *indices: Array) -> Array:
    if not updates.size:
        return x
    if p.add:
        add = x.at[indices].max if x.dtype == bool else x.at[indices].add
        return add(updates, mode="drop", wrap_negative_indices=False)
    # XLA lets any of several writers win, so all but the last are sent out of range.
    shape = updates.shape[: updates.ndim - x.ndim + len(indices)]
    numbers = lax.iota(np.int32, math.prod(shape)).reshape(shape)
    last = jnp.zeros(x.shape[: len(indices)], np.int32).at[indices].max(numbers)
    first = jnp.where(last[indices] == numbers, indices[0].astype(np.int64), len(x))
    return x.at[first, *indices[1:]].set(updates, mode="drop")


def _transposed(linear: Callable[[Array], Array], shape: Any, y: Array) -> Array:
    """The transpose of a linear function from `shape`, applied to `y`."""
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, y.dtype))(y)[0]


@rule(convolution.Windows)
def _windows(p: Any, x: Array) -> Array:
    rank = len(p.window)
    axes = zip(p.places(x.shape[1:-1]), p.window, p.strides, p.dilations, strict=True)
    # Each axis becomes two, its places and its taps, starting with the last.
    for axis, (places, taps, stride, gap) in reversed(list(enumerate(axes, 1))):
        if taps == stride and gap == 1:
            x = lax.slice_in_dim(x, 0, places * taps, 1, axis)
            x = x.reshape(*x.shape[:axis], places, taps, *x.shape[axis + 1 :])
        elif taps <= _MOST_SLICED:
            reach, starts = (places - 1) * stride + 1, range(0, taps * gap, gap)
            x = jnp.stack(
                [lax.slice_in_dim(x, s, s + reach, stride, axis) for s in starts], axis + 1
            )
        else:
            seen = np.arange(places)[:, None] * stride + np.arange(taps) * gap
            x = jnp.take(x, seen, axis, mode="clip")
    return x.transpose(0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1)


@rule(convolution.Overlap)
def _overlap(p: convolution.Overlap, y: Array) -> Array:
    return _transposed(lambda x: _windows(p, x), (len(y), *p.space, y.shape[-1]), y)


@rule(convolution.WindowMax)
def _window_max(p: convolution.WindowMax, x: Array) -> Array:
    lowest = np.array(reductions.neutral(elementwise.MAXIMUM, as_dtype(x.dtype)), x.dtype)
    window, strides, gaps = ((1, *sizes, 1) for sizes in (p.window, p.strides, p.dilations))
    return lax.reduce_window(x, lowest, lax.max, window, strides, "VALID", None, gaps)


@rule(convolution.WindowArgMax)
def _window_argmax(p: convolution.WindowArgMax, x: Array) -> Array:
    # Taps are compared with each other. XLA may round them in another way for their maximum.
    best, *others = [x[key] for _, key in p.taps(p.places(x.shape[1:-1]))]
    index = jnp.zeros(best.shape, np.int32)
    for number, tap in enumerate(others, 1):
        wins = ~(tap <= best) & (best == best)
        best, index = jnp.where(wins, tap, best), jnp.where(wins, number, index)
    return index


@rule(convolution.Convolve)
def _convolve(p: convolution.Convolve, a: Array, b: Array) -> Array:
    space = "DHWXYZ"[: len(p.window)]
    layouts = f"N{space}C", f"{space}IO", f"N{space}C"

    def forward(x: Array, kernel: Array) -> Array:
        return lax.conv_general_dilated(
            x, kernel, p.strides, p.padding, None, p.dilations, layouts, p.groups
        )

    if p.result == "output":
        return forward(a, b)
    linear = (lambda x: forward(x, a)) if p.result == "input" else (lambda w: forward(a, w))
    return _transposed(linear, p.shapes(a.shape, b.shape)[p.result], b)
