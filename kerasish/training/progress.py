"""What a model remembers of its training besides its variables, so that it can go on exactly."""

from typing import Any

import numpy as np

from kerasish import random


class Progress:
    """The place in the sequence of shuffles, the global generator, and the checkpoints' scores.

    `state` and `restore` carry it to a file and back, as plain data for JSON.
    """

    def __init__(self) -> None:
        # The best value of each ModelCheckpoint, and whether those came from a file.
        self.scores: dict[str, float] = {}
        self.is_restored = False
        self.restart()

    def restart(self) -> None:
        """Makes the next `fit` a new run."""
        self.seed: int | None = None
        # Epoch `e` of the current `fit` is pass `offset + e` of the run, which has had `passes`.
        self.offset = self.passes = 0
        self._seedings = random.seedings
        self._first_key: list[int] | None = None
        self._restored_key: list[int] | None = None

    def begin(self, initial_epoch: int, shuffle: bool) -> None:
        """Starts a `fit`. It goes on from the one before, unless the user has set a seed since."""
        if initial_epoch == 0:
            if self._seedings != random.seedings:
                self.restart()
            self.offset = self.passes
        self._seedings = random.seedings
        if shuffle and self.seed is None:
            self.seed = random.fresh_seed()
        # Only now, so that loading a model changes nothing else in the program.
        if self._restored_key is not None:
            random.global_generator.state.assign(np.array(self._restored_key, np.uint32))
        self._first_key, self._restored_key = _global_key(), None

    def state(self) -> dict[str, Any]:
        """The global generator is part of it only if it has been drawn from since `fit` began."""
        key = self._restored_key
        if self._first_key not in (None, _global_key()):
            key = _global_key()
        numbers = {"seed": self.seed, "offset": self.offset, "passes": self.passes}
        return numbers | {"global_key": key, "scores": dict(self.scores)}

    def restore(self, state: dict[str, Any]) -> None:
        """Takes a `state`. Raises ValueError, and changes nothing, if it cannot be one."""
        match state:
            case {
                "seed": int() | None as seed,
                "offset": int(offset),
                "passes": int(passes),
                "global_key": [int(), int()] | None as key,
                "scores": dict(scores),
            } if all(0 <= n < 2**32 for n in (seed or 0, offset, passes, *(key or ()))) and all(
                isinstance(score, float) for score in scores.values()
            ):
                self.restart()
                self.seed, self.offset, self.passes = seed, offset, passes
                self._restored_key, self.scores, self.is_restored = key, dict(scores), True
            case _:
                raise ValueError(f"The saved state of training is damaged: {state!r:.200}.")

    __getstate__, __setstate__ = state, restore


def _global_key() -> list[int]:
    return random.global_generator.state.concrete().tolist()
