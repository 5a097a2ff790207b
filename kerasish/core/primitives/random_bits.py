"""Counter-based random bits: a pure function of a key, so every executor gives the same ones."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasish import core
from kerasish.core.dtypes import UINT32
from kerasish.core.graph import Node
from kerasish.core.memory import require
from kerasish.core.primitive import Composite
from kerasish.core.primitives.views import Iota, Reshape
from kerasish.core.shapes import Dims, Spec, is_static
from kerasish.core.tensor import LARGE, Tensor

# NumPy hashes this many elements at a time, so that its temporaries stay in the cache.
_CHUNK = 1 << 15


def _mix(x: Any) -> Any:
    """A bijection of uint32 in which each bit flips every other: Chris Wellons's lowbias32."""
    x = (x ^ (x >> 16)) * 0x7FEB352D
    x = (x ^ (x >> 15)) * 0x846CA68B
    return x ^ (x >> 16)


def _round_keys(seed: Any, counter: Any) -> tuple[Any, Any]:
    first = _mix(_mix(seed + 0x9E3779B9) + counter)
    return first, _mix(_mix(counter + 0x85EBCA6B) ^ seed ^ first)


def _bits(places: Any, first: Any, second: Any) -> Any:
    """Works on arrays and on tensors, so the two rules below cannot disagree."""
    return _mix(_mix(places + first) ^ second)


@dataclass(frozen=True)
class RandomBits(Composite):
    """Uniform uint32 values of shape `dims`, for a uint32 key `[seed, counter]`."""

    dims: Dims

    fuses = can_wait = is_exact = True

    def __call__(self, *operands: Tensor) -> Tensor:
        if operands[0].node is None and is_static(self.dims) and math.prod(self.dims) >= LARGE:
            # What is made of the bits takes up to six times their memory.
            require(24 * math.prod(self.dims), f"Drawing random values of shape {self.dims}")
            return Tensor.waiting(Spec(self.dims, UINT32), core.deferred.Recipe(self, operands))
        return super().__call__(*operands)

    def infer(self, key: Spec) -> Spec:
        return Spec(self.dims, UINT32)

    def compute(self, key: np.ndarray) -> np.ndarray:
        out, keys = np.arange(math.prod(self.dims), dtype=np.uint32), _round_keys(key[0], key[1])
        for start in range(0, out.size, _CHUNK):
            out[start : start + _CHUNK] = _bits(out[start : start + _CHUNK], *keys)
        return out.reshape(self.dims)

    def expand(self, key: Tensor) -> Tensor:
        # As a node, since calling it would make a constant as large as the result.
        places = Reshape(self.dims)(Tensor.of(Node(Iota(math.prod(self.dims)))))
        return _bits(core.arithmetic.cast(places, UINT32), *_round_keys(key[0], key[1]))

    def must_record(self) -> bool:
        return not is_static(self.dims)
