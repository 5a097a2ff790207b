"""Hands a new `kernel_regularizer`, `bias_constraint` or the like to weights that exist."""

from typing import Any

from kerasish import constraints, regularizers
from kerasish.core.errors import notify
from kerasish.serialization import is_ours
from kerasish.serialization.configurable import parameters

SUFFIXES = "_regularizer", "_constraint"
_FAMILIES: dict[str, Any] = {"regularizer": regularizers, "constraint": constraints}


def changed(layer: Any, name: str, value: Any) -> Any:
    """Applies a new value of the attribute `name`, and returns what the layer is to keep."""
    kind, _, option = name.rpartition("_")
    weights, makers = layer._own("variable"), filter(is_ours, type(layer).__mro__)
    if is_ours(type(layer)) or any(name in parameters(cls) for cls in makers):
        value = _FAMILIES[option].get(value)
        # The one kernel of a depthwise convolution is just "kernel".
        kinds = (kind, "kernel") if kind == "depthwise" else (kind,)
        for weight in weights:
            if weight.name.partition("_")[0] in kinds:
                setattr(weight, option, value)
        for projection in getattr(layer, "_projections", ()):
            setattr(projection, name, value)
    elif value is not vars(layer)[name] and (value is None or callable(value)) and layer.weights:
        # Only the user knows what their `build` did with it, and `call` may read it too.
        notify(
            f"Layer {layer.name!r} has made its weights, so a new `{name}` does not reach them. "
            f"To change that of a weight, set `weight.{option}`."
        )
    return value
