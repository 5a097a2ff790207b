"""A `Dataset` as a source of batches. Many of them run in one native call where they can."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.data.blocks import Block, Reader, portion
from kerasish.training.sources import Stream, Stretch


class Piped(Stream):
    """An epoch is one pass, or with a number of steps goes on where the one before it stopped."""

    def __init__(self, model: Any, dataset: Any) -> None:
        super().__init__(model)
        self._dataset = dataset
        self.batches = None if dataset._count in (None, math.inf) else dataset._count
        self._reader, self._is_unread = Reader(dataset._blocks()), True
        first = self._reader.peek()
        if first is None:
            raise ValueError(
                "The Dataset has no batches. Check its `filter`, `take` and `skip`, and that "
                "`drop_remainder` leaves at least one."
            )
        if () in first.shapes():
            raise ValueError(
                f"The Dataset's elements have the shapes {first.shapes()}, but expected batches "
                "with one row for each sample. Add `.batch(32)`."
            )
        self._first = next(first.elements())

    def limit(self, steps: Any, name: str) -> None:
        super().limit(steps, name)
        if self._is_whole and self._dataset._count == math.inf:
            raise ValueError(f"This Dataset never ends. Pass `{name}`, or leave out `repeat()`.")

    def example(self) -> Any:
        return self._prepared(self._first)

    def _restart(self) -> None:
        self._reader = Reader(self._dataset._blocks())
        if self._reader.peek() is None:
            raise ValueError(
                "The Dataset has no batches on a further pass. If it reads a generator, give "
                "`from_generator` a function that makes a new one at each call."
            )

    def _begin(self, epoch: int) -> None:
        if (self._is_whole or epoch == 0) and not self._is_unread:
            self._restart()
        self._is_unread = False

    def _blocks(self, most: float, done: int, end: float) -> Iterator[Block]:
        while done < end:
            if block := self._reader.next(min(end - done, most - done % most)):
                done += len(block)
                yield block
            elif self._is_whole:
                return
            else:
                self._restart()

    def portions(self, epoch: int, most: int, done: int) -> Iterator[Any]:
        """Single batches, and stretches of several. The `done` ones have been read by `skip`."""
        if not done:
            self._begin(epoch)
        for block in self._blocks(most, done, math.inf if self._is_whole else self.steps or 0):
            # The weights of classes would be worked out for the whole table each time.
            is_cheap = not self.class_weights or len(block) >= 16
            size = len(block) > 1 and is_cheap and block.batch_size()
            if not size or not (samples := block.ungrouped()):
                yield from map(self._prepared, block.elements())
                continue
            if samples.rows.ndim > 1:  # Each sample is itself a batch, such as a window of a text.
                yield from map(
                    self._stretch_of_copies, block.pieces(portion(block.element_bytes()))
                )
            else:
                yield self._stretch(samples, size)

    def _stretch_of_copies(self, block: Block) -> Stretch:
        samples: Any = Block.of(block.values(), len(block)).ungrouped()
        return self._stretch(samples, block.rows.shape[1])

    def _stretch(self, samples: Block, size: int) -> Stretch:
        data, start = self._prepared(samples.tables), samples.start
        tables = [table for table in tree.flatten(data) if isinstance(table, np.ndarray)]
        rows = samples.rows if start is None else range(start, start + len(samples))
        return Stretch(data, tables, rows, size)

    def skip(self, epochs: range, steps: int) -> None:
        for epoch in epochs:
            self._begin(epoch)
            # To begin a whole pass is enough for data that is shuffled anew each time.
            deque(self._blocks(math.inf, 0, 0 if self._is_whole else self.steps or 0), maxlen=0)
        if steps:
            self._begin(epochs.stop)
            deque(self._blocks(math.inf, 0, steps), maxlen=0)
