"""The base of layers that add something to another layer."""

from typing import Any

from kerasish.layers.layer import Layer


def build_inner(layer: Any, input_shape: Any) -> None:
    """Builds a wrapped layer or a cell. One without a `build` is left to its first call."""
    if isinstance(layer, Layer) and not layer.built and type(layer).build is not Layer.build:
        layer.build(input_shape)


class Wrapper(Layer):
    """Holds `layer`, builds it, and has it in its config. A subclass writes `call`."""

    def __init__(self, layer: Any, **kwargs: Any) -> None:
        if not isinstance(layer, Layer):
            raise ValueError(f"Received layer={layer!r:.100}, but expected a layer.")
        kwargs.setdefault("dtype", layer.dtype_policy)
        super().__init__(**kwargs)
        self.layer: Any = layer

    def build(self, input_shape: Any = None) -> None:
        build_inner(self.layer, input_shape)
