"""`keras.applications`: published image classifiers, which take Keras's weights."""

import sys
from types import ModuleType
from typing import NoReturn

from kerasish.applications import (
    efficientnet,
    imagenet_utils,
    inception_v3,
    mobilenet_v2,
    resnet,
    resnet50,
    resnet_v2,
    vgg16,
    vgg19,
    xception,
)
from kerasish.applications.efficientnet import (
    EfficientNetB0,
    EfficientNetB1,
    EfficientNetB2,
    EfficientNetB3,
    EfficientNetB4,
    EfficientNetB5,
    EfficientNetB6,
    EfficientNetB7,
)
from kerasish.applications.inception_v3 import InceptionV3
from kerasish.applications.mobilenet_v2 import MobileNetV2
from kerasish.applications.resnet import ResNet50, ResNet101, ResNet152
from kerasish.applications.resnet_v2 import ResNet50V2, ResNet101V2, ResNet152V2
from kerasish.applications.vgg16 import VGG16
from kerasish.applications.vgg19 import VGG19
from kerasish.applications.xception import Xception
from kerasish.lazy import offered
from kerasish.left_out import refuse

_LEFT_OUT = "ConvNeXt", "DenseNet", "EfficientNetV2", "InceptionResNetV2", "MobileNet", "NASNet"


def _refuse(name: str) -> NoReturn:
    if name.startswith((*_LEFT_OUT, "preprocess_input", "decode_predictions")):
        refuse(
            name,
            "This application is left out. Use a VGG, ResNet, MobileNetV2, EfficientNetB0 to B7, "
            "Xception or InceptionV3, or save the model with Keras and open it with `load_model`",
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__getattr__ = _refuse
# Importing from one of their modules says so too.
_MODULES = "convnext densenet efficientnet_v2 inception_resnet_v2 mobilenet mobilenet_v3 nasnet"
for _name in _MODULES.split():
    _module = globals()[_name] = ModuleType(f"{__name__}.{_name}")
    sys.modules[_module.__name__] = _module
    vars(_module)["__getattr__"] = _refuse

_OFFERED = "efficientnet imagenet_utils inception_v3 mobilenet_v2 resnet resnet50 resnet_v2"
__all__ = offered(globals(), *_OFFERED.split(), "vgg16", "vgg19", "xception", without="refuse")
