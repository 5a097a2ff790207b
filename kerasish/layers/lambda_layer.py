"""Layers that are just a function."""

import inspect
from collections.abc import Callable
from typing import Any

from kerasish import tree
from kerasish.layers.layer import Layer
from kerasish.layers.signatures import map_shapes
from kerasish.serialization import serialize


class Identity(Layer):
    """Returns its inputs."""

    supports_masking = True

    def call(self, inputs: Any) -> Any:
        return inputs


class Lambda(Layer):
    """Applies `function(inputs, **arguments)`, with `mask` and `training` if it names them.

    `output_shape` is a shape without the batch axis, or a function of the input's shape. It is
    only needed if `function` cannot run on made-up inputs. `mask` is the outputs' mask, or a
    function of `(inputs, mask)` that gives it.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        output_shape: Any = None,
        mask: Any = None,
        arguments: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not callable(function):
            raise TypeError(f"Lambda expects a function, but received {function!r:.100}.")
        self.function, self.output_shape, self.mask = function, output_shape, mask
        self.arguments = dict(arguments or {})
        self.supports_masking = mask is not None
        try:
            names = set(list(inspect.signature(function).parameters)[1:])
        except ValueError:  # Some built-in functions have no signature.
            names = set()
        self._takes_mask, self._takes_training = "mask" in names, "training" in names

    def call(self, inputs: Any, mask: Any = None, training: bool | None = None) -> Any:
        context = {"mask": mask} if self._takes_mask else {}
        if self._takes_training and (training is not None or "training" not in self.arguments):
            context["training"] = training
        return self.function(inputs, **self.arguments | context)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask

    def compute_output_shape(self, input_shape: Any) -> Any:
        if self.output_shape is None:
            return super().compute_output_shape(input_shape)
        if callable(self.output_shape):
            return self.output_shape(input_shape)
        batch = tree.flatten(input_shape)[0]
        return map_shapes(lambda shape: (batch, *shape), self.output_shape)

    def _knows_output_shape(self) -> bool:
        return self.output_shape is not None or (
            type(self).compute_output_shape is not Lambda.compute_output_shape
        )

    def _own_config(self, names: list[str]) -> dict[str, Any]:
        config = super()._own_config(names)
        return {name: value for name, value in config.items() if value is not None}

    def _config_value(self, name: str) -> Any:
        return serialize(self.function) if name == "function" else super()._config_value(name)
