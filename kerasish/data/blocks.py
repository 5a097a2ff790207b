"""Blocks: many elements at once, as tables and the numbers of their rows.

To shuffle, batch, repeat, filter or cut a block changes only those numbers. So data in memory is
never copied on its way to `fit`, whose compiled loop picks the rows itself.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from kerasish.data.elements import each, holds_datasets, parts

_FIRST_ROW = np.zeros(1, np.int64)
# How much is made at a time where values have to be copied or computed.
_MOST_BYTES = 1 << 22
MOST_ELEMENTS = 1 << 16


class Block:
    """Element `i` is `table[rows[i]]` for each of the nested `tables`. There is at least one.

    `rows` has a further axis for each time that it has been batched. If its numbers just count
    up, `start` may say from where.
    """

    __slots__ = ("rows", "start", "tables")

    def __init__(self, tables: Any, rows: np.ndarray, start: int | None = None) -> None:
        self.tables, self.rows, self.start = tables, rows, start

    @staticmethod
    def of(tables: Any, count: int) -> "Block":
        """Every row of `tables`, in order."""
        return Block(tables, np.arange(count), 0)

    @staticmethod
    def single(element: Any) -> "Block":
        """One element of arrays."""
        return Block(each(_as_row, element), _FIRST_ROW, 0)

    def __len__(self) -> int:
        return len(self.rows)

    def cut(self, start: int, stop: int | None = None) -> "Block":
        """The elements from `start` to before `stop`."""
        first = None if self.start is None else self.start + start * (self.rows.size // len(self))
        return Block(self.tables, self.rows[start:stop], first)

    def pieces(self, size: int) -> Iterator["Block"]:
        """The same elements, `size` at a time."""
        return (self.cut(start, start + size) for start in range(0, len(self), size))

    def grouped(self, size: int) -> "Block":
        """Each `size` elements as one batch."""
        return Block(self.tables, self.rows.reshape(-1, size, *self.rows.shape[1:]), self.start)

    def ungrouped(self) -> "Block | None":
        """The rows of each element as elements, if there are any."""
        if self.rows.ndim > 1:
            return Block(self.tables, self.rows.reshape(-1, *self.rows.shape[2:]), self.start)
        if (size := self.batch_size()) is None:
            raise ValueError(
                f"Cannot take the rows of an element of shapes {self.shapes()}. Every part needs "
                "a first axis of the same size."
            )
        tables = each(lambda t: t.reshape(len(t) * size, *t.shape[2:]), self.tables)
        rows = (self.rows[:, None] * size + np.arange(size)).ravel()
        return Block(tables, rows, self.start and self.start * size) if size else None

    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each part of an element."""
        return [self.rows.shape[1:] + table.shape[1:] for table in parts(self.tables)]

    def batch_size(self) -> int | None:
        """The size of the first axis of every part, if they agree."""
        first, *others = {shape[:1] for shape in self.shapes()}
        return first[0] if first and not others else None

    def shares_tables(self, other: "Block") -> bool:
        """Whether the rows of both can stand in one block."""
        return self.tables is other.tables and self.rows.shape[1:] == other.rows.shape[1:]

    def element_bytes(self) -> int:
        """The size of one element's arrays."""
        return self.rows[0].size * sum(table[:1].nbytes for table in parts(self.tables))

    def values(self) -> Any:
        """The elements, stacked."""
        rows, start = self.rows, self.start
        if start is None:
            return each(lambda table: table.take(rows, 0), self.tables)
        if rows is _FIRST_ROW:
            return self.tables
        stop = start + rows.size
        return each(lambda t: t[start:stop].reshape(rows.shape + t.shape[1:]), self.tables)

    def elements(self) -> Iterator[Any]:
        """Each element, as arrays that must not be changed."""
        is_view = self.start is not None
        tables = self.values() if is_view else self.tables
        for row in range(len(self)) if is_view else self.rows:
            yield each(lambda table, row=row: table[row, ...], tables)

    def singles(self) -> Iterator["Block"]:
        """Each element as a block that keeps none of the others alive."""
        if self.rows is _FIRST_ROW:
            return iter([self])
        return (Block.single(each(np.array, element)) for element in self.elements())


def _as_row(array: np.ndarray) -> np.ndarray:
    return array[None]


def portion(element_bytes: int) -> int:
    """How many elements of this size to make at a time."""
    return max(1, min(MOST_ELEMENTS, _MOST_BYTES // max(1, element_bytes)))


def joined(blocks: Sequence[Block]) -> Block:
    """One block with the elements of all of these, which must have the same shapes."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    if all(map(first.shares_tables, blocks)):
        return Block(first.tables, np.concatenate([block.rows for block in blocks]))
    if holds_datasets(first.tables):
        raise TypeError(
            "Windows are datasets, which cannot be batched. Turn them into tensors first, with "
            "`flat_map(lambda window: window.batch(size))`."
        )
    return Block.of(each(_concatenated, *[x.values() for x in blocks]), sum(map(len, blocks)))


def _concatenated(*arrays: np.ndarray) -> np.ndarray:
    try:
        return np.concatenate(arrays, casting="no")
    except (TypeError, ValueError):
        first, other, *_ = dict.fromkeys(f"{x.dtype}{list(x.shape[1:])}" for x in arrays)
        raise ValueError(
            f"Cannot batch elements of different shapes or dtypes: {first} and {other}. Resize "
            "or cast them alike in a `map`, or use `padded_batch`."
        ) from None


def elements_of(blocks: Iterable[Block]) -> Iterator[Any]:
    """Each element of each block."""
    return (element for block in blocks for element in block.elements())


class Reader:
    """Hands out the elements of a stream of blocks in any amounts, and never reads ahead."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks = iter(blocks)
        self._held: Block | None = None

    def peek(self) -> Block | None:
        """The elements that are at hand, or `None` at the end."""
        if self._held is None:
            self._held = next(self._blocks, None)
        return self._held

    def next(self, most: float) -> Block | None:
        """Takes up to `most` of the elements that are at hand."""
        block, self._held = self.peek(), None
        if block is None or len(block) <= most:
            return block
        self._held = block.cut(int(most))
        return block.cut(0, int(most))

    def read(self, count: float) -> Iterator[Block]:
        """Takes `count` elements, or all that are left."""
        while count > 0 and (block := self.next(count)):
            count -= len(block)
            yield block

    def skip(self, count: float) -> None:
        """Drops `count` elements."""
        for _ in self.read(count):
            pass
