"""ResNet with identity mappings (He and others, 2016): blocks activate before they convolve."""

from functools import partial

from kerasish import layers
from kerasish.applications.building import Design, relu
from kerasish.applications.imagenet_utils import centred_input as preprocess_input
from kerasish.applications.imagenet_utils import decode_predictions
from kerasish.applications.resnet import DEPTHS, normalized, stem
from kerasish.core import Tensor

__all__ = ["ResNet101V2", "ResNet152V2", "ResNet50V2", "decode_predictions", "preprocess_input"]


def _activated(x: Tensor, name: str) -> Tensor:
    return relu(normalized(x, f"{name}_bn"), f"{name}_relu")


def _block(x: Tensor, filters: int, stride: int, widens: bool, name: str) -> Tensor:
    shortcut, x = x, _activated(x, f"{name}_preact")
    if widens:
        shortcut = layers.Conv2D(4 * filters, 1, name=f"{name}_0_conv")(x)
    elif stride > 1:
        shortcut = layers.MaxPooling2D(1, stride)(shortcut)
    x = layers.Conv2D(filters, 1, use_bias=False, name=f"{name}_1_conv")(x)
    x = layers.ZeroPadding2D(1, name=f"{name}_2_pad")(_activated(x, f"{name}_1"))
    x = layers.Conv2D(filters, 3, stride, use_bias=False, name=f"{name}_2_conv")(x)
    x = layers.Conv2D(4 * filters, 1, name=f"{name}_3_conv")(_activated(x, f"{name}_2"))
    return layers.Add(name=f"{name}_out")([shortcut, x])


def _body(depth: int, x: Tensor, _: bool) -> Tensor:
    x = stem(x)
    for stage, blocks in enumerate(DEPTHS[depth], 2):
        for block in range(1, blocks + 1):
            # The published weights halve the image at the end of a stage, not at its start.
            stride = 2 if block == blocks and stage < 5 else 1
            x = _block(x, 16 << stage, stride, block == 1, f"conv{stage}_block{block}")
    return _activated(x, "post")


ResNet50V2, ResNet101V2, ResNet152V2 = (
    Design(f"resnet{n}v2", partial(_body, n)).function(f"ResNet{n}V2") for n in DEPTHS
)
