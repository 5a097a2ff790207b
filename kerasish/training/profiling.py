"""`model.profile`: the time of a training step, by layer or by kernel."""

from collections import Counter
from functools import partial
from typing import Any

from kerasish import jit, tree
from kerasish.core import work
from kerasish.core.context import Label, context
from kerasish.core.loop_rewrites import tidy_loops
from kerasish.core.rewrites import simplify
from kerasish.jit.choice import is_native
from kerasish.layers.call_stack import thread
from kerasish.training.arrays import as_batch

_OTHER = Label("(loss, metrics, optimizer)")


def _current_layer(names: dict[str, None]) -> Label | None:
    if not (layers := thread.stack.layers):
        return None
    name = "/".join(x.name for x in layers[1:]) or layers[0].name
    names.setdefault(name)
    return Label(name)


def _row(label: Label, seconds: float, operations: int) -> dict[str, Any]:
    direction = "" if label is _OTHER else "backward" if label.is_backward else "forward"
    rate = operations / seconds / 1e9 if seconds else 0.0
    return {"layer": label.name, "pass": direction, "seconds": seconds, "gflops": rate}


def profile(model: Any, parts: tuple[Any, ...], by: str) -> list[dict[str, Any]]:
    """Prints and returns the rows. A fused kernel counts for the layer of its main work."""
    if by not in ("layer", "kernel"):
        raise ValueError(f'Received by={by!r}, but expected "layer" or "kernel".')
    batch = as_batch(model, *parts)
    if not model.built:
        model._compiled_steps.build("train", batch)
    step = model._compiled_steps["train"]
    names: dict[str, None] = {}  # In the order of the layers' calls; kernels are reordered.
    context.labeller = partial(_current_layer, names)
    try:
        program = is_native() and jit.Function(step.function).program(batch)
    finally:
        context.labeller = None
    if not program:
        raise RuntimeError(
            "`profile` times native kernels, but this model's step has none. It needs the native "
            "executor, and a step that can be traced: a notice names the line that cannot."
        )
    from kerasish.executors.native.timing import time_kernels

    arrays = [leaf for leaf in tree.flatten(batch) if leaf is not None]
    kernels = time_kernels(program.graph, arrays, program.variables)
    operations = Counter[Label]()
    for node, count in work.operations(tidy_loops(simplify(program.graph))):
        operations[node.label or _OTHER] += count
    if by == "kernel":
        rows = [
            _row(k.label or _OTHER, k.seconds, k.operations) | {"kernel": k.description}
            for k in kernels
        ]
    else:
        seconds: dict[Label, float] = {}
        for kernel in kernels:
            label = kernel.label or _OTHER
            seconds[label] = seconds.get(label, 0) + kernel.seconds
        place = {name: number for number, name in enumerate(names)}
        order = sorted(seconds, key=lambda x: (place.get(x.name, len(place)), x.is_backward))
        rows = [_row(label, seconds[label], operations[label]) for label in order]
    total = sum(kernel.seconds for kernel in kernels)
    _print([*rows, _row(_OTHER, total, operations.total()) | {"layer": "total"}], total)
    return rows


def _print(rows: list[dict[str, Any]], total: float) -> None:
    width = max(len(row["layer"]) for row in rows)
    print(f"{'layer':{width}}  {'pass':8}  {'time (us)':>10}  {'share':>6}  {'GFLOP/s':>7}")
    for row in rows:
        rate = f"{row['gflops']:.0f}" if row["gflops"] else ""
        times = f"{1e6 * row['seconds']:10.1f}  {row['seconds'] / total:6.1%}  {rate:>7}"
        print(f"{row['layer']:{width}}  {row['pass']:8}  {times}  {row.get('kernel', '')}".rstrip())
