"""The files that TensorBoard reads, written through tensorboardX."""

import importlib
import os
import time
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kerasish.core.errors import notify


def library(module: str) -> Any:
    """A module of tensorboardX."""
    try:
        return importlib.import_module(f"tensorboardX.{module}")
    except ImportError as error:
        raise ImportError(
            "Logs for TensorBoard are written by tensorboardX, which is not installed. Install it "
            'with `pip install "kerasish[tensorboard]"`.'
        ) from error


def summary(**fields: Any) -> Any:
    """The message `Summary`, which holds a list of tagged values."""
    return library("proto.summary_pb2").Summary(**fields)


def scalar(tag: str, value: Any) -> Any:
    """The summary of one number."""
    if np.size(value) != 1:
        raise ValueError(
            f"The summary {tag!r} needs one number, but received shape {np.shape(value)}. Reduce "
            "it, or write a histogram."
        )
    return summary(value=[{"tag": tag, "simple_value": float(np.asarray(value).item())}])


def histogram(tag: str, values: Any, buckets: int = 30) -> Any:
    """The summary of how the finite ones among `values` are spread."""
    numbers = np.asarray(values, np.float64)
    finite = numbers[np.isfinite(numbers)]
    if finite.size < numbers.size:
        notify(f"The histogram {tag!r} leaves out values that are NaN or infinite.")
    spread = library("summary").make_histogram(finite, buckets) if finite.size else {}
    return summary(value=[{"tag": tag, "histo": spread}])


def images(tag: str, batch: Any, limit: int = 3) -> Any:
    """The summary of the first pictures of a batch: bytes, or floats from 0 to 1.

    With several, each gets its number at the end of `tag`.
    """
    batch = np.asarray(batch)
    if batch.ndim != 4 or batch.shape[-1] not in (1, 3, 4):
        raise ValueError(
            f"The summary {tag!r} needs images of shape (count, height, width, channels) with 1, "
            f"3 or 4 channels, but received shape {batch.shape}."
        )
    batch = batch[:limit]
    if batch.dtype != np.uint8:
        batch = (np.clip(np.nan_to_num(batch), 0, 1) * 255.5).astype(np.uint8)
    if batch.shape[-1] == 1:
        batch = batch.repeat(3, -1)
    tags = [f"{tag}/{number}" for number in range(len(batch))] if len(batch) > 1 else [tag]
    pictures = map(library("summary").make_image, batch)
    return summary(value=[{"tag": t, "image": x} for t, x in zip(tags, pictures, strict=False)])


def stretched(batch: Any) -> np.ndarray:
    """Float pictures of any range, each scaled into 0 to 1. If one has negatives, 0 is grey."""
    batch = np.asarray(batch)
    if batch.dtype == np.uint8 or batch.ndim != 4:
        return batch
    scaled = batch / np.maximum(np.abs(batch).max((1, 2, 3), keepdims=True), 1e-6)
    return np.where(batch.min((1, 2, 3), keepdims=True) < 0, (scaled + 1) / 2, scaled)


def text(tag: str, value: Any) -> Any:
    """The summary of a string, or of a table of them."""
    table = np.asarray(value, object)
    if not all(isinstance(cell, (str, bytes)) for cell in table.flat):
        raise TypeError(f"The summary {tag!r} needs text, but received {value!r:.100}.")
    tensor = {
        "dtype": "DT_STRING",
        "string_val": [cell.encode() if isinstance(cell, str) else cell for cell in table.flat],
        "tensor_shape": {"dim": [{"size": size} for size in table.shape]},
    }
    metadata = {"plugin_data": {"plugin_name": "text"}}
    return summary(value=[{"tag": tag, "tensor": tensor, "metadata": metadata}])


class Box(NamedTuple):
    """One node in the picture of a graph. Slashes in its name make groups."""

    name: str
    kind: str
    inputs: Sequence[str] = ()
    shapes: Sequence[Sequence[int | None]] = ()


def graph(boxes: Iterable[Box]) -> Any:
    """The message `GraphDef` for these nodes."""
    message = library("proto.graph_pb2").GraphDef()
    for name, kind, inputs, shapes in boxes:
        node = message.node.add(name=name, op=kind, input=inputs)
        for shape in shapes:
            sizes = [{"size": -1 if size is None else size} for size in shape]
            node.attr["_output_shapes"].list.shape.add(dim=sizes)
    return message


class EventFile:
    """A new file of events in `folder`. They reach the disk at the first write after `patience`
    seconds, at `flush`, and at the latest when the program ends."""

    def __init__(self, folder: Any, patience: float = 120, suffix: str = "") -> None:
        writer = library("event_file_writer").EventsWriter
        os.makedirs(folder, exist_ok=True)
        # The library names files by the second, so two would overwrite each other.
        unique = f".{time.time_ns()}.{os.getpid()}{suffix}"
        self._writer = writer(os.path.join(folder, "events"), unique)
        self._patience, self.close = patience, weakref.finalize(self, self._writer.close)
        self.flush()

    def add(self, step: Any = 0, **content: Any) -> None:
        """Appends an event, such as `summary=...`."""
        if not self.close.alive:
            raise RuntimeError("This summary writer is closed. Make a new one to log more.")
        event = library("proto.event_pb2").Event
        self._writer.write_event(event(wall_time=time.time(), step=int(step), **content))
        if time.monotonic() > self._due:
            self.flush()

    def add_graph(self, boxes: Iterable[Box], step: Any = 0) -> None:
        self.add(step, graph_def=graph(boxes).SerializeToString())
        self.flush()

    def flush(self) -> None:
        if self.close.alive:
            self._writer.flush()
        self._due = time.monotonic() + self._patience
