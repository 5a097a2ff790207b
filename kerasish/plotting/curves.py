"""Learning curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_COLUMNS = 3
_MOST_MARKERS = 30


def plot_curves(history: Mapping[str, Sequence[Any]], epochs: Mapping[str, list[int]]) -> Figure:
    """A panel for each name in `history`, the loss first, shared with its `val_` twin.

    `epochs` says in which epochs each name was logged. The axis counts from 1, as the log does.
    """
    numeric = [name for name, values in history.items() if np.asarray(values).dtype.kind in "biuf"]
    panels = [*dict.fromkeys(name.removeprefix("val_") for name in numeric)]
    if not panels:
        raise ValueError("This History has nothing to plot. Train for at least one epoch first.")
    panels.sort(key=lambda name: name != "loss")
    columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    rows = -(-len(panels) // columns)
    figure = pyplot.figure(figsize=(4.8 * columns, 3.6 * rows), layout="constrained")
    for position, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, position)
        for name, label, color in (panel, "training", "C0"), (f"val_{panel}", "validation", "C1"):
            if name not in numeric:
                continue
            values = np.reshape(history[name], (len(history[name]), -1))
            logged = epochs.get(name, [])
            # Users extend and trim `history` by hand, which leaves only the count to go by.
            x = np.array(logged if len(logged) == len(values) else range(len(values))) + 1
            marker = "o" if len(values) <= _MOST_MARKERS else None
            axes.plot(x, values, color=color, marker=marker, markersize=3)[0].set_label(label)
        axes.set_title(panel, parse_math=False)
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        axes.legend()
    return figure
