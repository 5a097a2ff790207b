"""The one loop behind fit, evaluate and predict."""

import sys
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.callbacks.base import CallbackList
from kerasish.core.errors import InvalidValue
from kerasish.jit import Program
from kerasish.jit.reach import Reach
from kerasish.jit.snapshot import MOST_WATCHED
from kerasish.training.finite import Fallback, explained, failed_loss
from kerasish.training.shards import Joined, begin, sharing
from kerasish.training.sources import Arrays, Source, Stretch, locate
from kerasish.training.steps import as_logs

_STOP_FLAGS = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}


class Loop:
    """Runs a model's "train", "test" or "predict" step over a source, an epoch at a time."""

    def __init__(self, model: Any, mode: str, source: Source, callbacks: CallbackList) -> None:
        self.sharing = sharing(model)
        if self.sharing and not self.sharing.auto_shard_dataset:
            source = Joined(source)
        self.model, self.mode, self.source, self.callbacks = model, mode, source, callbacks
        if not model.built:
            model._compiled_steps.build(mode, source.example())
        begin(model, mode)
        self._step = model._compiled_steps[mode]
        # By batch size. Only users' code can outdate them: a callback, a generator or an eager
        # step. Training and validation share their callbacks, and so learn of each other's.
        self._programs: dict[int, Program | None] = {}
        # A device's copies of the data, which the same code can outdate.
        self._copies: dict[Any, Any] = {}
        self._reset: Program | None = None
        self.is_compiled = False
        self.steps_taken = 0
        self.fallback = Fallback(model)

    def check(self, values: bool) -> list[str] | None:
        """Raises for what is wrong with the data's shapes, and its `values`, but takes no step.

        Returns the names that the steps will log, if that can be known.
        """
        source = self.source
        if not isinstance(source, Arrays):
            program = self._step.program(source.example())
        elif program := self._program(source, source.batch_size):
            rows, spare = source.rows, len(source.rows) % source.batch_size
            if values:
                program.check_data(source.tables, rows[: len(rows) - spare])
            if spare:
                self._program(source, spare)
            if spare and values:  # A whole batch that ends with the data needs no more compiling.
                program.check_data(source.tables, rows[-source.batch_size :])
        elif values:
            return self.model._compiled_steps.check_eagerly(self.mode, source)
        self.is_compiled = program is not None
        self.fallback.variables = program.variables if program else None
        return list(program.pack(program.graph.outputs)) if program else None

    def measure(self, epoch: int = 0, done: int = 0, shown: int = 0) -> dict[str, Any]:
        """One epoch, or its rest after `done` steps. Returns the logs of its last step, if any.

        `epoch` counts the passes over the data, and `shown` the epochs of this `fit`.
        """
        self._shown = shown
        if not done:
            self._reset_metrics()
        last = deque(self._results(epoch, done), maxlen=1)
        self.model._compiled_objective.loss.doubts.review()
        return as_logs(last[0]) if last else {}

    def _reset_metrics(self) -> None:
        # Eager steps may change what the guard watches, which would compile the reset each time.
        if self.is_compiled and (self._reset is None or self.callbacks.runs_users_code):
            self._reset = self.model._compiled_steps["reset"].program()
        if self._reset:
            self._reset.run(())
        else:
            self.callbacks.runs_users_code = True
            self.model.reset_metrics()

    def collect(self) -> Any:
        """The outputs of every step, joined along their rows."""
        results = list(self._results(0, 0))
        if isinstance(self.source, Joined):
            own = np.concatenate(self.source.own_rows)
            return tree.map_structure(lambda *xs: np.concatenate(xs)[own], *results)
        if isinstance(results[0], np.ndarray):
            return _joined(*results)
        return tree.map_structure(_joined, *results)

    def _results(self, epoch: int, done: int) -> Iterator[Any]:
        """Takes the epoch's steps, with their callbacks, and yields results now and then."""
        source, callbacks, mode = self.source, self.callbacks, self.mode
        is_watched, progress = mode in callbacks.watched_modes, callbacks.progress
        group = self.model.steps_per_execution if is_watched else sys.maxsize
        self._forget_programs()
        result = None
        try:
            for portion in source.portions(epoch, group, done):
                if is_watched and done % group == 0:
                    callbacks.call(f"on_{mode}_batch_begin", done, {})
                    self._forget_programs()
                run = self._run_rows if type(portion) is Stretch else self._run_batch
                first = done
                try:
                    for count, latest in run(portion):
                        # A native call that fails at its first step has no result.
                        done, result = done + count, latest if count else result
                        self.steps_taken += count
                        if progress and count:
                            progress.advance(mode, done, source.steps, self._logs(result))
                        if count:
                            yield result
                except InvalidValue as error:
                    if not failed_loss(error):
                        if not isinstance(source, Arrays):
                            error.add_note(f"That is in batch {done + 1} of the data.")
                        raise
                    yield self._stop_at(error, portion, done, done - first)
                    return
                if is_watched and done % group == 0:
                    callbacks.call(f"on_{mode}_batch_end", done - 1, self._logs(result))
                    if getattr(self.model, _STOP_FLAGS[mode]):
                        return
            if is_watched and done % group and result is not None:
                callbacks.call(f"on_{mode}_batch_end", done - 1, self._logs(result))
        finally:
            if progress:
                progress.hide()

    def _stop_at(self, error: InvalidValue, portion: Any, done: int, index: int) -> dict[str, Any]:
        """Raises for a loss that is not finite, unless a callback sees it and stops training."""
        logs = self.model.get_metrics_result() | failed_loss(error)
        story = self.fallback.recover()
        if self.mode in self.callbacks.watched_modes:
            self.callbacks.call("on_train_batch_end", done, self._logs(logs))
            if self.model.stop_training:
                return logs
        when = f" in epoch {self._shown + 1}, batch {done + 1}"
        if story:
            raise ValueError(f"{error.problem}{when}. {story}") from None
        rows: Any = ()
        if type(portion) is Stretch:
            rows = portion.rows[index * portion.size :][: portion.size]
            portion = portion.batch(rows)
        raise explained(error, when, portion, rows if type(self.source) is Arrays else ()) from None

    def _forget_programs(self) -> None:
        if self.callbacks.runs_users_code:
            self._programs.clear()
            if self._copies and self._can_data_change:
                self._copies.clear()

    @cached_property
    def _can_data_change(self) -> bool:
        """Whether a callback could write to the arrays. To copy them again takes long."""
        acting: Any = [
            x for x in self.callbacks.callbacks if not getattr(x, "_only_watches", False)
        ]
        return Reach(acting, MOST_WATCHED).may_change(vars(self.source)["tables"])

    def _logs(self, result: Any) -> dict[str, Any]:
        if self.mode == "predict":
            return {"outputs": result}
        return dict(sorted(as_logs(result).items()))

    def _program(self, source: Any, size: int) -> Program | None:
        if size not in self._programs:
            self._programs[size] = self._step.program(source.batch(source.rows[:size]))
        return self._programs[size]

    def _run_batch(self, batch: Any) -> Iterator[tuple[int, Any]]:
        self.callbacks.runs_users_code = True
        yield 1, self._step(batch)

    def _run_rows(self, stretch: Stretch) -> Iterator[tuple[int, Any]]:
        """A step for each batch of a stretch. Yields how many have run since, and their result."""
        rows, size, start, stack = stretch.rows, stretch.size, 0, self.mode == "predict"
        if is_arrays := isinstance(self.source, Arrays):
            program = self._program(self.source, size)
        else:  # A Dataset's shapes may vary, and its functions may change the model.
            self.callbacks.runs_users_code = True
            program = self._step.program(stretch.batch(rows[:size]))
        try:
            if program is None:
                for start in range(0, len(rows), size):
                    yield from self._run_batch(stretch.batch(rows[start : start + size]))
                return
            copies = self._copies if is_arrays else None
            for count, outputs in program.run_batches(stretch.tables, rows, stack, copies):
                start += count * size
                yield count, program.pack([*map(_unstacked, outputs)] if stack else outputs)
        except InvalidValue as error:
            raise locate(error, rows[start : start + size] if is_arrays else range(0)) from None


def _unstacked(outputs: np.ndarray) -> np.ndarray:
    """The outputs of several steps as those of one large step."""
    runs, *shape = outputs.shape
    return outputs.reshape(runs * shape[0], *shape[1:]) if shape else outputs


def _joined(*outputs: Any) -> np.ndarray | None:
    if outputs[0] is None:
        return None
    if len(outputs) > 1 and len({np.shape(output)[1:] for output in outputs}) > 1:
        raise ValueError(
            f"The batches' predictions have the shapes {sorted({np.shape(o) for o in outputs})}, "
            "which cannot be joined. Pad the batches alike, or use `predict_on_batch`."
        )
    return np.concatenate(outputs, axis=0 if np.ndim(outputs[0]) else None)
