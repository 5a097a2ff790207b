"""Callbacks that change the learning rate between epochs."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from kerasish.callbacks.base import Callback
from kerasish.callbacks.monitor import Monitor
from kerasish.core.arguments import below_one


def _learning_rate(callback: Callback) -> float:
    return float(callback.model.optimizer.learning_rate)


class LearningRateScheduler(Callback):
    """Starts each epoch with the rate `schedule(epoch, rate)`, or `schedule(epoch)`."""

    _adds_to_logs = ("learning_rate",)

    def __init__(self, schedule: Callable[..., Any], verbose: int = 0) -> None:
        self.schedule, self.verbose = schedule, verbose

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        arguments: tuple[Any, ...] = epoch, _learning_rate(self)
        try:
            inspect.signature(self.schedule).bind(*arguments)
        except TypeError:
            arguments = (epoch,)
        rate = self.schedule(*arguments)
        if not hasattr(rate, "__float__") or not 0 <= float(rate) < math.inf:
            raise ValueError(
                f"The schedule returned {rate!r} for epoch {epoch}, but expected a learning rate: "
                "a finite number that is not negative."
            )
        self.model.optimizer.learning_rate = float(rate)
        if self.verbose:
            print(f"Epoch {epoch + 1}: the learning rate is {float(rate):g}.")

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs is not None:
            logs["learning_rate"] = _learning_rate(self)


class ReduceLROnPlateau(Monitor):
    """Multiplies the rate by `factor` when `monitor` has not improved for `patience` epochs.

    It then rests for `cooldown` epochs, and never goes below `min_lr`.
    """

    resumed_attributes = "best", "wait", "cooldown_counter"
    _adds_to_logs = ("learning_rate",)

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(monitor, mode, kwargs.pop("epsilon", min_delta))  # Its name in Keras 2.
        for name in kwargs:
            raise TypeError(f"ReduceLROnPlateau has no argument {name!r}.")
        self.factor, self.patience, self.verbose = below_one("factor", factor), patience, verbose
        self.cooldown, self.min_lr = cooldown, min_lr
        self.wait = self.cooldown_counter = 0

    def on_train_begin(self, logs: Any = None) -> None:
        self.wait = self.cooldown_counter = 0
        self.best = None
        optimizer = getattr(self.model, "optimizer", None)
        if optimizer and callable(getattr(optimizer, "inner_optimizer", optimizer)._learning_rate):
            raise TypeError(
                "ReduceLROnPlateau cannot change a learning rate that follows a schedule. Give "
                "the optimizer a number as its learning_rate."
            )

    def in_cooldown(self) -> bool:
        """Whether the callback is resting after a reduction."""
        return self.cooldown_counter > 0

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs = {} if logs is None else logs
        rate = logs["learning_rate"] = _learning_rate(self)
        value = self.get_monitor_value(logs)
        if value is None:
            return
        if self.in_cooldown():
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._is_improvement(value, self.best):
            self.best, self.wait = value, 0
        elif not self.in_cooldown():
            self.wait += 1
            # The rate is kept in single precision, so it may sit just above `min_lr`.
            if self.wait >= self.patience and rate > self.min_lr * (1 + 1e-6):
                self.model.optimizer.learning_rate = rate = max(rate * self.factor, self.min_lr)
                self.cooldown_counter, self.wait = self.cooldown, 0
                if self.verbose:
                    print(f"Epoch {epoch + 1}: the learning rate falls to {rate:g}.")
