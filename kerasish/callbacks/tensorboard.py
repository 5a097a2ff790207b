"""The callback that logs for TensorBoard."""

import os
import time
from itertools import pairwise
from typing import Any

import numpy as np

import kerasish
from kerasish.callbacks import events
from kerasish.callbacks.base import Callback, Logs


class TensorBoard(Callback):
    """Logs each epoch's metrics into `log_dir/train` and `log_dir/validation`.

    Every `histogram_freq` epochs it adds a histogram of each weight, and with `write_images` a
    picture. `update_freq` is "epoch", "batch", or the number of batches between logs of the
    running metrics. `write_graph` adds the graph of the layers.
    """

    _only_watches = _writes_logs = True

    def __init__(
        self,
        log_dir: Any = "logs",
        histogram_freq: int = 0,
        write_graph: bool = True,
        write_images: bool = False,
        write_steps_per_second: bool = False,
        update_freq: str | int = "epoch",
        profile_batch: Any = 0,
        embeddings_freq: int = 0,
        embeddings_metadata: Any = None,
    ) -> None:
        if profile_batch not in (0, "0") or embeddings_freq or embeddings_metadata:
            raise NotImplementedError(
                "TensorBoard's profiler and embedding projector are not supported. Leave out "
                "`profile_batch` and `embeddings_freq`; `model.profile` shows where time goes."
            )
        every: Any = {"epoch": None, "batch": 1}.get(str(update_freq), update_freq)
        if every is not None and not (isinstance(every, int) and every > 0):
            raise ValueError(
                f'Received update_freq={update_freq!r}, but expected "epoch", "batch" or a count.'
            )
        events.library("summary")  # Fails now, and not after the first epoch.
        self.log_dir, self.histogram_freq = os.fspath(log_dir), histogram_freq
        self.write_graph, self.write_images = write_graph, write_images
        self.write_steps_per_second, self.update_freq = write_steps_per_second, every or "epoch"
        self._files: dict[str, events.EventFile] = {}
        self._is_fitting, self._next_batch_log = False, 0
        if every:  # A batch hook costs a return to Python at each step.
            vars(self)["on_train_batch_end"] = self._log_batch

    def _file(self, part: str) -> events.EventFile:
        if part not in self._files:
            self._files[part] = events.EventFile(os.path.join(self.log_dir, part))
        return self._files[part]

    def _log(self, part: str, pattern: str, logs: Logs, step: int) -> None:
        for name, value in logs.items():
            if np.size(value) == 1 and not isinstance(value, (str, dict)):
                self._file(part).add(step, summary=events.scalar(pattern.format(name), value))

    def _steps(self) -> int:
        return int(self.model.optimizer.iterations) if self.model.optimizer else 0

    def _log_batch(self, batch: int, logs: Any = None) -> None:
        if (step := self._steps() - 1) >= self._next_batch_log:
            self._next_batch_log = step + int(self.update_freq)
            self._log("train", "batch_{}", logs or {}, step)

    def on_train_begin(self, logs: Any = None) -> None:
        self._is_fitting, self._next_batch_log = True, 0
        if self.write_graph:
            self._file("train").add_graph(_boxes(self.model))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._start = time.perf_counter(), self._steps()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs = logs or {}
        trained = {name: value for name, value in logs.items() if not name.startswith("val_")}
        tested = {name[4:]: value for name, value in logs.items() if name not in trained}
        if hasattr(self.model.optimizer, "learning_rate"):
            trained.setdefault("learning_rate", float(self.model.optimizer.learning_rate))
        if self.write_steps_per_second:
            seconds = time.perf_counter() - self._start[0]
            trained["steps_per_second"] = (self._steps() - self._start[1]) / seconds
        self._log("train", "epoch_{}", trained, epoch)
        self._log("validation", "epoch_{}", tested, epoch)
        if self.histogram_freq and epoch % self.histogram_freq == 0:
            self._log_weights(epoch)
        for file in self._files.values():
            file.flush()

    def _log_weights(self, epoch: int) -> None:
        for weight in self.model.weights:
            values, add = np.array(weight), self._file("train").add
            add(epoch, summary=events.histogram(f"{weight.path}/histogram", values))
            if self.write_images and values.size:
                rows = values.reshape(1, -1, values.shape[-1] if values.ndim else 1, 1)
                add(epoch, summary=events.images(f"{weight.path}/image", events.stretched(rows)))

    def on_test_end(self, logs: Any = None) -> None:
        self._log("validation", "evaluation_{}_vs_iterations", logs or {}, self._steps())
        if not self._is_fitting:
            self.on_train_end()

    def on_train_end(self, logs: Any = None) -> None:
        self._is_fitting = False
        while self._files:
            self._files.popitem()[1].close()


def _boxes(model: Any) -> list[events.Box]:
    """The layers, joined as they are called. A subclassed model does not say how that is."""
    graph = model._layer_graph
    sources = graph.sources() if graph else {}
    if isinstance(model, kerasish.Sequential):
        sources = {layer: [before.name] for before, layer in pairwise(model.layers)}
    return [
        events.Box(layer.name, type(layer).__name__, sources.get(layer, ()))
        for layer in dict.fromkeys([*(graph.input_layers if graph else ()), *model.layers])
    ]
