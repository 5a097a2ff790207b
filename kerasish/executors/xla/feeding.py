"""Brings batches to the devices, many at a time, while the ones before them run."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np

from kerasish.executors.xla.placement import Group


@jax.jit
def _take(tables: list[Any], rows: Any) -> list[Any]:
    return [table.at[rows].get(mode="promise_in_bounds") for table in tables]


def _moved(group: Group, tables: Sequence[Any], rows: int, copies: dict[Any, Any]) -> Any:
    """The tables on the GPUs, if most of their rows are wanted and they leave plenty of room."""
    key = group, *map(id, tables)
    if key not in copies and group.is_gpu and not group.spans_processes:
        is_plain = all(isinstance(table, np.ndarray) for table in tables)
        is_wanted = is_plain and 2 * rows > len(tables[0])
        if is_wanted and 4 * sum(table.nbytes for table in tables) < group.free_bytes():
            # The tables themselves are kept too, or others could get their ids.
            copies[key] = tables, [group.put(t.shape, group.whole, t.__getitem__) for t in tables]
    return copies[key][1] if key in copies else None


def _part(table: Any, chosen: np.ndarray, index: Any) -> np.ndarray:
    """The rows that one device works on. No process reads another's."""
    own = chosen[index[:2]]
    rows = table.take(own.ravel(), 0) if isinstance(table, np.ndarray) else table[own.ravel()]
    return rows.reshape(own.shape + table.shape[1:])


def chunks(
    group: Group, tables: Sequence[Any], batches: np.ndarray, steps: int, copies: dict[Any, Any]
) -> Iterator[list[Any]]:
    """The tables' rows for each `steps` of `batches`. The last chunk is filled up with repeats."""
    moved = _moved(group, tables, batches.size, copies)

    def load(start: int) -> list[Any]:
        chosen = batches.take(np.arange(start, start + steps), 0, mode="clip")
        sharding = group.split(chosen.shape, 1)
        if moved is None:
            shapes = [(table, chosen.shape + table.shape[1:]) for table in tables]
            return [group.put(shape, sharding, partial(_part, t, chosen)) for t, shape in shapes]
        with jax.enable_x64(True):
            taken = _take(moved, chosen)
            return taken if len(group.devices) == 1 else jax.device_put(taken, sharding)

    starts = range(0, len(batches), steps)
    if moved is not None or not group.is_gpu:  # A thread would gain nothing.
        yield from map(load, starts)
        return
    with ThreadPoolExecutor(1) as loader:
        ahead = loader.submit(load, 0)
        for start in starts[1:]:
            ready, ahead = ahead, loader.submit(load, start)
            yield ready.result()
        yield ahead.result()
