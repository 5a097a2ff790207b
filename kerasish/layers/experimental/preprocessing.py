"""`layers.experimental.preprocessing`: the preprocessing layers, as Keras 2 had them."""

from typing import TYPE_CHECKING

from kerasish.layers.layer import Layer
from kerasish.lazy import load_on_first_use

PreprocessingLayer = Layer

if TYPE_CHECKING:
    from kerasish.layers import (
        CategoryEncoding,
        CenterCrop,
        Discretization,
        HashedCrossing,
        Hashing,
        IntegerLookup,
        Normalization,
        RandomContrast,
        RandomCrop,
        RandomFlip,
        RandomRotation,
        RandomTranslation,
        RandomZoom,
        Rescaling,
        Resizing,
        StringLookup,
        TextVectorization,
    )

    __all__ = dir()
else:
    __getattr__, __dir__, __all__ = load_on_first_use(__name__, __file__)
