"""The base of callbacks that wait for one logged value to improve."""

import math
from typing import Any

from kerasish import keras2
from kerasish.callbacks.base import Callback, Logs
from kerasish.core.arguments import one_of
from kerasish.core.errors import suggest
from kerasish.naming import snake_case

# Words in the name of a metric or of its class.
_RISING = {
    "acc", "accuracy", "auc", "precision", "recall", "f1", "r2", "r2score", "iou", "similarity",
}  # fmt: skip
_FALLING = {
    "loss", "error", "mse", "mae", "rmse", "crossentropy", "hinge", "poisson", "divergence",
    "huber",
}  # fmt: skip


class Monitor(Callback):
    """Follows the log named `monitor`. `mode` is "min", "max", or "auto" to ask the metric."""

    _validates = False
    _is_rising: bool | None = None

    def __init__(self, monitor: str, mode: str, min_delta: float) -> None:
        self.monitor, self.min_delta = monitor, abs(min_delta)
        self.mode = one_of("mode", mode, ("auto", "min", "max"))
        self.best: float | None = None

    def _expect(self, names: list[str] | None, validates: bool) -> None:
        self._validates, self._is_rising = validates, None
        if names is not None:
            self._check_monitor(names)
            self._rises()

    def _check_monitor(self, names: Any) -> None:
        self.monitor = keras2.logged_name(self.monitor, names)
        if self.monitor in names:
            return
        fix = suggest(self.monitor, names)
        if self.monitor.startswith("val_") and not self._validates:
            fix = f"Give `fit` validation_data or validation_split, or monitor one of {[*names]}."
        raise ValueError(
            f"{type(self).__name__} monitors {self.monitor!r}, which is not logged. {fix}"
        )

    def get_monitor_value(self, logs: Logs | None) -> Any:
        """The monitored value, or `None` in an epoch that `validation_freq` leaves without it."""
        logs = logs or {}
        is_skipped = self._validates and not any(name.startswith("val_") for name in logs)
        if not (is_skipped and self.monitor.startswith("val_")):
            self._check_monitor(logs)
        return logs.get(self.monitor)

    def _rises(self) -> bool:
        """Whether larger values are better."""
        if self.mode != "auto":
            return self.mode == "max"
        name = self.monitor.removeprefix("val_")
        metric = self.model._metrics_by_name().get(name) if self.model else None
        if direction := getattr(metric, "_direction", None):
            return bool(direction == "up")
        for text in type(metric).__name__, name:
            words = set(snake_case(text).split("_"))
            if words & (_FALLING | _RISING):
                return not words & _FALLING
        raise ValueError(
            f"{type(self).__name__} cannot tell whether {self.monitor!r} should rise or fall. "
            'Pass mode="max" or mode="min".'
        )

    def _is_improvement(self, value: float, reference: float | None) -> bool:
        if reference is None:
            return not math.isnan(value)
        margin = self.min_delta if self.monitor_op(1, 0) else -self.min_delta
        return self.monitor_op(value - margin, reference)

    def monitor_op(self, value: float, reference: float) -> bool:
        """Whether `value` is better than `reference`."""
        if self._is_rising is None:
            self._is_rising = self._rises()
        return value > reference if self._is_rising else value < reference
