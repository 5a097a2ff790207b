"""Callbacks that end training early."""

import math
from typing import Any

from kerasish.callbacks.base import Callback
from kerasish.callbacks.monitor import Monitor


class EarlyStopping(Monitor):
    """Stops once `monitor` has gone `patience` epochs without improving by over `min_delta`.

    Epochs before `start_from_epoch` are not looked at. With a `baseline`, only improvements that
    also beat it renew the patience. `restore_best_weights` ends training with the best epoch's.
    """

    resumed_attributes = "best", "wait", "best_epoch", "best_weights", "stopped_epoch"
    _only_watches = True

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        self.patience, self.verbose, self.baseline = patience, verbose, baseline
        self.restore_best_weights, self.start_from_epoch = restore_best_weights, start_from_epoch
        EarlyStopping.on_train_begin(self)

    def on_train_begin(self, logs: Any = None) -> None:
        self.wait = self.stopped_epoch = self.best_epoch = 0
        self.best = None
        self.best_weights: list[Any] | None = None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        value = self.get_monitor_value(logs)
        if value is None or epoch < self.start_from_epoch:
            return
        is_best = self._is_improvement(value, self.best)
        self.wait += 1
        if is_best:
            self.best, self.best_epoch = value, epoch
            if self.restore_best_weights:
                self.best_weights = self.model.get_weights()
            if self._is_improvement(value, self.baseline):
                self.wait = 0
        elif self.wait >= self.patience and epoch > 0:
            self.stopped_epoch, self.model.stop_training = epoch, True

    def on_train_end(self, logs: Any = None) -> None:
        if self.verbose and self.stopped_epoch:
            print(f"Epoch {self.stopped_epoch + 1}: early stopping")
        if self.best_weights is not None:
            if self.verbose:
                print(f"Going back to the weights of the best epoch, {self.best_epoch + 1}.")
            self.model.set_weights(self.best_weights)


class TerminateOnNaN(Callback):
    """Stops after the first batch whose loss is NaN or infinite, or with `raise_error` raises."""

    _only_watches = True

    def __init__(self, raise_error: bool = False) -> None:
        self.raise_error = raise_error

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        loss = (logs or {}).get("loss")
        if loss is None or math.isfinite(loss):
            return
        message = f"Batch {batch}: the loss is {loss}, so training stops."
        if self.raise_error:
            raise RuntimeError(message)
        print(message)
        self.model.stop_training = True
