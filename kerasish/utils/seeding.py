"""One seed for everything."""

import random

import numpy as np

from kerasish.random import set_seed


def set_random_seed(seed: int) -> None:
    """Seeds Python, NumPy and kerasish: initial weights, dropout and shuffles then repeat."""
    if not isinstance(seed, (int, np.integer)) or not 0 <= seed < 2**32:
        raise ValueError(f"Received seed={seed!r}, but expected an integer from 0 to 2**32 - 1.")
    random.seed(int(seed))
    np.random.seed(seed)
    set_seed(int(seed))
