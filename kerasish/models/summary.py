"""The table that `Model.summary` prints."""

import re
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from itertools import pairwise, zip_longest
from textwrap import wrap
from typing import Any

from kerasish import tree
from kerasish.callbacks.progress import in_notebook
from kerasish.core import Variable
from kerasish.core.settings import settings
from kerasish.layers.signatures import map_shapes
from kerasish.plotting.tables import html_table


def summarize(
    model: Any,
    line_length: int | None,
    positions: Sequence[float] | None,
    print_fn: Callable[[str], Any] | None,
    expand_nested: bool,
    show_trainable: bool,
    layer_range: Sequence[str] | None,
) -> None:
    """`Model.summary`, which describes the arguments."""
    sources = model._layer_graph.sources() if model._layer_graph else {}
    is_chain = all(len(names) == 1 for names in sources.values()) and (
        len({names[0] for names in sources.values()}) == len(sources)
    )
    header = ["Layer (type)", "Output Shape", "Param #", "Connected to", "Trainable"]
    shown = [0, 1, 2] + [3] * (not is_chain) + [4] * show_trainable
    rows = [header, *_rows(_in_range(model.layers, layer_range), sources, expand_nested, "")]
    rows = [[row[column] for column in shown] for row in rows]

    trained, others = model.trainable_weights, model.non_trainable_weights
    slots = model.optimizer.variables if getattr(model.optimizer, "built", False) else []
    totals = {"Total": trained + others + slots, "Trainable": trained, "Non-trainable": others}
    totals |= {"Optimizer": slots} if slots else {}
    lines = [f" {kind} params: {_size(variables)}" for kind, variables in totals.items()]
    title = f'Model: "{model.name}"'
    text = "\n".join([title, *_table(rows, line_length, positions), *lines])
    if print_fn or line_length or positions or not (in_notebook() and settings.shows_bars):
        (print_fn or print)(text)
    else:
        html = html_table(title, rows, left={0, 1, 3, 4}, notes=lines)
        import_module("IPython.display").display({"text/html": html, "text/plain": text}, raw=True)


def _in_range(layers: list[Any], patterns: Sequence[str] | None) -> list[Any]:
    if patterns is None:
        return layers
    found = [[i for i, layer in enumerate(layers) if re.match(p, layer.name)] for p in patterns]
    if len(found) != 2 or not all(found):
        raise ValueError(
            f"Received layer_range={patterns}, but expected two patterns that each match one of "
            f"{[layer.name for layer in layers]}."
        )
    matches = found[0] + found[1]
    return layers[min(matches) : max(matches) + 1]


def _rows(layers: list[Any], sources: Any, expand: bool, indent: str) -> Iterator[list[str]]:
    for layer in layers:
        weights = layer.weights
        yield [
            f"{indent}{layer.name} ({type(layer).__name__})",
            output_shape(layer),
            f"{layer.count_params():,}" if layer.built else "0 (unbuilt)",
            ", ".join(sources.get(layer, "-")),
            "-" if not weights else "Y" if layer.trainable else "N",
        ]
        if expand and hasattr(layer, "get_layer"):
            inner = layer._layer_graph.sources() if layer._layer_graph else {}
            yield from _rows(layer.layers, inner, expand, indent + "  ")


def output_shape(layer: Any) -> str:
    """The shapes of the layer's latest outputs, or "?"."""
    if layer._recorded_calls:
        outputs = layer._recorded_calls[-1].outputs
        shapes = [getattr(x, "shape", None) for x in tree.flatten(outputs)]
    elif ends := getattr(layer, "_graph_ends", None):
        shapes = [x.shape for x in tree.flatten(ends[1])]
    elif layer._built_with:
        shapes = []
        try:
            found = layer.compute_output_shape(*layer._built_with[0], **layer._built_with[1])
        except Exception:  # Shapes alone do not tell how every layer must be called.
            return "?"
        map_shapes(shapes.append, found)
    else:
        return "?"
    return ", ".join(map(str, shapes))


def _size(variables: list[Variable]) -> str:
    count = sum(variable.size for variable in variables)
    size = sum(variable.size * variable.dtype.size for variable in variables)
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{count:,} ({size / 1024**power:.2f} {('B', 'KB', 'MB', 'GB', 'TB')[power]})"


def _table(
    rows: list[list[str]], length: int | None, positions: Sequence[float] | None
) -> list[str]:
    widths = [min(max(map(len, column)), 48) for column in zip(*rows, strict=True)]
    room = sum(widths) if length is None else length - 3 * len(widths) - 1
    if positions is not None:
        if len(positions) > len(widths) or any(a >= b for a, b in pairwise([0, *positions])):
            raise ValueError(f"Received {positions=}, but expected {len(widths)} rising fractions.")
        scale = room / positions[-1]
        widths[: len(positions)] = [round((b - a) * scale) for a, b in pairwise([0, *positions])]
    if room != sum(widths):
        widths = [max(1, width * room // sum(widths)) for width in widths]
        widths[0] += max(0, room - sum(widths))

    rule = "+" + "+".join("-" * (width + 2) for width in widths) + "+"
    lines = [rule]
    for number, row in enumerate(rows):
        for cells in zip_longest(*map(wrap, row, widths), fillvalue=""):
            padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
            padded[2] = cells[2].rjust(widths[2])
            lines.append(f"| {' | '.join(padded)} |")
        if number == 0:
            lines.append(rule)
    return [*lines, rule]
