"""Training by several processes, each of which has data of its own."""

from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core import devices
from kerasish.core.context import context
from kerasish.core.settings import settings
from kerasish.distribution import distribution
from kerasish.executors.xla.hardware import from_everyone
from kerasish.training.sources import Source, Stretch


def sharing(model: Any) -> Any:
    """The model's distribution, if its steps now involve other processes."""
    plan = context.distribution or model._distribution or distribution()
    is_shared = plan and plan.num_processes > 1
    return plan if is_shared and devices.current(plan.devices).devices == plan.devices else None


class Joined(Source):
    """Batches that are those of all processes, one below the other.

    They may differ in size. A process whose data ends early adds no rows until all have ended.
    """

    def __init__(self, own: Source) -> None:
        self.own = own
        steps = from_everyone(np.array(own.steps or 0))
        self.steps = int(steps.max()) if steps.all() else None
        # For each batch of the latest pass, which of its rows are this process's.
        self.own_rows: list[np.ndarray] = []

    def example(self) -> Any:
        return joined(self.own.example())[0]

    def _own_batches(self, epoch: int, done: int) -> Iterator[Any]:
        for portion in self.own.portions(epoch, 1, done):
            if type(portion) is not Stretch:
                yield portion
                continue
            for start in range(0, len(portion.rows), portion.size):
                yield portion.batch(portion.rows[start : start + portion.size])

    def portions(self, epoch: int, most: int, done: int) -> Iterator[Any]:
        empty = tree.map_structure(lambda x: x if x is None else x[:0], self.own.example())
        self.own_rows = []
        for own in chain(self._own_batches(epoch, done), repeat(empty)):
            batch, is_own = joined(own)
            if not len(is_own):
                return
            self.own_rows.append(is_own)
            yield batch


def joined(batch: Any) -> tuple[Any, np.ndarray]:
    """Every process's `batch` as one, and a mask of this one's rows."""
    leaves = [leaf for leaf in tree.flatten(batch) if leaf is not None]
    shapes = from_everyone(np.array([size for leaf in leaves for size in leaf.shape]))
    counts, starts = shapes[:, 0], np.cumsum([0, *[leaf.ndim for leaf in leaves[:-1]]])
    widths = np.delete(shapes, starts, 1)[counts > 0]
    if (widths != widths[:1]).any():
        raise ValueError(
            f"The processes' batches have the sizes {shapes.tolist()}, but expected them to differ "
            "only in their rows. Pad them alike."
        )
    sizes = iter(shapes[counts.argmax()])

    def join(leaf: Any) -> Any:
        if leaf is None:
            return None
        padded = np.zeros([next(sizes) for _ in leaf.shape], leaf.dtype)
        if len(leaf):
            padded[: len(leaf)] = leaf
        return np.concatenate([x[:n] for x, n in zip(from_everyone(padded), counts, strict=True)])

    return tree.map_structure(join, batch), np.arange(len(counts)).repeat(
        counts
    ) == settings.process
