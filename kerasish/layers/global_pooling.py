"""Layers that keep one number for each channel."""

from typing import Any

from kerasish import ops, tree
from kerasish.core import Tensor
from kerasish.layers.spatial import Spatial
from kerasish.ops.tensors import as_float, widened


class GlobalPooling(Spatial):
    """Reduces the spatial axes, which remain with size 1 if `keepdims`."""

    def __init__(
        self, data_format: str | None = None, keepdims: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.keepdims = keepdims
        self._keep_format(data_format)


class GlobalMaxPooling(GlobalPooling):
    """The greatest element of each channel."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.max(inputs, self._space_axes, self.keepdims)


class GlobalAveragePooling(GlobalPooling):
    """The mean of each channel."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.mean(inputs, self._space_axes, self.keepdims)


class GlobalMaxPooling1D(GlobalMaxPooling):
    """The greatest element of each channel of `(batch, steps, channels)`."""

    rank = 1


class GlobalMaxPooling2D(GlobalMaxPooling):
    """The greatest element of each channel of `(batch, height, width, channels)`."""

    rank = 2


class GlobalMaxPooling3D(GlobalMaxPooling):
    """The greatest element of each channel of `(batch, depth, height, width, channels)`."""

    rank = 3


class GlobalAveragePooling1D(GlobalAveragePooling):
    """The mean of each channel of `(batch, steps, channels)` over the steps that are not masked.

    A row with no such step gives zeros.
    """

    rank = 1

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        if mask is None:
            return super().call(inputs)
        x = as_float(inputs)
        kept = ops.expand_dims(ops.cast(tree.flatten(mask)[0], "bool"), self._channel_axis)
        total = ops.sum(ops.where(kept, widened(x), 0), self._space_axes, self.keepdims)
        count = ops.sum(ops.cast(kept, total.dtype), self._space_axes, self.keepdims)
        return ops.cast(total * (1 / ops.maximum(count, 1)), x.dtype)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None


class GlobalAveragePooling2D(GlobalAveragePooling):
    """The mean of each channel of `(batch, height, width, channels)`."""

    rank = 2


class GlobalAveragePooling3D(GlobalAveragePooling):
    """The mean of each channel of `(batch, depth, height, width, channels)`."""

    rank = 3


GlobalMaxPool1D = GlobalMaxPooling1D
GlobalMaxPool2D = GlobalMaxPooling2D
GlobalMaxPool3D = GlobalMaxPooling3D
GlobalAvgPool1D = GlobalAveragePooling1D
GlobalAvgPool2D = GlobalAveragePooling2D
GlobalAvgPool3D = GlobalAveragePooling3D
