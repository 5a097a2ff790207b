"""Learning curves that are redrawn while `fit` runs."""

import os
from importlib import import_module
from time import perf_counter
from typing import Any

from kerasish.callbacks.base import Callback
from kerasish.callbacks.history import Names, draw, panels_for
from kerasish.callbacks.monitor import Monitor
from kerasish.callbacks.progress import in_notebook
from kerasish.core.arguments import below_one
from kerasish.core.errors import notify

_FORMATS = ".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp"
# Training runs at least this many times as long as the drawing before it took.
_TRAINING_PER_DRAWING = 19


class LivePlot(Callback):
    """Keeps `History.plot` up to date in the file `path`, or else in the notebook's cell.

    It redraws between epochs, at most every `interval` seconds and for at most a twentieth of the
    time, and once more at the end. The file is replaced whole. The rest is as in `History.plot`.
    """

    _only_watches = _writes_logs = True

    def __init__(
        self,
        path: Any = None,
        metrics: Names | None = None,
        *,
        interval: float = 1.0,
        log_scale: bool | Names = False,
        smoothing: float = 0.0,
        monitor: str | None = "auto",
        mode: str = "auto",
    ) -> None:
        if path is None and not in_notebook():
            raise ValueError('Outside a notebook, LivePlot needs a file: LivePlot("curves.png").')
        if path is not None and not os.fspath(path).lower().endswith(_FORMATS):
            raise ValueError(
                f"Received {path=}, but expected a name that ends in one of {_FORMATS}."
            )
        if not interval >= 0:
            raise ValueError(f"Received {interval=}, but expected a number of seconds.")
        self.path, self.metrics, self.interval = path, metrics, interval
        self.log_scale, self.smoothing = log_scale, below_one("smoothing", smoothing)
        self.monitor, self.mode = monitor, mode

    def _expect(self, names: list[str] | None, validates: bool) -> None:
        if names is None:
            return
        panels_for("metrics", self.metrics or (), [*names, "learning_rate"])
        if not isinstance(self.log_scale, bool):
            panels_for("log_scale", self.log_scale, [*names, "learning_rate"])
        if self.monitor is not None:
            monitor = Monitor("loss" if self.monitor == "auto" else self.monitor, self.mode, 0)
            monitor.set_model(self.model)
            monitor._expect(None if self.monitor == "auto" else names, validates)

    def on_train_begin(self, logs: Any = None) -> None:
        # The fit's own History also has what later callbacks add to the logs.
        self._history: Any = getattr(self.model, "history", None)
        if self._history is None or self._history.params is not self.params:
            raise ValueError("LivePlot works only in `fit`. In your own loop, use `History.plot`.")
        if self.path is not None:
            os.makedirs(os.path.dirname(os.path.abspath(self.path)), exist_ok=True)
        self._due = perf_counter() + self.interval
        self._output: Any = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if perf_counter() >= self._due:
            self._redraw(is_last=False)

    def on_train_end(self, logs: Any = None) -> None:
        self._redraw(is_last=True)

    def _redraw(self, is_last: bool) -> None:
        if not self._history.epoch:
            return
        import_module("kerasish.plotting.curves")  # Once, so it must not count as drawing.
        started = perf_counter()
        options = self.metrics, self.log_scale, self.smoothing, self.monitor, self.mode
        try:
            figure = draw({"": self._history}, *options, path=self.path)
        except (OSError, ValueError) as error:
            # A picture is never worth the run. `validation_freq` may yet bring a missing name.
            if is_last or isinstance(error, OSError):
                notify(f"LivePlot could not draw: {getattr(error, 'strerror', None) or error}")
        else:
            if self._output is not None:
                self._output.update(figure)
            elif self.path is None:
                self._output = import_module("IPython.display").display(figure, display_id=True)
        now = perf_counter()
        self._due = now + max(self.interval, _TRAINING_PER_DRAWING * (now - started))
