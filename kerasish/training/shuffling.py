"""The order of each pass over the data."""

import numpy as np

# Passes start this far apart in the generator's cycle; the golden ratio spreads them evenly.
_STRIDE = 0x9E3779B97F4A7C15F39CC0605CEDC835


class Shuffler:
    """Orders that depend on nothing but the seed and the pass, so that a run can be resumed."""

    def __init__(self, seed: int) -> None:
        self._bits = np.random.PCG64(seed)
        self._start = self._bits.state
        self._generator = np.random.Generator(self._bits)

    def order(self, size: int, number: int) -> np.ndarray:
        """The permutation of `range(size)` for pass `number`."""
        self._bits.state = self._start  # Far quicker than seeding a new generator.
        self._bits.advance(number * _STRIDE % 2**128)
        return self._generator.permutation(size)
