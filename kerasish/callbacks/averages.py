"""Lets a model be judged by the moving averages of its weights."""

from typing import Any

from kerasish.callbacks.base import Callback


def _keeps_averages(optimizer: Any) -> bool:
    inner = getattr(optimizer, "optimizers", ())
    return getattr(optimizer, "use_ema", False) or any(map(_keeps_averages, inner))


class SwapEMAWeights(Callback):
    """Gives the model its optimizer's averages (`use_ema`) while it validates or predicts.

    With `swap_on_epoch` it has them between epochs too, for the callbacks that come after this
    one, such as `ModelCheckpoint`.
    """

    # The averages stay in the optimizer, so that `fit` ends with them wherever it stops.
    _trained: list[Any] | None = None
    _is_between_epochs = False
    resumed_attributes = "_trained", "_is_between_epochs"

    def __init__(self, swap_on_epoch: bool = False) -> None:
        self.swap_on_epoch = swap_on_epoch

    def _check(self) -> None:
        if not _keeps_averages(self.model.optimizer):
            raise ValueError("SwapEMAWeights needs an optimizer that was made with `use_ema=True`.")

    def _swap_in(self, logs: Any = None) -> None:
        self._check()
        if self._trained is None:
            self._trained = [weight.peek() for weight in self.model.weights]
            self.model.optimizer.finalize_variable_values(self.model.trainable_weights)

    def _swap_back(self, logs: Any = None) -> None:
        if self._trained is not None and not self._is_between_epochs:
            for weight, value in zip(self.model.weights, self._trained, strict=True):
                weight.store(value)
            self._trained = None

    def on_train_end(self, logs: Any = None) -> None:
        self._trained, self._is_between_epochs = None, False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._is_between_epochs = False
        self._swap_back()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.swap_on_epoch:
            self._swap_in()
            self._is_between_epochs = True

    def on_train_begin(self, logs: Any = None) -> None:
        self._check()
        self.on_train_end()

    on_test_begin = on_predict_begin = _swap_in
    on_test_end = on_predict_end = _swap_back
