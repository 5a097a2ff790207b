"""The public files of ImageNet weights, which are kept in Keras's cache under its names."""

import re

from kerasish.saving import efficientnet
from kerasish.utils.downloads import get_file

HOST = "https://storage.googleapis.com/"
_ORDER = "weights_tf_dim_ordering_tf_kernels"
# The MD5 of the file with the top, and of that without it.
HASHES = {
    "vgg16": ("64373286793e3c8b2b4e3219cbf3544b", "6d6bbae143d832006294945121d1f1fc"),
    "vgg19": ("cbe5617147190e668d6c5d5026f83318", "253f8cb515780f3b799900260a226db6"),
    "resnet50": ("2cb95161c43110f7111970584f804107", "4d473c1dd8becc155b73f8504c6f6626"),
    "resnet101": ("f1aeb4b969a6efcfb50fad2f0c20cfc5", "88cf7a10940856eca736dc7b7e228a21"),
    "resnet152": ("100835be76be38e30d865e96f2aaae62", "ee4c566cf9a93f14d82f913c2dc6dd0c"),
    "resnet50v2": ("3ef43a0b657b3be2300d5770ece849e0", "fac2f116257151a9d068a22e544a4917"),
    "resnet101v2": ("6343647c601c52e1368623803854d971", "c0ed64b8031c3730f411d2eb4eea35b5"),
    "resnet152v2": ("a49b44d1979771252814e80f8ec446f9", "ed17cf2e0169df9d443503ef94b23b33"),
    "xception": ("0a58e3b7378bc2990ea3b43d5981f1f6", "b0042744bf5b25fce3cb969f33bebb97"),
    "inception_v3": ("9a0d58056eeedaa3f26cb7ebd46da564", "bcbd6486424b2319ff4ef7d526e38f63"),
    **efficientnet.HASHES,
}
CLASS_INDEX_HASH = "c2c37ea517e94d9795004a39431a14cb"


def _fetched(folder: str, name: str, checksum: str | None) -> str:
    return get_file(name, f"{HOST}{folder}/{name}", file_hash=checksum, cache_subdir="models")


def weights(model: str, has_top: bool) -> str:
    """The path of a model's file."""
    ending, checksum = ".h5" if has_top else "_notop.h5", HASHES[model][not has_top]
    if model.startswith("efficientnet"):
        return _fetched("keras-applications", model + ending, checksum)
    family = re.sub("^resnet.*", "resnet", model)
    return _fetched(
        f"tensorflow/keras-applications/{family}", f"{model}_{_ORDER}{ending}", checksum
    )


def mobilenet_weights(alpha: float, size: int, has_top: bool) -> str:
    """The path of a MobileNetV2's file. Keras has no checksums for these."""
    name = f"mobilenet_v2_{_ORDER}_{float(alpha)}_{size}{'' if has_top else '_no_top'}.h5"
    return _fetched("tensorflow/keras-applications/mobilenet_v2", name, None)


def class_index() -> str:
    """The path of the JSON file with the names of the classes."""
    return _fetched("download.tensorflow.org/data", "imagenet_class_index.json", CLASS_INDEX_HASH)
