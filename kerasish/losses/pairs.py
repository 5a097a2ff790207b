"""The loss for embeddings, from the pairs in a batch."""

from typing import Any

from kerasish import ops
from kerasish.core import Tensor, convert
from kerasish.core.shapes import can_match
from kerasish.losses.alignment import float_predictions
from kerasish.losses.entropy import masked
from kerasish.losses.loss import BATCH_MEAN, LossFunctionWrapper
from kerasish.losses.wrapping import arguments_in
from kerasish.ops.tensors import widened


def _labelled(labels: Any, embeddings: Any) -> tuple[Tensor, Tensor]:
    labels, embeddings = convert(labels), float_predictions(embeddings)
    if embeddings.ndim != 2 or not can_match(labels.size, embeddings.dims[0]):
        raise ValueError(
            f"circle received labels of shape {labels.shape} and embeddings of shape "
            f"{embeddings.shape}, but expected one class index for each row of a matrix."
        )
    return ops.reshape(labels, embeddings.dims[:1]), embeddings


def circle(
    y_true: Any,
    y_pred: Any,
    ref_labels: Any = None,
    ref_embeddings: Any = None,
    remove_diagonal: bool = True,
    gamma: float = 80,
    margin: float = 0.4,
) -> Tensor:
    """Pulls unit vectors of one class together, and others apart (Sun and others, 2020).

    Each is compared with the references, by default the rest of its batch. Cosines should be above
    `1 - margin` within a class, and below `margin` between classes; `gamma` scales the shortfalls.
    A sample that lacks either kind of partner is masked out.
    """
    if (ref_labels is None) != (ref_embeddings is None):
        raise ValueError("Give both `ref_labels` and `ref_embeddings`, or neither.")
    labels, vectors = own = _labelled(y_true, y_pred)
    ref_labels, others = own if ref_labels is None else _labelled(ref_labels, ref_embeddings)
    cosine = ops.minimum(vectors @ ops.cast(others, vectors.dtype).T, 1)
    is_alike = labels[:, None] == ref_labels
    is_unlike = ~is_alike
    if remove_diagonal:
        is_alike &= ops.arange(labels.size)[:, None] != ops.arange(ref_labels.size)
    pull = ops.relu(1 + margin - cosine) * (1 - margin - cosine)
    push = ops.relu(margin + cosine) * (cosine - margin)
    # A finite stand-in for minus infinity keeps the gradient of a masked row at 0, not NaN.
    pull, push = (
        ops.logsumexp(ops.where(counts, gamma * widened(x), -1e30), 1)
        for counts, x in ((is_alike, pull), (is_unlike, push))
    )
    values = ops.cast(ops.softplus(pull + push), vectors.dtype)
    return masked(values, ops.any(is_alike, 1) & ops.any(is_unlike, 1))


class Circle(LossFunctionWrapper):
    """`circle`, weighted and reduced. End the model in `UnitNormalization`."""

    def __init__(
        self,
        gamma: float = 80.0,
        margin: float = 0.4,
        remove_diagonal: bool = True,
        reduction: str | None = BATCH_MEAN,
        name: str | None = "circle",
        dtype: Any = None,
    ) -> None:
        super().__init__(circle, **arguments_in(locals()))
