"""Checks that the arguments of many layers share."""

from collections.abc import Iterable
from inspect import unwrap
from typing import Any

from kerasish.core import Shape
from kerasish.core.shapes import normalize_axis


def positive_integer(name: str, value: Any) -> int:
    """`value`, if it is a whole number from 1."""
    if not hasattr(value, "__index__") or value < 1:
        raise ValueError(f"Received {name}={value!r}, but expected a positive integer.")
    return int(value)


def not_negative(name: str, value: Any) -> Any:
    """`value`, if it is a number from 0."""
    if value is None or not value >= 0:
        raise ValueError(f"Received {name}={value!r}, but expected a number that is at least 0.")
    return value


def share(name: str, value: Any) -> Any:
    """`value`, if it is a number from 0 to 1."""
    if not 0 <= value <= 1:
        raise ValueError(f"Received {name}={value}, but expected a share from 0 to 1.")
    return value


def known_sizes(layer: Any, shape: Shape, axes: Iterable[int]) -> tuple[int, ...]:
    """The sizes of `axes`, on which the shapes of the layer's weights depend."""
    sizes = []
    for axis in axes:
        if (size := shape[normalize_axis(axis, len(shape))]) is None:
            raise ValueError(
                f"Layer {layer.name!r} needs the size of axis {axis} to make its weights, but "
                f"received shape {tuple(shape)}. Give that size in `Input(shape)`."
            )
        sizes.append(size)
    return tuple(sizes)


def refuse_overrides(layer: Any, *private: str) -> None:
    """Raises if a subclass has one of Keras's `private` methods, which would never be called."""
    for name in private:
        if hasattr(type(layer), name) and name not in unwrap(layer.call).__code__.co_names:
            raise NotImplementedError(
                f"{type(layer).__name__} overrides `{name}`, a private method of Keras's that "
                "kerasish does not call. Override `call`, and call it from there."
            )
