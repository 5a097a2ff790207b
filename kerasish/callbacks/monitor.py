"""The base of callbacks that wait for one logged value to improve."""

import math
from typing import Any

from kerasish.callbacks.base import Callback, Logs
from kerasish.core.errors import suggest

_RISING = ("acc", "accuracy", "auc", "precision", "recall", "f1", "score", "iou")
_FALLING = ("loss", "error", "err", "mse", "mae", "rmse", "crossentropy")


class Monitor(Callback):
    """Follows the log named `monitor`. `mode` is "min", "max", or "auto" to ask the metric."""

    _validates = False

    def __init__(self, monitor: str, mode: str, min_delta: float) -> None:
        if mode not in ("auto", "min", "max"):
            raise ValueError(f'Received mode={mode!r}, but expected "auto", "min" or "max".')
        self.monitor, self.mode, self.min_delta = monitor, mode, abs(min_delta)
        self.best: float | None = None

    def _expect(self, names: list[str] | None, validates: bool) -> None:
        self._validates = validates
        if names is not None:
            self._check_monitor(names)
            self._rises()

    def _check_monitor(self, names: Any) -> None:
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
        words = name.lower().split("_")
        falls, rises = (any(word in words for word in kind) for kind in (_FALLING, _RISING))
        if falls or rises:
            return not falls
        raise ValueError(
            f"{type(self).__name__} cannot tell whether {self.monitor!r} should rise or fall. "
            'Pass mode="max" or mode="min".'
        )

    def _is_improvement(self, value: float, reference: float | None) -> bool:
        if reference is None:
            return not math.isnan(value)
        if self._rises():
            return value - self.min_delta > reference
        return value + self.min_delta < reference
