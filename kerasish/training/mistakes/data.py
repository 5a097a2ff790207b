"""Finds a bad label or index anywhere in the data before the first step is taken."""

import math
from typing import Any

from kerasish import tree
from kerasish.core import devices
from kerasish.core.arithmetic import full
from kerasish.core.dtypes import floatx
from kerasish.core.errors import InvalidValue
from kerasish.jit import Program
from kerasish.jit.choice import compile_graph
from kerasish.serialization import is_ours
from kerasish.training.outputs import symbolic
from kerasish.training.packing import unpack_x_y_sample_weight
from kerasish.training.sources import Arrays, Source, locate
from kerasish.training.steps import as_tensors

_CHECKED_AT_ONCE = 1 << 16  # Elements of the outputs.


def check_data(model: Any, mode: str, source: Source, program: Program | None) -> list[str] | None:
    """Checks all rows that are in memory. Returns the names that steps will log, if it can tell."""
    if isinstance(source, Arrays):
        if program is None:
            return _check_targets(model, mode, source)
        if program.data_checks.effects:
            _run_checks(program, source)
    return list(program.pack(program.graph.outputs)) if program else None


def _run_checks(program: Program, source: Arrays) -> None:
    checks = compile_graph(program.data_checks, devices.host())
    rows, size = source.rows, source.size
    spare = len(rows) % size
    # A whole batch that ends with the data needs no more compiling.
    for part in [rows[:-spare], rows[-size:]] if spare else [rows]:
        done = 0
        try:
            for runs, _ in checks.run_batches(source.tables, part, [], False):
                done += runs
        except InvalidValue as error:
            raise locate(error, part[done * size :][:size]) from None


def _check_targets(model: Any, mode: str, source: Arrays) -> list[str] | None:
    """What a program's checks would find in the targets, for steps that run eagerly.

    It calls none of the user's layers or losses, and so knows nothing unless the model is a
    graph with our own steps.
    """
    objective, outputs = model._compiled_objective, symbolic(model, "outputs")
    shapes = [output.shape[1:] for output in outputs]
    methods = f"{mode}_step", "compute_loss", "compute_metrics"
    if not shapes or any(None in shape for shape in shapes):
        return None
    if not all(is_ours(getattr(model, method)) for method in methods):
        return None
    size = max(source.size, _CHECKED_AT_ONCE // (1 + sum(map(math.prod, shapes))))
    for start in range(0, len(source.rows), size):
        rows = source.rows[start : start + size]
        _, y, weights = unpack_x_y_sample_weight(source.batch(rows))
        y = as_tensors(model, y)
        like = [full((len(rows), *shape), 0.5, floatx()) for shape in shapes]
        try:
            objective.loss.check_targets(y, like, weights, outputs)
        except InvalidValue as error:
            raise locate(error, rows) from None
    objective.metrics.build(y, tree.pack_sequence_as(model.output, like))
    return list(model.get_metrics_result())
