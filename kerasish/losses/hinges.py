"""Losses for classifiers that keep a margin."""

from typing import Any

from kerasish import ops
from kerasish.core import Tensor
from kerasish.losses.alignment import one_hot_pair, paired, per_element
from kerasish.losses.loss import PlainLoss


def _shortfall(name: str, y_true: Any, y_pred: Any) -> Tensor:
    y_true, y_pred = paired(name, y_true, y_pred)
    return ops.maximum(1 - ops.where(y_true == 0, -1, y_true) * y_pred, 0)


@per_element
def hinge(y_true: Any, y_pred: Any) -> Tensor:
    """`mean(maximum(1 - y_true * y_pred, 0))`, for labels -1 (or 0) and 1."""
    return ops.mean(_shortfall("hinge", y_true, y_pred), -1)


@per_element
def squared_hinge(y_true: Any, y_pred: Any) -> Tensor:
    """`mean(maximum(1 - y_true * y_pred, 0) ** 2)`, for labels -1 (or 0) and 1."""
    return ops.mean(ops.square(_shortfall("squared_hinge", y_true, y_pred)), -1)


def categorical_hinge(y_true: Any, y_pred: Any) -> Tensor:
    """How far the one-hot class's score is from leading every other score, and 0, by 1."""
    y_true, y_pred = one_hot_pair("categorical_hinge", y_true, y_pred)
    lead = ops.sum(y_true * y_pred, -1) - ops.max((1 - y_true) * y_pred, -1)
    return ops.maximum(1 - lead, 0)


class Hinge(PlainLoss, of=hinge):
    """`hinge`, weighted and reduced."""


class SquaredHinge(PlainLoss, of=squared_hinge):
    """`squared_hinge`, weighted and reduced."""


class CategoricalHinge(PlainLoss, of=categorical_hinge):
    """`categorical_hinge`, weighted and reduced."""
