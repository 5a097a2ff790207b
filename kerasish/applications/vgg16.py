"""VGG (Simonyan and Zisserman, 2014): blocks of 3x3 convolutions."""

from kerasish import layers
from kerasish.applications.building import Design
from kerasish.applications.imagenet_utils import caffe_input as preprocess_input
from kerasish.applications.imagenet_utils import decode_predictions
from kerasish.core import Tensor

__all__ = ["VGG16", "decode_predictions", "preprocess_input"]


def _neck(x: Tensor) -> Tensor:
    x = layers.Dense(4096, "relu", name="fc1")(layers.Flatten(name="flatten")(x))
    return layers.Dense(4096, "relu", name="fc2")(x)


def design(name: str, *depths: int) -> Design:
    """The network whose five blocks have these numbers of convolutions."""

    def body(x: Tensor, _: bool) -> Tensor:
        for block, depth in enumerate(depths, 1):
            for number in range(1, depth + 1):
                filters, label = min(32 << block, 512), f"block{block}_conv{number}"
                x = layers.Conv2D(filters, 3, padding="same", activation="relu", name=label)(x)
            x = layers.MaxPooling2D(2, 2, name=f"block{block}_pool")(x)
        return x

    return Design(name, body, neck=_neck, names_pools=False)


VGG16 = design("vgg16", 2, 2, 3, 3, 3).function("VGG16")
