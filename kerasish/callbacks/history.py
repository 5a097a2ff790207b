"""What `fit` returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from kerasish import keras2
from kerasish.callbacks.base import Callback

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class History(Callback):
    """The logs of each epoch: `history` maps a name to its values, and `epoch` lists the epochs."""

    _only_watches = True

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = keras2.Logs()
        self.epoch: list[int] = []
        # With `validation_freq`, not every name has a value in every epoch.
        self._epochs_of: dict[str, list[int]] = {}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)
            self._epochs_of.setdefault(name, []).append(epoch)

    def plot(self) -> Figure:
        """A figure with a panel for the loss and each metric, training against validation.

        It needs no display: save it with `savefig`, or show it with `plt.show()`.
        """
        from kerasish.plotting.curves import plot_curves  # matplotlib is slow to import.

        return plot_curves(self.history, self._epochs_of)
