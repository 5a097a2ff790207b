"""TensorFlow's spellings for the kerasish core: `from kerasish import tf`."""

from typing import TYPE_CHECKING

from kerasish.lazy import load_on_first_use

# The release of TensorFlow whose behaviour these names follow.
__version__ = "2.20.0"

# Names load on first use. `from kerasish.tf import name` stands for a submodule, and
# `from module import *` for every name in that module's `__all__`.
if TYPE_CHECKING:
    from kerasish.core import GradientTape, Tensor
    from kerasish.tf import audio, bitwise, image, io, linalg, math, nn, random, strings
    from kerasish.tf.arrays import *
    from kerasish.tf.linalg import *
    from kerasish.tf.math import *
    from kerasish.tf.selection import *
    from kerasish.tf.strings import *
else:
    __getattr__, __dir__, __all__ = load_on_first_use(__name__, __file__)
