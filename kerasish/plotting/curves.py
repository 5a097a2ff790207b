"""Learning curves, and the curve of a search for the learning rate."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from kerasish.plotting.figures import COLOURS, INK, new_figure, save, tidy

_COLUMNS = 3
_MOST_MARKERS = 30
_RATE = "learning_rate"
_DASHES = (0, (3, 1.5))
_SHAPES = "osD^vP"


class Run(NamedTuple):
    """One history: for each name, its epochs and a row of values for each of them."""

    label: str
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]]
    best: int | None


def plot_curves(
    runs: Sequence[Run],
    panels: Sequence[str],
    logarithmic: Sequence[str],
    smoothing: float,
    ax: Any,
    path: Any,
    is_shown: bool,
) -> Any:
    """Draws each of `panels`, in `ax` or in a new figure, and returns that."""
    if ax is None:
        columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
        rows = -(-len(panels) // columns)
        height = 3.2 + 0.18 * (len(runs) + 2) * (len(runs) > 1)
        figure = new_figure(4.2 * columns, height * rows, is_shown)
        places = [figure.add_subplot(rows, columns, 1 + n) for n in range(len(panels))]
    else:
        places = list(np.ravel(ax))
    for axes, panel in zip(places, panels, strict=False):
        is_rate = panel == _RATE
        entries = _draw(axes, runs, panel, 0 if is_rate else smoothing, axes is places[0])
        tidy(axes, "learning rate" if is_rate else panel, "epoch", entries)
        if ax is None and len(runs) > 1 and (legend := axes.get_legend()):
            legend.set(loc="upper center", bbox_to_anchor=(0.5, -0.17))  # It would hide curves.
        axes.xaxis.set_major_locator(
            MaxNLocator(7, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
        )
        if panel in logarithmic:
            _make_logarithmic(axes)
        elif is_rate:
            _scale_rates(axes)
    if path is not None:
        save(places[0].figure.figure, path)
    return figure if ax is None else ax


def _draw(
    axes: Axes, runs: Sequence[Run], panel: str, smoothing: float, has_key: bool
) -> list[Any]:
    """One panel's lines. Returns the entries of its legend."""
    entries: list[Any] = []
    splits = {"training": panel, "validation": f"val_{panel}"}
    needs_key = False
    for number, run in enumerate(runs):
        curves = {split: run.curves[name] for split, name in splits.items() if name in run.curves}
        if not curves:
            continue
        count = max(values.shape[1] for _, values in curves.values())
        # Colours tell runs apart, or else classes, or else training from validation.
        by_class = len(runs) == 1 and 1 < count <= len(COLOURS)
        by_split = len(runs) == 1 and not by_class
        laps, own = divmod(number, len(COLOURS))
        for split, (epochs, values) in curves.items():
            is_main = split == list(curves)[-1]
            colours = [COLOURS[split == "validation" if by_split else own]] * count
            style = {
                "linestyle": "-" if is_main else _DASHES,
                "linewidth": 0.7 if count > len(COLOURS) else 1.7 if is_main else 1.3,
                "marker": _SHAPES[laps % len(_SHAPES)],
                "markersize": 3
                * bool(len(epochs) == 1 or laps or (is_main and len(epochs) <= _MOST_MARKERS)),
                "markevery": -(-len(epochs) // _MOST_MARKERS),
                "drawstyle": "steps-mid" if panel == _RATE and _has_steps(values) else "default",
            }
            lines = [
                _line(axes, epochs, column, smoothing, color=colour, label=split, **style)
                for column, colour in zip(values.T, COLOURS if by_class else colours, strict=False)
            ]
            if by_split and panel != _RATE:
                entries.append((lines[0], split))
        needs_key |= len(curves) == 2 and (by_class or (has_key and not by_split))
        if by_class:
            entries += [(line, f"class {column}") for column, line in enumerate(lines)]
        mark, note = _mark_best(axes, run, epochs, values, lines[0].get_color(), len(runs) == 1)
        if len(runs) > 1:
            entries.append((lines[0], run.label + (f", {note}" if note and panel != _RATE else "")))
        elif note and panel != _RATE:
            entries.append((mark, f"best {note}"))
    if needs_key:
        entries.append((Line2D([], [], color=INK, linestyle=_DASHES, linewidth=1.3), "training"))
        entries.append((Line2D([], [], color=INK, linewidth=1.7), "validation"))
    return entries


def _has_steps(rates: np.ndarray) -> bool:
    return bool((rates[1:] == rates[:-1]).any())


def _line(
    axes: Axes, epochs: np.ndarray, values: np.ndarray, smoothing: float, **style: Any
) -> Any:
    if smoothing:
        axes.plot(epochs, values, color=style["color"], alpha=0.25, linewidth=0.9)
        values = _smoothed(epochs, values, smoothing)
    return axes.plot(epochs, values, **style)[0]


def _smoothed(epochs: np.ndarray, values: np.ndarray, smoothing: float) -> np.ndarray:
    """Means in which a value counts `smoothing ** distance`. Gaps stay gaps.

    They look both ways: a lag would pass for a gap between training and a rarer validation.
    """
    known = np.flatnonzero(np.isfinite(values))
    own = np.column_stack([values, np.ones(len(values))])
    sums = -own
    for order in known, known[::-1]:
        carried, previous = np.zeros(2), 0
        for index in order:
            carried = carried * smoothing ** abs(epochs[index] - epochs[previous]) + own[index]
            sums[index], previous = sums[index] + carried, index
    return sums[:, 0] / sums[:, 1]


def _mark_best(
    axes: Axes, run: Run, epochs: np.ndarray, values: np.ndarray, colour: Any, is_alone: bool
) -> tuple[Any, str]:
    """Rings the curve at the run's best epoch. Returns the mark, and words for it."""
    if run.best is None:
        return None, ""
    mark: Any = None
    if is_alone:
        across = axes.get_xaxis_transform()
        mark = axes.vlines(run.best, 0, 1, INK, ":", linewidth=0.9, transform=across)
    if (there := values[epochs == run.best]).size != 1:
        return mark, f"epoch {run.best}"
    value = there.item()
    mark = axes.scatter(run.best, value, 45, "white", edgecolors=colour, linewidths=1.5, zorder=3)
    digits = ",.0f" if 1e3 <= abs(value) < 1e7 else ".4g"
    return mark, f"epoch {run.best}: {value:{digits}}"


def _scale_rates(axes: Axes) -> None:
    """From 0 up, unless the rate falls by decades, and so would lie flat on the axis."""
    rates = np.concatenate([np.ravel(line.get_ydata()) for line in axes.lines])
    if rates.min() > 0 and 30 * np.quantile(rates, 0.25) < rates.max():
        _make_logarithmic(axes)
    else:
        axes.set_ylim(0, 1.05 * rates.max(initial=0, where=np.isfinite(rates)) or 1)


def _make_logarithmic(axes: Axes) -> None:
    axes.set_yscale("log", nonpositive="mask")
    low, high = axes.get_ylim()
    if high < 1000 * low:  # The usual ticks would be too few, and "6 x 10^-1" is hard to read.
        evenly = MaxNLocator(7, steps=[1, 2, 5, 10])
        axes.yaxis.set_major_locator(evenly if high < 12 * low else LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_locator(NullLocator())


def plot_search(search: Any, ax: Any, path: Any) -> Any:
    """The loss against the learning rate, in `ax` or in a new figure, which it returns."""
    axes = new_figure(5.2, 3.6, path is None).add_subplot() if ax is None else ax
    rates, smoothed = search.learning_rates, search.smoothed_losses
    (raw,) = axes.plot(rates, search.losses, color=COLOURS[0], alpha=0.3, linewidth=0.9)
    (line,) = axes.plot(rates, smoothed, color=COLOURS[0], linewidth=1.7)
    entries = [(raw, "each batch"), (line, "smoothed")]
    if rate := search.suggestion:
        value = np.interp(np.log(rate), np.log(rates), smoothed)
        mark = axes.scatter(
            rate, value, 45, "white", edgecolors=COLOURS[1], linewidths=1.5, zorder=3
        )
        entries.append((mark, f"suggestion: {rate:.2g}"))
    axes.set_xscale("log")
    # The losses of a diverging run would flatten all the rest.
    early = search.losses[: max(smoothed.argmin() + 1, len(rates) // 4)]
    low, high = search.losses.min(), early.max()
    if high > low:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.4 * (high - low))
    tidy(axes, "loss", "learning rate", entries)
    if path is not None:
        save(axes.figure.figure, path)
    return axes.figure if ax is None else ax
