"""Cross-entropies: exact on the outputs of softmax and sigmoid, which keep their logits."""

from typing import Any

from kerasish.core import Dims, Size, Tensor, convert
from kerasish.core.arithmetic import cast, reshape, where
from kerasish.core.dtypes import INT32, INT64
from kerasish.core.errors import notify
from kerasish.core.primitives.checks import check, is_known_below
from kerasish.core.settings import settings
from kerasish.core.shapes import dims_match, normalize_axis
from kerasish.ops import reductions
from kerasish.ops.activations import log_softmax, shifted_logits, softplus_parts
from kerasish.ops.creation import positions
from kerasish.ops.elementwise import clip, floor, log
from kerasish.ops.tensors import as_float, widened

__all__ = ["binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy"]


def _logits(output: Tensor, from_logits: bool, kind: str, axis: int | None) -> Tensor | None:
    if not output.logits:
        output.read_as = kind, axis, from_logits
    if from_logits:
        if output.logits:
            notify(
                f"Received from_logits=True for the output of a {output.logits[0]}, so that "
                "probabilities are taken for logits. Drop either that activation or `from_logits`."
            )
        return output
    return output.logits[2] if output.logits and output.logits[:2] == (kind, axis) else None


def _label_shapes(output: Tensor, axis: int) -> tuple[Dims, Dims]:
    """The shape of class indices for `output`: without the class axis, and with it as 1."""
    before, after = output.dims[:axis], output.dims[axis + 1 :]
    return before + after, (*before, 1, *after)


def _clipped(probabilities: Tensor) -> Tensor:
    # In half precision, `1 - epsilon` would be 1.
    return clip(widened(probabilities), settings.epsilon, 1 - settings.epsilon)


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Tensor:
    """`-target * log(output) - (1 - target) * log(1 - output)`, for each element."""
    output = as_float(output)
    target = convert(target, output.dtype)
    if not dims_match(target.dims, output.dims):
        raise ValueError(
            f"binary_crossentropy received targets of shape {target.shape}, but expected shape "
            f"{output.shape}, like the predictions. Give the last layer one unit for each column "
            'of targets or, for class indices, use loss="sparse_categorical_crossentropy".'
        )
    if output.dims[-1:] == (1,) and _logits(output, False, "softmax", output.ndim - 1) is not None:
        notify('A softmax over one unit is always 1, and learns nothing. Use "sigmoid".')
    if (logits := _logits(output, from_logits, "sigmoid", None)) is not None:
        ramp, remainder = softplus_parts(logits)
        return ramp - logits * target + remainder
    chance = _clipped(output)
    return cast((target - 1) * log(1 - chance) - target * log(chance), output.dtype)


def categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    """`-sum(target * log(output))` along `axis`. Bare probabilities are normalized and clipped."""
    output = as_float(output)
    target, axis = convert(target, output.dtype), normalize_axis(axis, output.ndim)
    if not dims_match(target.dims, output.dims):
        if any(dims_match(target.dims, dims) for dims in _label_shapes(output, axis)):
            fix = 'If these are class indices, use loss="sparse_categorical_crossentropy".'
        else:
            fix = "Give the last layer one unit per class, and each prediction one row of targets."
        raise ValueError(
            f"categorical_crossentropy received targets of shape {target.shape}, but expected "
            f"one-hot targets of shape {output.shape}, like the predictions. {fix}"
        )
    if (logits := _logits(output, from_logits, "softmax", axis)) is not None:
        logs = log_softmax(logits, axis)
    else:
        logs = log(_clipped(output / reductions.sum(output, axis, keepdims=True)))
    return cast(-reductions.sum(target * logs, axis), output.dtype)


def checked_labels(labels: Any, classes: Size) -> Tensor:
    """`labels` as int32, once each is found to be a whole number from 0 to `classes - 1`."""
    labels = convert(labels)
    if labels.dtype.kind == "f":
        wide = widened(labels)
        problem = "Label {value} is not a whole number, so it is no class from 0 to {0}"
        fix = 'For class probabilities, use loss="categorical_crossentropy".'
        wide = check(wide, floor(wide) == wide, problem, fix, (classes - 1,))
    else:
        wide = cast(labels, INT32 if labels.dtype.bits < 32 or labels.dtype is INT32 else INT64)
    if is_known_below(wide, classes):
        return cast(wide, INT32)
    problem = "Label {value} is out of range: the predictions have {0} classes, 0 to {1}"
    fix = "Number the classes from 0, and give the last layer one unit for each."
    valid = (wide >= 0) & (wide < classes)
    return cast(check(wide, valid, problem, fix, (classes, classes - 1)), INT32)


def sparse_categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    """`-log(output[target])` along `axis`, for class indices. One that is no class raises."""
    output, target = as_float(output), convert(target)
    axis = normalize_axis(axis, output.ndim)
    flat, column = _label_shapes(output, axis)
    if not (dims_match(target.dims, flat) or dims_match(target.dims, column)):
        if dims_match(target.dims, output.dims):
            fix = 'If these are one-hot targets, use loss="categorical_crossentropy".'
        else:
            fix = "Give each prediction one class index, and the last layer one unit per class."
        raise ValueError(
            f"sparse_categorical_crossentropy received targets of shape {target.shape}, but "
            f"expected class indices of shape {flat} for predictions of shape {output.shape}. {fix}"
        )
    classes = output.dims[axis]
    # Comparing is faster than gathering, and its gradient needs no scatter.
    hits = reshape(checked_labels(target, classes), column) == positions(classes, axis, output.ndim)
    if (logits := _logits(output, from_logits, "softmax", axis)) is not None:
        shifted, log_total = shifted_logits(logits, axis)
        return reshape(log_total - reductions.sum(where(hits, shifted, 0), axis, True), flat)
    chance = reductions.sum(where(hits, output, 0), axis) / reductions.sum(output, axis)
    return cast(-log(_clipped(chance)), output.dtype)
