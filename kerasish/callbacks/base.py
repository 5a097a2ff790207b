"""The base class of callbacks, and the list that calls their hooks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from kerasish import callbacks as public
from kerasish import tree
from kerasish.core.errors import suggest
from kerasish.core.settings import settings
from kerasish.serialization import is_ours

if TYPE_CHECKING:
    from kerasish.callbacks.progress import ProgbarLogger

Logs = dict[str, Any]


class Callback:
    """Subclass it, and override the hooks that you need. `self.model` is the model.

    `logs` holds the metrics' values so far in the epoch; `on_epoch_end` gets the validation's too,
    named `val_...`, and what it adds reaches later callbacks and the History. To stop, set
    `self.model.stop_training = True`. Overriding a batch hook costs a return to Python at each
    step, or at every `steps_per_execution` steps. BackupAndRestore keeps the attributes that
    `resumed_attributes` names: numbers, text and arrays, or lists and dicts of them.
    """

    model: Any = None
    params: Any = None
    resumed_attributes: tuple[str, ...] = ()
    # Whether the hooks never change anything that a step reads, and add nothing to the logs.
    _only_watches = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._only_watches = vars(cls).get("_only_watches", False)

    def set_model(self, model: Any) -> None:
        """Called with the model before it runs."""
        self.model = model

    def set_params(self, params: Logs) -> None:
        """Called with the settings of the run, such as "epochs" and "steps"."""
        self.params = params

    def on_train_begin(self, logs: Any = None) -> None:
        """Called at the start of `fit`."""

    def on_train_end(self, logs: Any = None) -> None:
        """Called at the end of `fit`, with the last epoch's logs."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """Called at the start of each epoch. Epochs count from 0."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Called after each epoch and its validation."""

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Called before each training step."""
        self.on_batch_begin(batch, logs=logs)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Called after each training step."""
        self.on_batch_end(batch, logs=logs)

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Another name for `on_train_batch_begin`."""

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        """Another name for `on_train_batch_end`."""

    def on_test_begin(self, logs: Any = None) -> None:
        """Called at the start of `evaluate` and of each validation."""

    def on_test_end(self, logs: Any = None) -> None:
        """Called at the end of `evaluate` and of each validation."""

    def on_test_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Called before each step of evaluation."""

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        """Called after each step of evaluation."""

    def on_predict_begin(self, logs: Any = None) -> None:
        """Called at the start of `predict`."""

    def on_predict_end(self, logs: Any = None) -> None:
        """Called at the end of `predict`."""

    def on_predict_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Called before each step of prediction."""

    def on_predict_batch_end(self, batch: int, logs: Any = None) -> None:
        """Called after each step of prediction, with its result in `logs["outputs"]`."""

    def _expect(self, names: list[str] | None, validates: bool) -> None:
        """Told before training which names will be logged, if that is known."""


_HOOKS = {name: hook for name, hook in vars(Callback).items() if name.startswith("on_")}
_ALIASES = {"on_train_batch_begin": "on_batch_begin", "on_train_batch_end": "on_batch_end"}


def _overrides(callback: Any, name: str) -> bool:
    hook = getattr(callback, name, None)
    idle = getattr(callback, "_idle_hooks", _HOOKS).get(name, _HOOKS[name])
    if hook is not None and getattr(hook, "__func__", None) is not idle:
        return True
    return hook is not None and name in _ALIASES and _overrides(callback, _ALIASES[name])


class LambdaCallback(Callback):
    """A callback from functions, each of which takes the arguments of the hook that it names."""

    def __init__(
        self,
        on_epoch_begin: Callable[..., Any] | None = None,
        on_epoch_end: Callable[..., Any] | None = None,
        on_train_begin: Callable[..., Any] | None = None,
        on_train_end: Callable[..., Any] | None = None,
        on_train_batch_begin: Callable[..., Any] | None = None,
        on_train_batch_end: Callable[..., Any] | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs |= {name: hook for name, hook in locals().items() if name in _HOOKS}
        for name, value in kwargs.items():
            if name.startswith("on_") and name not in _HOOKS:
                raise TypeError(f"LambdaCallback has no hook {name!r}. {suggest(name, _HOOKS)}")
            if value is not None:
                setattr(self, name, value)
        for name, alias in _ALIASES.items():
            if kwargs.get(alias) and not kwargs[name]:  # So that its arguments go by position.
                setattr(self, name, kwargs[alias])


class CallbackList:
    """Several callbacks as one: it has every `on_...` hook, and calls theirs in order.

    `params` become each callback's. `add_progbar` and `add_history` append those two, unless the
    list has them already.
    """

    model: Any = None
    params: Any = None
    progress: ProgbarLogger | None = None
    history: Any = None
    backup: Any = None
    # Which of "train", "test" and "predict" have a batch hook.
    watched_modes: frozenset[str] = frozenset()
    runs_users_code = False

    def __init__(
        self,
        callbacks: Any = None,
        add_history: bool = False,
        add_progbar: bool = False,
        model: Any = None,
        **params: Any,
    ) -> None:
        self.callbacks: list[Any] = []
        self._hooks: dict[str, list[Callable[..., Any]]] = {}
        self.model, self.params = model, params
        if callbacks is not None:
            for callback in tree.flatten(callbacks):
                is_list = isinstance(callback, CallbackList)
                for member in callback.callbacks if is_list else [callback]:
                    self.append(member)
        if add_progbar and self.progress is None:
            self.append(public.ProgbarLogger())
        if add_history and self.history is None:
            self.append(public.History())

    def append(self, callback: Any) -> None:
        """Adds a callback at the end."""
        if isinstance(callback, type) or not hasattr(callback, "set_model"):
            raise TypeError(
                f"Received {callback!r:.100} as a callback, but expected an instance of Callback. "
                "Call a class to make one, or wrap a function in LambdaCallback."
            )
        self.callbacks.append(callback)
        if self.model is not None:
            callback.set_model(self.model)
        if self.params:
            callback.set_params(self.params)
        if hasattr(callback, "_is_backup"):
            if self.backup:
                raise ValueError("Received two BackupAndRestore callbacks. Keep one of them.")
            self.backup = callback
        # Of several processes only the first writes, but all pause at the same steps.
        is_muted = settings.process and getattr(callback, "_writes_logs", False)
        for name in _HOOKS:
            if name not in _ALIASES.values() and _overrides(callback, name):
                hooks = self._hooks.setdefault(name, [])
                hooks += [] if is_muted else [getattr(callback, name)]
                if self.backup:  # It saves and restores what the others have made of each moment.
                    hooks.sort(key=lambda hook: getattr(hook, "__self__", None) is self.backup)
                if "_batch_" in name:
                    self.watched_modes |= {name.split("_")[1]}
        self.runs_users_code |= not getattr(callback, "_only_watches", False)
        if isinstance(callback, public.History):
            self.history = callback
        elif isinstance(callback, public.ProgbarLogger) and not is_muted:
            self.progress = callback

    def set_model(self, model: Any) -> None:
        """Called with the model before it runs."""
        self.model = model
        for callback in self.callbacks:
            callback.set_model(model)

    def set_params(self, params: Logs) -> None:
        """Called with the settings of the run, such as "epochs" and "steps"."""
        self.params = params
        for callback in self.callbacks:
            callback.set_params(params)

    def expect(self, names: Iterable[str] | None, validates: bool) -> None:
        """Lets each callback check, before training, that what it monitors will be logged."""
        known = None if names is None else list(names)
        for callback in self.callbacks:
            if isinstance(callback, Callback):
                callback._expect(known, validates)
            if isinstance(callback, LambdaCallback) or not is_ours(type(callback)):
                known = None if _overrides(callback, "on_epoch_end") else known  # It may add some.
            elif known is not None:
                known += getattr(callback, "_adds_to_logs", ())

    def call(self, name: str, *args: Any) -> None:
        """Calls the hook `name` of each callback that has one."""
        for hook in self._hooks.get(name, ()):
            hook(*args)

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name not in _HOOKS:
            raise AttributeError(f"CallbackList has no attribute {name!r}.")
        return partial(self._call_as_written, name.replace("on_batch", "on_train_batch"))

    def _call_as_written(self, name: str, *args: Any, logs: Any = None, **number: int) -> None:
        """For users' own loops, which may leave out the logs, name the arguments or log tensors."""
        count = int("batch" in name or "epoch" in name)
        args = (*number.values(), *args)
        logs = (args[count] if len(args) > count else logs) or {}
        for key, value in logs.items():
            logs[key] = float(value) if getattr(value, "ndim", None) == 0 else value
        self.call(name, *args[:count], logs)
