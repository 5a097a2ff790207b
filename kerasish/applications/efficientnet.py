"""EfficientNet (Tan and Le, 2019): one network, scaled in width, depth and resolution."""

import math
from functools import partial
from typing import Any

from kerasish import layers
from kerasish.applications.building import (
    Design,
    averaged,
    channel_axis,
    multiple_of_eight,
    normalized,
    padded_for_stride,
)
from kerasish.applications.imagenet_utils import DEVIATION, decode_predictions
from kerasish.core import Tensor

__all__ = [
    "EfficientNetB0", "EfficientNetB1", "EfficientNetB2", "EfficientNetB3", "EfficientNetB4",
    "EfficientNetB5", "EfficientNetB6", "EfficientNetB7", "decode_predictions", "preprocess_input",
]  # fmt: skip

# The kernel, the channels, the number of blocks and the first stride of each stage.
_STAGES = [
    (3, 16, 1, 1), (3, 24, 2, 2), (5, 40, 2, 2), (3, 80, 3, 2), (5, 112, 3, 1), (5, 192, 4, 2),
    (3, 320, 1, 1),
]  # fmt: skip
# The width, the depth, the size of an image and the rate of the last dropout, from B0 on.
_SCALES = [
    (1.0, 1.0, 224, 0.2), (1.0, 1.1, 240, 0.2), (1.1, 1.2, 260, 0.3), (1.2, 1.4, 300, 0.3),
    (1.4, 1.8, 380, 0.4), (1.6, 2.2, 456, 0.4), (1.8, 2.6, 528, 0.5), (2.0, 3.1, 600, 0.5),
]  # fmt: skip


def _initializer(scale: float, distribution: str) -> dict[str, Any]:
    """A config, so that each layer makes an initializer with a seed of its own."""
    config = {"scale": scale, "mode": "fan_out", "distribution": distribution}
    return {"class_name": "VarianceScaling", "config": config}


_KERNELS = _initializer(2.0, "truncated_normal")
_convolution = partial(layers.Conv2D, kernel_initializer=_KERNELS)
_pointwise = partial(_convolution, kernel_size=1, padding="same")


def _activated(x: Tensor, name: str) -> Tensor:
    return layers.Activation("silu", name=f"{name}_activation")(normalized(x, f"{name}_bn"))


def _excited(x: Tensor, squeezed: int, name: str) -> Tensor:
    """Each channel times a gate, which is worked out from the means of all channels."""
    channels = x.dims[channel_axis()]
    shape = (1, 1, channels) if channel_axis() == 3 else (channels, 1, 1)
    gate = layers.GlobalAveragePooling2D(name=f"{name}_squeeze")(x)
    gate = layers.Reshape(shape, name=f"{name}_reshape")(gate)
    gate = _pointwise(squeezed, activation="silu", name=f"{name}_reduce")(gate)
    gate = _pointwise(channels, activation="sigmoid", name=f"{name}_expand")(gate)
    return layers.Multiply(name=f"{name}_excite")([x, gate])


def _block(inputs: Tensor, kernel: int, filters: int, stride: int, drop: float, name: str) -> Any:
    x, channels = inputs, int(inputs.dims[channel_axis()])
    if not name.startswith("block1"):
        x = _pointwise(6 * channels, use_bias=False, name=f"{name}_expand_conv")(x)
        x = _activated(x, f"{name}_expand")
    x = x if stride == 1 else padded_for_stride(x, kernel, f"{name}_dwconv_pad")
    options: Any = {"use_bias": False, "depthwise_initializer": _KERNELS, "name": f"{name}_dwconv"}
    x = layers.DepthwiseConv2D(kernel, stride, "same" if stride == 1 else "valid", **options)(x)
    x = _excited(_activated(x, name), max(1, channels // 4), f"{name}_se")
    x = _pointwise(filters, use_bias=False, name=f"{name}_project_conv")(x)
    x = normalized(x, f"{name}_project_bn")
    if (stride, channels) != (1, filters):
        return x
    x = layers.Dropout(drop, noise_shape=(None, 1, 1, 1), name=f"{name}_drop")(x)
    return layers.Add(name=f"{name}_add")([x, inputs])


def _body(width: float, depth: float, x: Tensor, is_pretrained: bool) -> Tensor:
    x = layers.Rescaling(1 / 255)(x)
    x = layers.Normalization(channel_axis())(x)
    if is_pretrained:  # The public files hold the deviations where the variances belong.
        x = layers.Rescaling((1 / DEVIATION**0.5).tolist())(x)
    x = padded_for_stride(x, 3, "stem_conv_pad")
    x = _convolution(multiple_of_eight(32 * width), 3, 2, use_bias=False, name="stem_conv")(x)
    x = _activated(x, "stem")
    blocks = [
        (kernel, multiple_of_eight(filters * width), 1 if n else stride, f"{stage}{chr(97 + n)}")
        for stage, (kernel, filters, count, stride) in enumerate(_STAGES, 1)
        for n in range(math.ceil(count * depth))
    ]
    for number, (kernel, filters, stride, label) in enumerate(blocks):
        x = _block(x, kernel, filters, stride, 0.2 * number / len(blocks), f"block{label}")
    x = _pointwise(multiple_of_eight(1280 * width), use_bias=False, name="top_conv")(x)
    return _activated(x, "top")


def _application(number: int) -> Any:
    width, depth, size, rate = _SCALES[number]

    def neck(x: Tensor) -> Tensor:
        return layers.Dropout(rate, name="top_dropout")(averaged(x))

    body, last = partial(_body, width, depth), _initializer(1 / 3, "uniform")
    design = Design(f"efficientnetb{number}", body, size, neck=neck, initializer=last)
    return design.function(f"EfficientNetB{number}")


EfficientNetB0, EfficientNetB1, EfficientNetB2, EfficientNetB3 = map(_application, range(4))
EfficientNetB4, EfficientNetB5, EfficientNetB6, EfficientNetB7 = map(_application, range(4, 8))


def preprocess_input(x: Any, data_format: str | None = None) -> Any:
    """`x` as it is, since these models take values from 0 to 255."""
    return x
