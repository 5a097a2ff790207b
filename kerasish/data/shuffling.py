"""Shuffling through a buffer: each new element takes the place of a random one, which leaves.

The order depends only on the generator, never on how the elements are divided into blocks.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from kerasish.data.blocks import Block, joined


def shuffled(
    blocks: Iterator[Block], size: int, generator: "np.random.Generator"
) -> Iterator[Block]:
    """The elements in a new order. While they come from the same tables, only row numbers move."""
    held: list[Block] = []
    count = 0
    for block in blocks:
        if held and not block.shares_tables(held[0]):
            yield from _one_by_one(chain(held, [block], blocks), size, generator)
            return
        held.append(block)
        count += len(block)
        if count >= 2 * size:  # So that the copy of the buffer costs little for each element.
            leaving, staying = _exchanged(joined(held), size, generator)
            held, count = [staying], size
            yield leaving
    if held:
        last, rows = joined(held), []
        if count > size:
            leaving, last = _exchanged(last, size, generator)
            rows.append(leaving.rows)
        rows.append(last.rows[generator.permutation(len(last))])
        yield Block(last.tables, np.concatenate(rows))


def _exchanged(block: Block, size: int, generator: "np.random.Generator") -> tuple[Block, Block]:
    """What leaves and what stays, if the first `size` elements are the buffer."""
    slots = (generator.random(len(block) - size) * size).astype(np.min_scalar_type(size))
    # An element pushes out the last one to have entered its slot, or else the slot's first one.
    order = np.argsort(slots, kind="stable")
    follows = slots[order[1:]] == slots[order[:-1]]
    leaving, staying = slots.astype(np.int64), np.arange(size)
    leaving[order[1:][follows]] = size + order[:-1][follows]
    last = order[np.append(~follows, True)]
    staying[slots[last]] = size + last
    return Block(block.tables, block.rows[leaving]), Block(block.tables, block.rows[staying])


def _one_by_one(
    blocks: Iterable[Block], size: int, generator: "np.random.Generator"
) -> Iterator[Block]:
    buffer: list[Block] = []
    for block in blocks:
        for single in block.singles():
            if len(buffer) < size:
                buffer.append(single)
                continue
            slot = int(generator.random() * size)
            yield buffer[slot]
            buffer[slot] = single
    yield from map(buffer.__getitem__, generator.permutation(len(buffer)))
