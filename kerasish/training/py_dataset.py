"""The base class for data that is loaded one batch at a time."""

from collections.abc import Iterator
from itertools import count
from typing import Any


class PyDataset:
    """Batches by index. Subclasses define `__getitem__`, and `__len__` or `num_batches`.

    A batch is `(x, y)` or `(x, y, sample_weight)`, or just inputs for `predict`. With more than
    one of `workers`, threads load up to `max_queue_size` batches ahead, and keep their order.
    """

    # Defaults for the subclasses that never call this constructor.
    workers = 1
    use_multiprocessing = False
    max_queue_size = 10

    def __init__(
        self, workers: int = 1, use_multiprocessing: bool = False, max_queue_size: int = 10
    ) -> None:
        self.workers = workers
        self.use_multiprocessing = use_multiprocessing
        self.max_queue_size = max_queue_size

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError(
            f"Give {type(self).__name__} a `__getitem__(self, index)` that returns one batch."
        )

    def __iter__(self) -> Iterator[Any]:
        indices = count() if self.num_batches is None else range(self.num_batches)
        return (self[index] for index in indices)

    @property
    def num_batches(self) -> int | None:
        """How many batches there are, or `None` if they never end."""
        length = getattr(self, "__len__", None)
        return length() if length else None

    def on_epoch_begin(self) -> None:
        """Called before each epoch's batches are loaded."""

    def on_epoch_end(self) -> None:
        """Called after each epoch: the place to reshuffle."""


Sequence = PyDataset
