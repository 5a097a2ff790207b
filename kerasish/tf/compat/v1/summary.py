"""TensorFlow 1's summaries, which a session turns into bytes for a `FileWriter`."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

from kerasish import tree
from kerasish.callbacks import events
from kerasish.core import convert
from kerasish.tf.compat.v1.graphs import (
    Graph,
    GraphKeys,
    default_session,
    get_default_graph,
    recording_graph,
)


class Summary:
    """What a session can fetch to get the message about the tensors `parts`."""

    def __init__(
        self, kind: str, name: Any, parts: Sequence[Any], finish: Callable[[Iterator[Any]], bytes]
    ) -> None:
        self.op = recording_graph("summary").add(kind, name, lambda *_: [], parts)
        self.name, self.parts, self.finish = f"{self.op.name}:0", self.op.inputs, finish

    def eval(self, feed_dict: Any = None, session: Any = None) -> bytes:
        """The message, from `session` or the default one."""
        return (session or default_session()).run(self, feed_dict)


def _summary(kind: str, make: Any, name: str, tensor: Any, collections: Any) -> Summary:
    def finish(values: Iterator[Any]) -> bytes:
        return make(summary.op.name, next(values)).SerializeToString()

    events.library("summary")
    summary = Summary(kind, re.sub(r"[^-/\w.]", "_", name).strip("/"), [convert(tensor)], finish)
    for key in [GraphKeys.SUMMARIES] if collections is None else collections:
        summary.op.graph.add_to_collection(key, summary)
    return summary


def scalar(name: str, tensor: Any, collections: Any = None) -> Summary:
    """The summary of one number."""
    return _summary("ScalarSummary", events.scalar, name, tensor, collections)


def histogram(name: str, values: Any, collections: Any = None) -> Summary:
    """The summary of how `values` are spread."""
    return _summary("HistogramSummary", events.histogram, name, values, collections)


def image(name: str, tensor: Any, max_outputs: int = 3, collections: Any = None) -> Summary:
    """The summary of the first pictures of a batch. Floats are scaled to fill the range."""

    def make(tag: str, batch: Any) -> Any:
        return events.images(f"{tag}/image", events.stretched(batch[:max_outputs]), max_outputs)

    return _summary("ImageSummary", make, name, tensor, collections)


def text(name: str, tensor: Any, collections: Any = None) -> Summary:
    """The summary of a string, or of a table of them."""
    return _summary("TensorSummaryV2", events.text, name, tensor, collections)


def merge(inputs: Iterable[Summary], name: str | None = None) -> Summary:
    """Several summaries as one."""
    members = tree.flatten(list(inputs))

    def finish(values: Iterator[Any]) -> bytes:
        return b"".join([x.finish(values) for x in members])  # Joined messages are their merger.

    parts = [part for member in members for part in member.parts]
    return Summary("MergeSummary", name or "Merge/MergeSummary", parts, finish)


def merge_all(key: str = GraphKeys.SUMMARIES, scope: str | None = None) -> Summary | None:
    """Every summary that has been made so far as one, or `None` if there is none."""
    members = get_default_graph().get_collection(key, scope)
    return merge(members) if members else None


def _boxes(graph: Graph) -> Iterator[events.Box]:
    def named_behind(tensors: Iterable[Any]) -> Iterator[str]:
        pending, seen = [graph.producer(x)[0] for x in tensors], set()
        while pending:
            if (operation := pending.pop()) not in seen:
                seen.add(operation)
                if operation.name:
                    yield operation.name if operation.variable is None else operation.variable.path
                else:
                    pending += [graph.producer(x)[0] for x in operation.inputs]

    for operation in graph.get_operations():
        after = [f"^{x.name}" for x in operation.control_inputs if x.name and x.variable is None]
        inputs = [*named_behind(operation.inputs), *after]
        yield events.Box(
            operation.name, operation.type, inputs, [x.shape for x in operation.outputs]
        )


class FileWriter:
    """Writes summaries, and the graph if one is given, to a new file in `logdir`."""

    def __init__(
        self,
        logdir: Any,
        graph: Graph | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
    ) -> None:
        self._logdir = logdir
        self._file = events.EventFile(logdir, flush_secs if max_queue else 0, filename_suffix or "")
        self.flush, self.close = self._file.flush, self._file.close
        if graph or graph_def:
            self.add_graph(graph or graph_def)

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """Logs what a session gave for a summary, or a `Summary` message."""
        if isinstance(summary, Summary):
            raise TypeError("`add_summary` needs a summary's value. Pass `session.run(summary)`.")
        data = summary if isinstance(summary, bytes) else summary.SerializeToString()
        self._file.add(global_step or 0, summary=events.summary().FromString(data))

    def add_graph(self, graph: Graph, global_step: Any = None) -> None:
        self._file.add_graph(_boxes(graph), global_step or 0)

    def get_logdir(self) -> Any:
        return self._logdir

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
