"""The ops that order a graph. Outside one, everything already runs in the order of the code."""

from contextlib import nullcontext
from typing import Any

from kerasish import tf
from kerasish.core import convert
from kerasish.core.context import context
from kerasish.tf.spelling import Op

__all__ = ["control_dependencies", "group", "no_op", "tuple"]


def _outside_a_graph(own_name: str, plain: Op) -> Op:
    def call(*args: Any, **kwargs: Any) -> Any:
        is_graph = context.trace and context.trace.is_graph_mode
        return (getattr(tf.compat.v1, own_name) if is_graph else plain)(*args, **kwargs)

    call.__doc__ = f"`tf.compat.v1.{own_name}` in a graph. Elsewhere, there is nothing to wait for."
    return call


control_dependencies = _outside_a_graph(
    "control_dependencies", lambda control_inputs: nullcontext()
)
group = _outside_a_graph("group", lambda *inputs, name=None: None)
no_op = _outside_a_graph("no_op", lambda name=None: None)
tuple = _outside_a_graph(
    "tuple",
    lambda tensors, *, control_inputs=None, name=None: [
        None if x is None else convert(x) for x in tensors
    ],
)
