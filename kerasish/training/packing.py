"""A batch as `train_step` receives it: `x`, `(x, y)` or `(x, y, sample_weight)`."""

from typing import Any


def pack_x_y_sample_weight(x: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """The shortest form of a batch. A list or tuple of inputs alone becomes `(x,)`."""
    if sample_weight is not None:
        return x, y, sample_weight
    if y is not None:
        return x, y
    return (x,) if isinstance(x, (tuple, list)) else x


def unpack_x_y_sample_weight(data: Any) -> tuple[Any, Any, Any]:
    """`(x, y, sample_weight)` from any form of a batch, with `None` for what it lacks."""
    if not isinstance(data, (tuple, list)):
        return data, None, None
    if not 1 <= len(data) <= 3:
        raise ValueError(
            f"Received data with {len(data)} parts, but expected x, (x, y) or "
            "(x, y, sample_weight). Group several inputs in a list or dict of their own."
        )
    padded = [*data, None, None]
    return padded[0], padded[1], padded[2]
