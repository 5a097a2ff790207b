"""`tf.nn`: activations, losses, convolutions and pools."""

import math
from typing import Any

from kerasish import ops, random
from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import as_dims
from kerasish.tf.math import (
    in_top_k,
    l2_normalize,
    log_softmax,
    sigmoid,
    softmax,
    softplus,
    softsign,
    tanh,
    top_k,
    zero_fraction,
)
from kerasish.tf.random import seeded
from kerasish.tf.selection import clip_by_norm, gather
from kerasish.tf.spelling import Op, only, op, spell

__all__ = [
    "in_top_k", "l2_normalize", "log_softmax", "sigmoid", "softmax", "softplus", "softsign", "tanh",
    "top_k", "zero_fraction",
]  # fmt: skip

relu, relu6, elu, selu = (spell(f, "features") for f in (ops.relu, ops.relu6, ops.elu, ops.selu))
leaky_relu = spell(ops.leaky_relu, "features", alpha=0.2)
gelu = spell(ops.gelu, "features", approximate=False)
silu = swish = spell(lambda x, beta: ops.silu(ops.multiply(x, beta)) / beta, "features", beta=1.0)
crelu = spell(
    lambda x, axis: ops.relu(ops.concatenate([x, ops.negative(x)], axis)), "features", axis=-1
)
dropout = seeded(random.dropout, "x rate", noise_shape=None)[0]
scale_regularization_loss = spell(ops.sum, "regularization_loss")
l2_loss = spell(lambda t: ops.sum(ops.square(t)) / 2, "t")
sigmoid_cross_entropy_with_logits = spell(
    lambda labels, logits: ops.binary_crossentropy(labels, logits, True), "labels logits"
)
sparse_softmax_cross_entropy_with_logits = spell(
    lambda labels, logits: ops.sparse_categorical_crossentropy(labels, logits, True),
    "labels logits",
)
softmax_cross_entropy_with_logits = spell(
    lambda labels, logits, axis: ops.categorical_crossentropy(labels, logits, True, axis),
    "labels logits",
    axis=-1,
)


@op
def weighted_cross_entropy_with_logits(labels: Any, logits: Any, pos_weight: Any) -> Tensor:
    """The sigmoid cross-entropy, with that of the positive labels multiplied by `pos_weight`."""
    logits = convert(logits)
    labels = convert(labels, logits.dtype)
    return labels * pos_weight * ops.softplus(-logits) + (1 - labels) * ops.softplus(logits)


@op
def compute_average_loss(
    per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None
) -> Tensor:
    """The sum of the weighted losses, divided by the batch size."""
    losses = convert(per_example_loss)
    total = ops.sum(losses if sample_weight is None else losses * sample_weight)
    size = losses.dims[0] if global_batch_size is None else global_batch_size
    return ops.divide_no_nan(total, convert(size, total.dtype))


@op
def embedding_lookup(params: Any, ids: Any, max_norm: Any = None) -> Tensor:
    """The rows of `params` at `ids`, each clipped to an L2 norm of `max_norm`."""
    rows = gather(params, ids)
    if max_norm is None:
        return rows
    return clip_by_norm(rows, max_norm, range(ops.ndim(ids), rows.ndim))


@op
def moments(x: Any, axes: Any, shift: Any = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`. `shift` is a hint that changes neither."""
    return ops.moments(x, as_dims(axes), keepdims)


@op
def weighted_moments(
    x: Any, axes: Any, frequency_weights: Any, keepdims: bool = False
) -> tuple[Tensor, Tensor]:
    """`moments`, where each element counts as often as its weight says."""
    x, axes = convert(x), as_dims(axes)
    weights = ops.broadcast_to(convert(frequency_weights, x.dtype), x.dims)
    shares = ops.divide_no_nan(weights, ops.sum(weights, axes, True))
    mean = ops.sum(x * shares, axes, True)
    return ops.sum(mean, axes, keepdims), ops.sum(ops.square(x - mean) * shares, axes, keepdims)


@op
def log_poisson_loss(targets: Any, log_input: Any, compute_full_loss: bool = False) -> Tensor:
    """The Poisson loss of log-rates. The full one adds Stirling's term for `log(targets!)`."""
    loss = ops.exp(log_input) - ops.multiply(targets, log_input)
    if not compute_full_loss:
        return loss
    counts = ops.maximum(convert(targets, loss.dtype), 1)
    stirling = counts * ops.log(counts) - counts + 0.5 * ops.log(math.tau * counts)
    return loss + ops.where(counts > 1, stirling, 0)


@op
def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any
) -> Tensor:
    """`(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`, all broadcast."""
    factor = ops.rsqrt(ops.add(variance, variance_epsilon))
    out = ops.subtract(x, mean) * (factor if scale is None else factor * scale)
    return out if offset is None else out + offset


def _format(data_format: str | None) -> str:
    return "channels_first" if (data_format or "").startswith("NC") else "channels_last"


@op
def bias_add(value: Any, bias: Any, data_format: str | None = None) -> Tensor:
    """`value` plus a vector along its channels."""
    after = ops.ndim(value) - 2 if _format(data_format) == "channels_first" else 0
    return ops.add(value, ops.reshape(bias, (-1, *[1] * after)))


def _spatial(values: Any, x: Tensor, data_format: str | None, neutral: Any = 1) -> Any:
    """One value for each spatial axis, from one for all, or from one for each axis of `x`."""
    values = list(values) if hasattr(values, "__len__") else [1 if values is None else values]
    if len(values) != x.ndim:
        return values * (x.ndim - 2) if len(values) == 1 else values
    channels = values.pop(1 if _format(data_format) == "channels_first" else -1)
    if as_dims(values[0]) != as_dims(neutral) or as_dims(channels) != as_dims(neutral):
        raise NotImplementedError(f"Only {neutral} is supported for the batch and channel axes.")
    return values[1:]


def _padded(x: Tensor, padding: Any, data_format: str | None) -> tuple[Tensor, str]:
    """`x` and the name of its padding. Explicit widths are applied at once."""
    if isinstance(padding, str):
        return x, padding
    _spatial(padding, x, data_format, (0, 0))
    return ops.pad(x, padding), "valid"


def _convolution(function: Op) -> Op:
    def convolve(x: Any, kernel: Any, strides: Any, padding: Any, layout: Any, gaps: Any) -> Tensor:
        x, padding = _padded(convert(x), padding, layout)
        steps, gaps = _spatial(strides, x, layout), _spatial(gaps, x, layout)
        return function(x, kernel, steps, padding, _format(layout), gaps)

    convolve.__name__, convolve.__doc__ = function.__name__, function.__doc__
    return convolve


_conv, _depthwise = _convolution(ops.conv), _convolution(ops.depthwise_conv)
_LAYOUT = {"data_format": None, "dilations": None}
conv1d = spell(_conv, "input filters stride padding", **_LAYOUT)
conv2d = conv3d = spell(_conv, "input filters strides padding", **_LAYOUT)
convolution = spell(_conv, "input filters", strides=None, padding="VALID", **_LAYOUT)
depthwise_conv2d = spell(_depthwise, "input filter strides padding", **_LAYOUT)
atrous_conv2d = spell(
    lambda x, kernel, rate, padding: _conv(x, kernel, 1, padding, None, rate),
    "value filters rate padding",
)
separable_conv2d = spell(
    lambda x, each, mix, *rest: _conv(_depthwise(x, each, *rest), mix, 1, "VALID", rest[2], 1),
    "input depthwise_filter pointwise_filter strides padding",
    **_LAYOUT,
)


@op
def conv_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: str = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """The gradient of a convolution by its input, which has `output_shape`."""
    x, layout = convert(input), _format(data_format)
    space = as_dims(output_shape)[slice(2, None) if layout == "channels_first" else slice(1, -1)]
    steps, gaps = _spatial(strides, x, data_format), _spatial(dilations, x, data_format)
    return ops.convolution.conv_transpose_to(x, filters, space, steps, padding, layout, gaps)


conv1d_transpose = conv2d_transpose = conv3d_transpose = conv_transpose


def _pooling(function: Op) -> Op:
    def pool(input: Any, ksize: Any, strides: Any, padding: str, data_format: Any = None) -> Tensor:
        x = convert(input)
        window, steps = _spatial(ksize, x, data_format), _spatial(strides, x, data_format)
        return function(x, window, steps, padding, _format(data_format))

    pool.__name__, pool.__doc__ = function.__name__, function.__doc__
    return op(pool)


max_pool = max_pool1d = max_pool2d = max_pool3d = _pooling(ops.max_pool)
avg_pool = avg_pool1d = avg_pool2d = avg_pool3d = _pooling(ops.average_pool)


@op
def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
) -> Tensor:
    """`max_pool` for "MAX", or `avg_pool` for "AVG"."""
    only("pooling_type", pooling_type, "MAX", "AVG")
    function = max_pool if pooling_type == "MAX" else avg_pool
    return function(input, window_shape, strides, padding, data_format)


@op
def local_response_normalization(
    input: Any, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> Tensor:
    """`input / (bias + alpha * squares) ** beta`, with the squares summed over nearby channels."""
    x = convert(input)
    channels = ops.arange(x.dims[-1])
    is_near = abs(channels[:, None] - channels) <= depth_radius
    return x / (bias + alpha * (ops.square(x) @ ops.cast(is_near, x.dtype))) ** beta


lrn = local_response_normalization


def _blocks(function: Op) -> Op:
    def move(input: Any, block_size: int, data_format: str = "NHWC") -> Tensor:
        only("data_format", data_format, "NHWC")
        return function(input, block_size)

    move.__name__, move.__doc__ = function.__name__, function.__doc__
    return op(move)


depth_to_space, space_to_depth = _blocks(ops.depth_to_space), _blocks(ops.space_to_depth)
