"""`keras.mixed_precision`: float32 weights with arithmetic in a half float."""

from typing import TYPE_CHECKING

from kerasish.lazy import load_on_first_use

if TYPE_CHECKING:
    from kerasish.dtype_policies import (
        DTypePolicy,
        Policy,
        dtype_policy,
        global_policy,
        set_dtype_policy,
        set_global_policy,
    )
    from kerasish.optimizers import LossScaleOptimizer

    __all__ = dir()
else:
    __getattr__, __dir__, __all__ = load_on_first_use(__name__, __file__)
