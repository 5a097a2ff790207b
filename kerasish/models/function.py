"""`Operation` and `Function`: a computation, and a graph of them, that cast nothing."""

from typing import Any

from kerasish import tree
from kerasish.core import Tensor
from kerasish.core.graph import ancestors
from kerasish.core.tracing import node_of
from kerasish.layers.input_layer import InputLayer
from kerasish.layers.keras_tensor import is_keras_tensor
from kerasish.layers.layer import Layer
from kerasish.models.layer_graph import layer_behind
from kerasish.models.model import Model


class Operation(Layer):
    """An op of your own, written in `call`. Its operands keep their dtypes."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name, autocast=False)

    def _own_config(self, names: list[str]) -> dict[str, Any]:
        return {"name": self.name}


class Function(Model):
    """Computes the symbolic `outputs` from values for the symbolic `inputs`, in any structures."""

    _unwrapped = ()

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None) -> None:
        super().__init__(inputs, outputs, name=name)

    def get_config(self) -> dict[str, Any]:
        return {key: value for key, value in super().get_config().items() if key != "trainable"}


def get_source_inputs(tensor: Any) -> list[Tensor]:
    """The `Input`s from which a symbolic tensor is computed. Any other is its own source."""
    if not is_keras_tensor(tensor):
        return tree.flatten(tensor)
    layers = map(layer_behind, ancestors([node_of(tensor)]))
    return [layer.output for layer in layers if isinstance(layer, InputLayer)] or [tensor]
