"""Draws a few of many classes, and scores only those and the true ones."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kerasish.core import Spec, Tensor, convert
from kerasish.core.arithmetic import cast, concatenate, where
from kerasish.core.dtypes import FLOAT32, INT64
from kerasish.core.primitives.checks import check
from kerasish.core.primitives.host import HostCall
from kerasish.ops import reductions
from kerasish.ops.elementwise import expm1, log, log1p
from kerasish.ops.linalg import flipped
from kerasish.ops.tensors import largest, stop_gradient


class Candidates(NamedTuple):
    """The drawn classes, and how often a draw is expected to hold each true and each drawn one."""

    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


@dataclass(frozen=True)
class _Draw:
    """`count` classes, and after them the number of draws that they took."""

    count: int
    is_unique: bool

    def __call__(self, key: np.ndarray, chances: np.ndarray) -> np.ndarray:
        generator, totals = np.random.default_rng(key), chances.cumsum()
        if self.is_unique and self.count > (possible := np.count_nonzero(chances)):
            raise ValueError(f"Cannot draw {self.count} unique classes from {possible}.")
        if not self.is_unique:
            marks = generator.random(self.count) * totals[-1]
            return np.append(totals.searchsorted(marks, "right"), self.count)
        # Each class first turns up after an exponential wait. Repeats only add to the draws.
        with np.errstate(divide="ignore"):
            waits = generator.exponential(size=len(chances)) / chances
        first = np.argpartition(waits, self.count - 1)[: self.count]
        first = first[np.argsort(waits[first])]
        unseen = 1 - (chances[first].cumsum() - chances[first]) / totals[-1]
        return np.append(first, generator.geometric(unseen.clip(1e-15, 1)).sum())


def checked_classes(classes: Any, each_row: int, count: int) -> Tensor:
    """`classes` as rows of `each_row` integers below `count`."""
    x = cast(convert(classes), INT64)
    if x.shape[1:] != (each_row,):
        raise ValueError(f"The true classes have shape {x.shape}; expected (batch, {each_row}).")
    fix = f"Number the classes from 0 to {count - 1}."
    return check(x, (x >= 0) & (x < count), "Received the class {value}", fix)


def draw(classes: Tensor, count: int, is_unique: bool, chances: Tensor, key: Tensor) -> Candidates:
    """`count` classes, drawn with these `chances` by a generator that starts from `key`."""
    drawn = HostCall(_Draw(count, is_unique), Spec((count + 1,), INT64), False)(key, chances)
    tries = cast(drawn[-1], chances.dtype)

    def expected(chosen: Tensor) -> Tensor:
        chance = chances[chosen]
        return cast(where(tries == count, chance * count, -expm1(tries * log1p(-chance))), FLOAT32)

    return Candidates(drawn[:-1], expected(classes), expected(drawn[:-1]))


def sampled_logits(
    weights: Tensor, biases: Tensor, classes: Tensor, x: Tensor, drawn: Any, drops_hits: bool
) -> Tensor:
    """The logits of each row's true classes and then of the drawn ones, less their log-chances."""
    others, own_counts, other_counts = map(stop_gradient, drawn)
    own = reductions.sum(x[:, None] * weights[classes], -1) + biases[classes]
    rest = x @ flipped(weights[others]) + biases[others] - log(cast(other_counts, x.dtype))
    if drops_hits:
        rest = where(reductions.any(classes[..., None] == others, 1), -largest(x.dtype), rest)
    return concatenate([own - log(cast(own_counts, x.dtype)), rest], 1)
