"""`tf.summary`: logs for TensorBoard, from eager and from compiled code."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kerasish.callbacks import events
from kerasish.core import Tensor, convert
from kerasish.core.context import context
from kerasish.core.errors import notify
from kerasish.core.graph import Graph
from kerasish.core.primitives.host import HostCall
from kerasish.tf.functions import graph_watchers
from kerasish.tf.tensors import scope

__all__ = [
    "SummaryWriter", "create_file_writer", "flush", "graph", "histogram", "image", "record_if",
    "scalar", "text", "trace_export", "trace_off", "trace_on",
]  # fmt: skip


class _Default(NamedTuple):
    writer: "SummaryWriter | None" = None
    step: Any = None
    # The trace in which it was chosen. Any other is looked up when compiled code runs.
    trace: Any = None


class _State(threading.local):
    default = _Default()
    condition: Any = True


_state = _State()
_last_graph: deque[Graph] = deque(maxlen=1)


@contextmanager
def _setting(name: str, value: Any) -> Iterator[None]:
    outer = getattr(_state, name)
    setattr(_state, name, value)
    try:
        yield
    finally:
        setattr(_state, name, outer)


class SummaryWriter:
    """Writes a file of events, once it is the default writer."""

    _unguarded = frozenset({"file"})

    def __init__(self, file: events.EventFile) -> None:
        self.file, self.flush, self.close = file, file.flush, file.close

    def set_as_default(self, step: Any = None) -> None:
        """Makes this the default writer, and `step` the step of summaries that give none."""
        _state.default = _Default(self, _state.default.step if step is None else step)

    @contextmanager
    def as_default(self, step: Any = None) -> Iterator["SummaryWriter"]:
        """`set_as_default` for a `with` block, at whose end the file is flushed."""
        step = _state.default.step if step is None else step
        with _setting("default", _Default(self, step, context.trace)):
            yield self
        if context.trace is None:
            self.flush()


def create_file_writer(
    logdir: Any,
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
) -> SummaryWriter:
    """A writer of a new file in `logdir`. `max_queue=0` flushes every summary."""
    patience = 0 if max_queue == 0 else 120 if flush_millis is None else flush_millis / 1000
    return SummaryWriter(events.EventFile(logdir, patience, filename_suffix or ".v2"))


def record_if(condition: Any) -> Any:
    """Within its `with` block, summaries are written only if a bool, tensor or function says so."""
    return _setting("condition", condition)


def flush(writer: SummaryWriter | None = None) -> None:
    """Flushes `writer`, or the default one."""
    if writer := writer or _state.default.writer:
        writer.flush()


@dataclass(frozen=True)
class _Write:
    make: Callable[..., Any]
    tag: str
    options: tuple[Any, ...]
    description: str | None
    writer: SummaryWriter | None

    def __call__(self, data: np.ndarray, is_wanted: np.ndarray, step: Any = None) -> bool:
        writer = self.writer or _state.default.writer
        if writer is None or not is_wanted:
            return False
        if step is None:
            raise ValueError(f"No step set for the summary {self.tag!r}. Pass `step=`.")
        message = self.make(self.tag, data, *self.options)
        for value in message.value if self.description else ():
            value.metadata.summary_description = self.description
        writer.file.add(step, summary=message)
        return True


def _write(make: Any, name: str, data: Any, step: Any, description: Any, *options: Any) -> Tensor:
    writer, default_step, trace = _state.default
    step = default_step if step is None else step
    is_wanted = _state.condition() if callable(_state.condition) else _state.condition
    operands = map(convert, [data, is_wanted] + ([] if step is None else [step]))
    tag = scope.path + name
    return HostCall(_Write(make, tag, options, description, writer if trace else None))(*operands)


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Logs one number. Like the others, it returns whether there was a default writer to do so."""
    return _write(events.scalar, name, data, step, description)


def histogram(
    name: str, data: Any, step: Any = None, buckets: Any = None, description: str | None = None
) -> Tensor:
    """Logs how the values of `data` are spread."""
    return _write(events.histogram, name, data, step, description, int(buckets or 30))


def image(
    name: str, data: Any, step: Any = None, max_outputs: int = 3, description: str | None = None
) -> Tensor:
    """Logs the first pictures of a batch: bytes, or floats from 0 to 1."""
    return _write(events.images, name, data, step, description, int(max_outputs))


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Logs a string, or a table of them, as Markdown."""
    return _write(events.text, name, data, step, description)


def graph(graph_data: Any, step: Any = 0) -> bool:
    """Logs the graph of a concrete function."""
    traced = getattr(graph_data, "graph", graph_data)
    names, boxes = {}, []
    for number, node in enumerate((*traced.inputs, *traced.nodes)):
        kind = getattr(node.primitive, "name", None) or type(node.primitive).__name__
        names[node] = f"{kind}_{number}"
        shape = Tensor.of(node).shape
        boxes.append(events.Box(names[node], kind, [names[x] for x in node.inputs], [shape]))
    if writer := _state.default.writer:
        writer.file.add_graph(boxes, step)
    return writer is not None


def trace_on(graph: bool = True, profiler: bool = False, profiler_outdir: Any = None) -> None:
    """Starts to note the graphs of the `tf.function`s that are called, for `trace_export`."""
    if profiler:
        notify("TensorBoard's profiler is not supported, so only the graph is logged.")
    trace_off()
    if graph:
        graph_watchers.append(_last_graph.append)


def trace_export(name: str, step: Any = None, profiler_outdir: Any = None) -> None:
    """Logs the graph of the last `tf.function` that was called since `trace_on`, and stops."""
    if not _last_graph:
        raise ValueError("There is no graph to export. Call `trace_on`, and then a `tf.function`.")
    graph(_last_graph[0], step or 0)
    trace_off()


def trace_off() -> None:
    """Stops what `trace_on` began."""
    graph_watchers.clear()
    _last_graph.clear()
