"""While a model is loaded, its weights' first values are drawn only if something reads them."""

from contextvars import ContextVar
from typing import Any

import numpy as np

from kerasish.core import Variable
from kerasish.core.context import recording_into

is_on = ContextVar("postpones_initializers", default=False)


class _Undrawn:
    """The form of a variable whose only copy is the way to make its value."""

    def unpack(self, packed: tuple[Any, ...]) -> np.ndarray:
        initializer, dims, dtype = packed
        with recording_into(None):
            return initializer(dims, dtype=dtype).concrete()


def initialize(variable: Variable, initializer: Any) -> None:
    """Makes `initializer` give the value at the first read, unless one is assigned before."""
    copies = {_Undrawn(): (initializer, variable.dims, variable.dtype)}
    vars(variable).update(_tensor=None, _copies=copies)
