"""What the IMDB and Reuters loaders do to their lists of word ranks."""

import math
from dataclasses import dataclass

import numpy as np

from kerasish.datasets.tables import Pair


@dataclass
class Encoding:
    """The loaders' arguments of these names."""

    num_words: int | None
    skip_top: int
    maxlen: int | None
    start_char: int | None
    oov_char: int | None
    index_from: int

    def apply(self, x: np.ndarray, y: np.ndarray, shuffler: np.random.RandomState) -> Pair:
        """The shuffled texts that are short enough, as an array of lists, and their labels."""
        start = [] if self.start_char is None else [self.start_char]
        order = shuffler.permutation(len(x))
        if self.maxlen:
            order = order[[len(start) + len(x[row]) < self.maxlen for row in order]]
            if not len(order):
                raise ValueError(f"No text is shorter than maxlen={self.maxlen}. Raise it.")
        texts = (self._kept(start + [rank + self.index_from for rank in x[row]]) for row in order)
        return np.fromiter(texts, object, len(order)), y[order]

    def _kept(self, words: list[int]) -> list[int]:
        low, high, unknown = self.skip_top, self.num_words or math.inf, self.oov_char
        if unknown is None:
            return [word for word in words if low <= word < high]
        return [word if low <= word < high else unknown for word in words]
