"""Layers that keep the greatest or the mean element of windows."""

from typing import Any

from kerasish import ops
from kerasish.core import Tensor
from kerasish.layers.spatial import Spatial
from kerasish.ops.windows import checked_padding, per_axis


class Pooling(Spatial):
    """Windows of `pool_size`, which by default lie side by side."""

    def __init__(
        self,
        pool_size: Any,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.pool_size = per_axis("pool_size", pool_size, self.rank)
        self.strides = per_axis("strides", pool_size if strides is None else strides, self.rank)
        self.padding = checked_padding(padding)
        self._keep_format(data_format)


class MaxPooling(Pooling):
    """The greatest element of each window."""

    def __init__(
        self,
        pool_size: Any = 2,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, data_format, name, **kwargs)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.max_pool(inputs, self.pool_size, self.strides, self.padding, self.data_format)


class AveragePooling(Pooling):
    """The mean of each window, in which padding does not count."""

    def call(self, inputs: Tensor) -> Tensor:
        window = self.pool_size, self.strides, self.padding
        return ops.average_pool(inputs, *window, self.data_format)


class AdaptivePooling(Spatial):
    """As many windows as `output_size` says, whatever the size of the inputs."""

    def __init__(self, output_size: Any, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.output_size = per_axis("output_size", output_size, self.rank)
        self._keep_format(data_format)


class AdaptiveMaxPooling(AdaptivePooling):
    """`ops.adaptive_max_pool` as a layer."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.adaptive_max_pool(inputs, self.output_size, self.data_format)


class AdaptiveAveragePooling(AdaptivePooling):
    """`ops.adaptive_average_pool` as a layer."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.adaptive_average_pool(inputs, self.output_size, self.data_format)


class MaxPooling1D(MaxPooling):
    """The greatest element of each window on `(batch, steps, channels)`."""

    rank = 1


class MaxPooling2D(MaxPooling):
    """The greatest element of each window on `(batch, height, width, channels)`."""

    rank = 2


class MaxPooling3D(MaxPooling):
    """The greatest element of each window on `(batch, depth, height, width, channels)`."""

    rank = 3


class AveragePooling1D(AveragePooling):
    """The mean of each window on `(batch, steps, channels)`."""

    rank = 1


class AveragePooling2D(AveragePooling):
    """The mean of each window on `(batch, height, width, channels)`."""

    rank = 2


class AveragePooling3D(AveragePooling):
    """The mean of each window on `(batch, depth, height, width, channels)`."""

    rank = 3


class AdaptiveMaxPooling1D(AdaptiveMaxPooling):
    """The maxima of `output_size` windows that cover `(batch, steps, channels)`."""

    rank = 1


class AdaptiveMaxPooling2D(AdaptiveMaxPooling):
    """The maxima of `output_size` windows that cover `(batch, height, width, channels)`."""

    rank = 2


class AdaptiveMaxPooling3D(AdaptiveMaxPooling):
    """The maxima of `output_size` windows that cover `(batch, depth, height, width, channels)`."""

    rank = 3


class AdaptiveAveragePooling1D(AdaptiveAveragePooling):
    """The means of `output_size` windows that cover `(batch, steps, channels)`."""

    rank = 1


class AdaptiveAveragePooling2D(AdaptiveAveragePooling):
    """The means of `output_size` windows that cover `(batch, height, width, channels)`."""

    rank = 2


class AdaptiveAveragePooling3D(AdaptiveAveragePooling):
    """The means of `output_size` windows that cover `(batch, depth, height, width, channels)`."""

    rank = 3


MaxPool1D, MaxPool2D, MaxPool3D = MaxPooling1D, MaxPooling2D, MaxPooling3D
AvgPool1D, AvgPool2D, AvgPool3D = AveragePooling1D, AveragePooling2D, AveragePooling3D
