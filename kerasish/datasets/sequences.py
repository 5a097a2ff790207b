"""What the IMDB and Reuters loaders do to their lists of word ranks."""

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

    def apply(self, seed: int | None, *parts: Pair) -> list[Pair]:
        """For each part, the shuffled texts that are short enough, and their labels."""
        shuffler = np.random.RandomState(seed)
        chosen = [self._chosen(x, y, shuffler.permutation(len(x))) for x, y in parts]
        # As in Keras, the very last index is dropped: programs size their embeddings by that.
        end = self.num_words or max(max(text, default=0) for x, _ in chosen for text in x)
        return [
            (np.fromiter((self._kept(text, end) for text in x), object, len(x)), y)
            for x, y in chosen
        ]

    def _chosen(
        self, x: np.ndarray, y: np.ndarray, order: np.ndarray
    ) -> tuple[list[list[int]], np.ndarray]:
        start = [] if self.start_char is None else [self.start_char]
        if self.maxlen:
            order = order[[len(start) + len(x[row]) < self.maxlen for row in order]]
            if not len(order):
                raise ValueError(f"No text is shorter than maxlen={self.maxlen}. Raise it.")
        return [start + [rank + self.index_from for rank in x[row]] for row in order], y[order]

    def _kept(self, words: list[int], end: int) -> list[int]:
        low, unknown = self.skip_top, self.oov_char
        if unknown is None:
            return [word for word in words if low <= word < end]
        return [word if low <= word < end else unknown for word in words]
