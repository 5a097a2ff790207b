"""Finds strings or integers among fixed keys, eagerly or in a graph."""

from collections import Counter
from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np

from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import broadcast_to, cast, concatenate, reshape, where
from kerasish.core.dtypes import INT64, STRING
from kerasish.core.primitives.gather import Gather
from kerasish.ops.sorting import searchsorted
from kerasish.ops.text import AllElements

# The longest range of integer keys for which a table with a place for each is made.
_DIRECT = 1 << 20


class Keys:
    """Distinct strings or integers, in order. They never change, so a graph may hold them."""

    _unguarded = frozenset({"array", "_places"})

    def __init__(self, keys: Any) -> None:
        given = convert(keys)
        self.is_text = given.dtype is STRING
        self.array = (given if self.is_text else cast(given, INT64)).concrete().ravel()
        listed = self.array.tolist()
        self._places = dict(zip(listed, range(len(listed)), strict=True))
        if len(self._places) < len(listed):
            repeated = [key for key, count in Counter(listed).items() if count > 1]
            raise ValueError(f"These keys are given twice: {repeated!r:.200}. List each once.")
        if listed and not self.is_text:
            self._low, self._high = min(listed), max(listed)
            if is_direct := self._high - self._low < min(_DIRECT, 256 * len(listed)):
                order = np.full(self._high - self._low + 1, -1)
                order[self.array - self._low] = range(len(listed))
            else:
                order = np.argsort(self.array)
            self._order = Tensor(order.astype(np.int64))
            self._sorted = None if is_direct else Tensor(self.array[order])

    def __len__(self) -> int:
        return len(self.array)

    def places(self, items: Iterable[Any], missing: int = -1) -> np.ndarray:
        """`find` for Python's bytes or integers."""
        return np.fromiter(map(self._places.get, items, repeat(missing)), np.int64)

    def find(self, x: Any) -> Tensor:
        """The int64 position among the keys of each element of `x`, or -1 where it is none."""
        x = convert(x)
        if not len(self):
            return broadcast_to(convert(-1, INT64), x.dims)
        if x.dtype.kind not in ("s" if self.is_text else "biu"):
            kind = "strings" if self.is_text else "integers"
            raise TypeError(f"The keys are {kind}, but received {x.dtype} values to look up.")
        if self.is_text:
            return AllElements(self.places, INT64)(x)
        x = cast(x, INT64)
        is_near = (x >= self._low) & (x <= self._high)
        near = where(is_near, x, convert(self._low, INT64))
        if self._sorted is None:
            place = near - self._low
        else:
            place = searchsorted(self._sorted, near)
            is_near = Gather()(self._sorted, place) == x
        return where(is_near, Gather()(self._order, place), convert(-1, INT64))


def values_at(values: Any, places: Any, default: Any) -> Tensor:
    """`values[places]` for a vector of values, with the scalar `default` at places outside it."""
    values, places = convert(values), cast(convert(places), INT64)
    padded = concatenate([values, reshape(convert(default, values.dtype), (1,))])
    is_inside = (places >= 0) & (places < values.dims[0])
    return Gather()(padded, where(is_inside, places, convert(values.dims[0], INT64)))
