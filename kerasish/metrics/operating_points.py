"""The best of one rate, among the thresholds at which another is high enough.

There are `num_thresholds` even ones from 0 to 1. `class_id` picks one column. The result is 0 if
no threshold will do.
"""

from typing import Any

import numpy as np

from kerasish import ops
from kerasish.core import Tensor
from kerasish.core.arguments import count, fraction
from kerasish.metrics.confusion import one_class, split_weights
from kerasish.metrics.curves import Curve


class _OperatingPoint(Curve):
    presumes_probabilities, _direction = True, "up"
    _best: str
    _required: str

    def __init__(
        self, value: float, num_thresholds: int, class_id: int | None, name: str | None, dtype: Any
    ) -> None:
        super().__init__(dtype, name)
        setattr(self, self._required, fraction(self._required, value))
        self.num_thresholds, self.class_id = count("num_thresholds", num_thresholds), class_id
        self._add_counts((num_thresholds,))

    @property
    def thresholds(self) -> list[float]:
        """All of the thresholds."""
        return np.linspace(0, 1, self.num_thresholds).tolist() if self.num_thresholds > 1 else [0.5]

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        y_pred, yes, no = one_class(self, *split_weights(self, y_true, y_pred, sample_weight))
        passed = self._even_passed(y_pred) if self.num_thresholds > 1 else y_pred > 0.5
        self._count(ops.cast(passed, "int32"), yes, no)

    def result(self) -> Tensor:
        is_enough = self._rate(self._required) >= getattr(self, self._required)
        return ops.cast(ops.max(ops.where(is_enough, self._rate(self._best), 0)), self.dtype)


class PrecisionAtRecall(_OperatingPoint):
    """The best precision at which the recall is at least `recall`."""

    _best, _required = "precision", "recall"

    def __init__(
        self,
        recall: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(recall, num_thresholds, class_id, name, dtype)


class RecallAtPrecision(_OperatingPoint):
    """The best recall at which the precision is at least `precision`."""

    _best, _required = "recall", "precision"

    def __init__(
        self,
        precision: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(precision, num_thresholds, class_id, name, dtype)


class SensitivityAtSpecificity(_OperatingPoint):
    """The best sensitivity at which the specificity is at least `specificity`."""

    _best, _required = "sensitivity", "specificity"

    def __init__(
        self,
        specificity: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(specificity, num_thresholds, class_id, name, dtype)


class SpecificityAtSensitivity(_OperatingPoint):
    """The best specificity at which the sensitivity is at least `sensitivity`."""

    _best, _required = "specificity", "sensitivity"

    def __init__(
        self,
        sensitivity: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(sensitivity, num_thresholds, class_id, name, dtype)
