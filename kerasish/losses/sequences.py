"""The loss for labels that are not aligned with the steps of the output."""

from typing import Any

from kerasish import ops
from kerasish.core import Tensor, convert
from kerasish.core.dtypes import INT32
from kerasish.losses.alignment import float_predictions
from kerasish.losses.loss import PlainLoss
from kerasish.losses.weighting import mask_for
from kerasish.ops.crossentropy import checked_labels


def ctc(y_true: Any, y_pred: Any) -> Tensor:
    """Connectionist temporal classification of logits `(batch, steps, classes)`.

    `y_true` is `(batch, labels)`. Class 0 is the blank, and pads the labels wherever it stands.
    """
    labels, logits = convert(y_true), float_predictions(y_pred)
    labels = labels[:, None] if labels.ndim == 1 else labels
    if labels.ndim != 2 or logits.ndim != 3:
        raise ValueError(
            f"ctc received labels of shape {labels.shape} and logits of shape {logits.shape}, but "
            "expected (batch, labels) and (batch, steps, classes)."
        )
    batch, steps, classes = logits.dims
    labels = checked_labels(labels, classes)
    # Move the padding to the end. The running count is a sum, which fuses where `cumsum` cannot.
    places, is_label = ops.arange(labels.dims[1]), ops.cast(labels != 0, INT32)
    before = ops.sum(ops.where(places < places[:, None], is_label[:, None], 0), -1)
    labels = ops.sum(ops.where(before[:, None] == places[:, None], labels[:, None], 0), -1)
    if (mask := mask_for(logits)) is not None:  # A masked step is a certain blank.
        logits = ops.where(mask, logits, ops.cast(ops.arange(classes) != 0, logits.dtype) * -6e4)
    return ops.ctc_loss(labels, logits, ops.sum(is_label, 1), ops.full((batch,), steps, INT32))


class CTC(PlainLoss, of=ctc):
    """`ctc`, weighted and reduced."""
