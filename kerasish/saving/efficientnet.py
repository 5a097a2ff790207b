"""Makes the weights of either form of Keras's EfficientNets give the same outputs in the other.

The public files hold ImageNet's deviations where the variances belong. So with weights="imagenet",
and only then, a Rescaling without weights follows the Normalization to make up for it.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kerasish.core.errors import notify
from kerasish.core.tracing import node_of
from kerasish.layers import Normalization, Rescaling
from kerasish.models import Model
from kerasish.models.layer_graph import layer_behind
from kerasish.saving.hdf5 import Group
from kerasish.saving.layout import Path, walk
from kerasish.saving.legacy_weights import names_in

DEVIATION = np.array([0.229, 0.224, 0.225])
# The MD5 of the public file with the top, and of that without it.
HASHES = {
    "efficientnetb0": ("902e53a9f72be733fc0bcb005b3ebbac", "50bc09e76180e00e4465e1a485ddc09d"),
    "efficientnetb1": ("1d254153d4ab51201f1646940f018540", "74c4e6b3e1f6a1eea24c589628592432"),
    "efficientnetb2": ("b15cce36ff4dcbd00b6dd88e7857a6ad", "111f8e2ac8aa800a7a99e3239f7bfb39"),
    "efficientnetb3": ("ffd1fdc53d0ce67064dc6a9c7960ede0", "af6d107764bb5b1abb91932881670226"),
    "efficientnetb4": ("18c95ad55216b8f92d7e70b3a046e2fc", "ebc24e6d6c33eaebbd558eafbeedf1ba"),
    "efficientnetb5": ("ace28f2a6363774853a83a0b21b9421a", "38879255a25d3c92d5e44e04ae6cec6f"),
    "efficientnetb6": ("165f6e37dce68623721b423839de8be5", "9ecce42647a20130c1f39a5d4cb75743"),
    "efficientnetb7": ("8c03f828fec3ef71311cd463b6759d99", "cbcfe4450ddf6f3ad90b1b398090fe4a"),
}


def _stems(model: Model) -> Iterator[tuple[Path, Any, Any, bool]]:
    """Each EfficientNet in `model`, its Normalization, and whether a Rescaling follows that."""
    for path, owner in walk(model):
        layers = owner.layers if getattr(owner, "_layer_graph", None) else []
        for pad in (layer for layer in layers if layer.name == "stem_conv_pad"):
            before: Any = layer_behind(node_of(pad.input))
            is_rescaled = isinstance(before, Rescaling)
            before = layer_behind(node_of(before.input)) if is_rescaled else before
            if isinstance(before, Normalization) and hasattr(before, "adapt_variance"):
                yield path, owner, before, is_rescaled


def _was_rescaled(file: Any, root: Group, path: Path, owner: Model, is_rescaled: bool) -> Any:
    """Whether the weights in the file need the Rescaling, or `None` if the file cannot tell."""
    # Keras 2's format lists the layers in order, but only those of the outermost model.
    names = names_in(root.get("model_weights", root), "layer_names")
    if "stem_conv_pad" in names:
        with open(file, "rb") as stream:
            checksum = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False))
        is_public = any(checksum.hexdigest() in pair for pair in HASHES.values())
        return is_public or names[names.index("stem_conv_pad") - 1].startswith("rescaling")
    for name in *path, "layers":
        root = root.get(name, Group())
    saved = sum(name.rstrip("_0123456789") == "rescaling" for name in root)
    extra = saved - sum(type(layer) is Rescaling for layer in owner.layers)
    return {-1: False, 0: is_rescaled, 1: True}.get(extra) if root else None


@contextmanager
def reconciled(model: Model, file: Any, root: Group) -> Iterator[None]:
    """Once the block has loaded `file`, the variances make up for a Rescaling on one side only."""
    stems = [(*stem, stem[2].adapt_variance.peek()) for stem in _stems(model)]
    yield
    for path, owner, layer, is_rescaled, old in stems:
        if (variance := layer.adapt_variance.peek()) is old or variance.shape != (3,):
            continue
        has_deviations = np.allclose(variance, DEVIATION)
        was_rescaled = _was_rescaled(file, root, path, owner, is_rescaled)
        if was_rescaled is None and has_deviations != is_rescaled:
            weights = '"imagenet"' if has_deviations else None
            notify(
                f"The weights of {owner.name!r} in {file} seem to come from an EfficientNet that "
                f"was made with weights={weights}, which scales its inputs otherwise than this "
                "one. If so, make this one in the same way before you load them."
            )
        elif was_rescaled and has_deviations and not is_rescaled:
            layer.adapt_variance.assign(variance * DEVIATION)
        elif was_rescaled is False and is_rescaled:
            layer.adapt_variance.assign(variance / DEVIATION)
