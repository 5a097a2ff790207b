"""The base of layers that add something to another layer."""

from typing import Any

from kerasish.layers.layer import Layer


class Wrapper(Layer):
    """Holds `layer`, builds it, and has it in its config. A subclass writes `call`."""

    def __init__(self, layer: Any, **kwargs: Any) -> None:
        if not isinstance(layer, Layer):
            raise ValueError(f"Received layer={layer!r:.100}, but expected a layer.")
        kwargs.setdefault("dtype", layer.dtype_policy)
        super().__init__(**kwargs)
        self.layer: Any = layer

    def build(self, input_shape: Any = None) -> None:
        # A layer without a `build` of its own is built by its first call.
        if not self.layer.built and type(self.layer).build is not Layer.build:
            self.layer.build(input_shape)
