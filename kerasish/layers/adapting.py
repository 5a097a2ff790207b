"""What the layers that learn from data with `adapt` share."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, NoReturn

from kerasish.core import Tensor
from kerasish.layers.inputs import is_numbers, is_texts


def batches_of(data: Any) -> Iterable[Any]:
    """An array, frame or list as one batch, or else the batches of `data`. Of `(x, y)`, `x`."""
    if hasattr(data, "shape") or is_numbers(data) or is_texts(data):
        return [data.concrete() if type(data) is Tensor else data]
    batches = data
    if hasattr(data, "__getitem__") and hasattr(data, "__len__") and not hasattr(data, "keys"):
        batches = (data[index] for index in range(len(data)))
    return (x[0] if isinstance(x, tuple) and not is_numbers(x) else x for x in batches)


def refuse_unadapted(*arguments: Any) -> NoReturn:
    """Raises for the layer whose name comes last. As a node of a graph, it waits for real data."""
    raise ValueError(
        f"Layer {arguments[-1]!r} has not seen any data yet. Call its `adapt` first, or give it "
        "a vocabulary or boundaries."
    )


class Adaptable:
    """Gives `adapt` to a layer that can gather statistics a batch at a time."""

    name: str
    reset_state: Callable[[], None]
    update_state: Callable[[Any], None]
    finalize_state: Callable[[], None]

    def adapt(self, data: Any, steps: int | None = None) -> None:
        """Learns afresh from an array, a list, a column of a frame, or an iterable of batches.

        Of a `Dataset` or another iterable, it reads at most `steps` batches, one at a time.
        """
        if steps is None and hasattr(data, "cardinality") and data.cardinality() == -1:
            raise ValueError("`adapt` received a Dataset that never ends. Give `steps`.")
        self.reset_state()
        count = 0
        try:
            for batch in islice(batches_of(data), steps):
                self.update_state(batch)
                count += 1
            if not count:
                raise ValueError(f"Layer {self.name!r} received no data to adapt to.")
            self.finalize_state()
        finally:
            self.reset_state()
