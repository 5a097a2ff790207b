"""What `fit` returns, as lists, a figure, a data frame or a table in a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from kerasish import keras2
from kerasish.callbacks.base import Callback
from kerasish.core import Variable, convert
from kerasish.core.arguments import below_one
from kerasish.core.context import recording_into
from kerasish.core.errors import suggest
from kerasish.core.stateless import StatelessScope
from kerasish.serialization import is_ours

Names = str | Sequence[str]
# For each name, its epochs counted from 1, and a row of values for each of them.
Curves = dict[str, tuple[np.ndarray, np.ndarray]]
_RATE = "learning_rate"
_ROWS_AT_EACH_END = 4


def _rate_now(optimizer: Any) -> Any:
    """The learning rate. For our schedules, which are slow to call, what `_rate_of` needs."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    rate = getattr(optimizer, "_learning_rate", None)
    if rate is None or hasattr(optimizer, "optimizers"):
        return None
    if not optimizer.decay:
        if type(rate) is Variable:
            return rate.peek()
        if is_ours(type(rate)) and Variable not in map(type, vars(rate).values()):
            return type(rate), vars(rate).copy(), optimizer._calls.peek()
    with StatelessScope():  # A user's schedule may draw random numbers, or count in a variable.
        return float(optimizer._decayed_lr())


def _rate_of(noted: Any) -> float:
    if not isinstance(noted, tuple):
        return float(noted)
    kind, attributes, step = noted
    vars(schedule := object.__new__(kind)).update(attributes)
    with recording_into(None):
        return float(schedule(convert(step)))


class History(Callback):
    """The logs of each epoch: `history` maps a name to its values, and `epoch` lists the epochs."""

    _only_watches = True
    # The latest epoch, counted on through further fits, and the rate with which it began.
    _latest, _rate = -1, None

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = keras2.Logs()
        self.epoch: list[int] = []
        # With `validation_freq`, not every name has a value in every epoch.
        self._epochs_of: dict[str, list[int]] = {}
        # The learning rate of each epoch in which it may have changed.
        self._rates: dict[int, Any] = {}

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        optimizer = getattr(self.model, "optimizer", None)
        # An assignment replaces the array, so this spares most epochs all further work.
        rate = getattr(optimizer, "_learning_rate", None)
        if type(rate) is not Variable or rate.peek() is not self._rate:
            self._rate = self._rates[max(epoch, self._latest + 1)] = _rate_now(optimizer)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.epoch.append(epoch)
        self._latest = epoch = epoch if epoch > self._latest else self._latest + 1
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)
            self._epochs_of.setdefault(name, []).append(epoch)

    def plot(
        self,
        metrics: Names | None = None,
        *,
        log_scale: bool | Names = False,
        smoothing: float = 0.0,
        monitor: str | None = "auto",
        mode: str = "auto",
        ax: Any = None,
        path: Any = None,
    ) -> Any:
        """A figure with a panel for each of `metrics`, training against validation.

        They default to the loss, each metric, and "learning_rate" if that changed. The epoch with
        the best `monitor` is marked: by default "val_loss" or else "loss", with `mode` as in
        EarlyStopping. `log_scale` names panels, or is True for all but the rate and rising scores
        such as accuracy. `smoothing`, from 0 to below 1, is the weight of a neighbouring epoch.

        It needs no display. Show the figure with `plt.show()`, or write it to `path`. With `ax`,
        which is one Axes or several, it draws there, and returns `ax`.
        """
        return draw(
            {"": self}, metrics, log_scale, smoothing, monitor, mode, ax, path, path is None
        )

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each epoch, counted from 1 as the log does.

        An epoch without validation has NaN there. A metric with a value for each class has the
        columns `name[0]`, `name[1]` and so on, and a learning rate that changed has one too.
        """
        import pandas

        columns = self._columns()
        epochs = pandas.Index(sorted(set[int]().union(*columns.values())), name="epoch")
        return pandas.DataFrame(columns, epochs)

    def _repr_html_(self) -> str | None:
        from kerasish.callbacks.progress import format_value
        from kerasish.plotting.tables import html_table

        columns = self._columns()
        if not (epochs := sorted(set[int]().union(*columns.values()))):
            return None
        monitor, best = self._best(self._curves(), "auto", "auto")
        shown = {*epochs[:_ROWS_AT_EACH_END], *epochs[-_ROWS_AT_EACH_END:], best}
        rows, bold = [["epoch", *columns]], []
        for epoch in epochs:
            if epoch in shown or len(epochs) <= 3 * _ROWS_AT_EACH_END:
                bold += [len(rows)] * (epoch == best)
                values = [column.get(epoch, "") for column in columns.values()]
                rows.append([str(epoch), *map(format_value, values)])
            elif rows[-1][0] != "⋮":
                rows.append(["⋮"] + [""] * len(columns))
        caption = f"{len(epochs)} epoch{'s' * (len(epochs) > 1)}"
        caption += f", with the best {monitor} in epoch {best}" if best else ""
        return html_table(caption, rows, bold=bold)

    def _logged(self) -> dict[str, tuple[np.ndarray, Sequence[Any]]]:
        """For each name, its epochs counted from 1, and its values."""
        found: dict[str, tuple[Any, Sequence[Any]]] = {}
        for name, values in self.history.items():
            # Users extend and trim `history` by hand, which leaves only the count to go by.
            choices = self._epochs_of.get(name, ()), sorted(set(self.epoch)), range(len(values))
            found[str(name)] = next(x for x in choices if len(x) == len(values)), values
        if self._rate is not None and _RATE not in found and "lr" not in found:
            epochs = sorted(set[int]().union(*self._epochs_of.values()))
            rates = {n: _rate_of(rate) for n, rate in self._rates.items() if rate is not None}
            # Each holds until the next.
            since = np.searchsorted([*rates], epochs, "right")
            found[_RATE] = epochs, np.array([np.nan, *rates.values()])[since].tolist()
        return {name: (np.array(x, int) + 1, values) for name, (x, values) in found.items()}

    def _curves(self) -> Curves:
        """Those logs that are numbers, or arrays of one size."""
        curves = {}
        for name, (epochs, values) in self._logged().items():
            with suppress(ValueError):
                if (array := np.asarray(values)).size and array.dtype.kind in "biuf":
                    curves[name] = epochs, array.reshape(len(epochs), -1).astype(float)
        if "lr" in curves and _RATE not in curves:
            curves[_RATE] = curves.pop("lr")
        return curves

    def _columns(self) -> dict[str, dict[int, Any]]:
        columns, curves = dict[str, Any](), self._curves()
        for name, (epochs, values) in self._logged().items():
            parts: dict[str, Any] = {name: values}
            if name in curves:
                table = curves[name][1].T.tolist()
                parts = {f"{name}[{n}]" if table[1:] else name: x for n, x in enumerate(table)}
            if name != _RATE or name in self.history or len(set(values)) > 1:
                columns |= {
                    key: dict(zip(epochs.tolist(), x, strict=True)) for key, x in parts.items()
                }
        return columns

    def _rises(self, name: str, mode: str) -> bool:
        from kerasish.callbacks.monitor import Monitor

        monitor = Monitor(name, mode, 0)
        monitor.set_model(self.model)
        try:
            return monitor._rises()
        except ValueError as error:
            raise ValueError(str(error).replace("Monitor", "History.plot", 1)) from None

    def _best(self, curves: Curves, monitor: str | None, mode: str) -> tuple[Any, int | None]:
        """The name that is monitored, and the first epoch with its best value, if there is one."""
        if monitor == "auto":
            monitor = next((name for name in ("val_loss", "loss") if name in curves), None)
        if monitor is None:
            return None, None
        (monitor,) = _known("monitor", monitor, curves)
        epochs, values = curves[monitor]
        scores = values.mean(1) * (-1 if self._rises(monitor, mode) else 1)
        return monitor, None if np.isnan(scores).all() else int(epochs[np.nanargmin(scores)])


def _known(argument: str, names: Names, logged: Iterable[str]) -> list[str]:
    logged = list(logged)
    found = [keras2.logged_name(x, logged) for x in ([names] if isinstance(names, str) else names)]
    for name in found:
        if name not in logged:
            raise ValueError(
                f"Received {name!r} in `{argument}`, which has no curve. {suggest(name, logged)}"
            )
    return found


def panels_for(argument: str, names: Names, logged: Iterable[str]) -> list[str]:
    """The panels that show these names. Raises for one that is not `logged`."""
    spellings = [x for name in logged for x in (name, name.removeprefix("val_"))]
    found = _known(argument, names, dict.fromkeys(spellings))
    return [*dict.fromkeys(name.removeprefix("val_") for name in found)]


def draw(
    histories: Mapping[str, History],
    metrics: Names | None = None,
    log_scale: bool | Names = False,
    smoothing: float = 0.0,
    monitor: str | None = "auto",
    mode: str = "auto",
    ax: Any = None,
    path: Any = None,
    is_shown: bool = False,
) -> Any:
    """`History.plot` for runs by their labels. Only a figure that `is_shown` goes to pyplot."""
    from kerasish.plotting.curves import Run, plot_curves  # matplotlib is slow to import.

    below_one("smoothing", smoothing)
    runs = []
    for label, history in histories.items():
        if not (curves := history._curves()):
            raise ValueError(
                "This History has nothing to plot. Train for at least one epoch first."
            )
        runs.append(Run(label, curves, history._best(curves, monitor, mode)[1]))
    logged = [name for run in runs for name in run.curves]
    if metrics is None:
        changes = any(np.ptp(run.curves[_RATE][1]) for run in runs if _RATE in run.curves)
        panels = panels_for("metrics", [x for x in logged if x != _RATE or changes], logged)
        panels.sort(key=lambda name: (name == _RATE, name != "loss", not name.endswith("loss")))
    else:
        panels = panels_for("metrics", metrics, logged)
    if ax is not None and not all(hasattr(axes, "plot") for axes in np.ravel(ax)):
        raise TypeError(f"Received {ax=}, but expected a matplotlib Axes, or a list of them.")
    if not panels or (ax is not None and np.size(ax) < (1 if metrics is None else len(panels))):
        raise ValueError(
            f"Cannot draw the panels {panels} with {ax=}. Name at least one of {logged} in "
            "`metrics`, and give an Axes for each, or none."
        )
    if log_scale is True:
        log_scale = [
            name for name in panels if name != _RATE and _suits_a_log_scale(name, histories, runs)
        ]
    logarithmic = panels_for("log_scale", log_scale or (), logged)
    return plot_curves(runs, panels, logarithmic, smoothing, ax, path, is_shown)


def _suits_a_log_scale(name: str, histories: Mapping[str, History], runs: list[Any]) -> bool:
    with suppress(ValueError):  # Its direction is unknown.
        if any(history._rises(name, "auto") for history in histories.values()):
            return False
    tables = [run.curves[x][1] for run in runs for x in (name, f"val_{name}") if x in run.curves]
    return all((table > 0).any() and not (table < 0).any() for table in tables)


def plot_histories(
    histories: Mapping[Any, Any] | Iterable[Any],
    metrics: Names | None = None,
    *,
    log_scale: bool | Names = False,
    smoothing: float = 0.0,
    monitor: str | None = "auto",
    mode: str = "auto",
    ax: Any = None,
    path: Any = None,
) -> Any:
    """Compares runs in one figure, with a colour for each. The rest is as in `History.plot`.

    `histories` is a list, or a dict by label, of Histories or of dicts like `History.history`.
    """
    if not isinstance(histories, Mapping):
        listed = [histories] if isinstance(histories, History) else histories
        histories = {f"run {number}": run for number, run in enumerate(listed, 1)}
    runs = {}
    for label, run in histories.items():
        if isinstance(run, Mapping):
            logs, run = run, History()
            run.history.update(logs)
        if not isinstance(run, History):
            raise TypeError(
                f"Received {run!r:.60} as the run {label!r}, but expected what `fit` returns, or "
                "a dict from names to lists. Put a single such dict in a list."
            )
        runs[str(label)] = run
    return draw(runs, metrics, log_scale, smoothing, monitor, mode, ax, path, path is None)
