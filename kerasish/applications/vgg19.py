"""VGG with 19 layers of weights."""

from kerasish.applications.vgg16 import decode_predictions, design, preprocess_input

__all__ = ["VGG19", "decode_predictions", "preprocess_input"]

VGG19 = design("vgg19", 2, 2, 4, 4, 4).function("VGG19")
