"""`keras.backend`: the defaults of `config`, questions about dtypes, and the session."""

import gc
from collections import Counter
from functools import reduce
from typing import Any

from kerasish import naming
from kerasish.config import (
    backend,
    epsilon,
    executor,
    floatx,
    image_data_format,
    set_epsilon,
    set_executor,
    set_floatx,
    set_image_data_format,
)
from kerasish.core import Tensor, as_dtype, dtypes
from kerasish.lazy import offered

_uids: Counter[str] = Counter()


def __getattr__(name: str) -> Any:
    from kerasish.keras2.mathematics import FUNCTIONS  # Few programs need these.

    if "learning_phase" in name:
        raise AttributeError(f"`keras.backend` has no {name!r}. Pass `training=` to the model.")
    if name not in FUNCTIONS:
        raise AttributeError(f"`keras.backend` has no {name!r}. Look for it in `keras.ops`.")
    return FUNCTIONS[name]


def clear_session(free_memory: bool = True) -> None:
    """Starts automatic names again, and with `free_memory` frees the models that nothing uses."""
    naming.reset_names()
    _uids.clear()
    if free_memory:
        gc.collect()


def get_uid(prefix: str = "") -> int:
    """How many times this has been called with `prefix`, this call included."""
    _uids[prefix] += 1
    return _uids[prefix]


def standardize_dtype(dtype: Any) -> str:
    """The name of a dtype that is given as a name, a NumPy type or a Python type."""
    return as_dtype(dtype).name


def is_float_dtype(dtype: Any) -> bool:
    """Whether `dtype` is a float type."""
    return as_dtype(dtype).kind == "f"


def is_int_dtype(dtype: Any) -> bool:
    """Whether `dtype` is an integer type, signed or not."""
    return as_dtype(dtype).kind in "iu"


def result_type(*types: Any) -> str:
    """The dtype of arithmetic on these. Python's `int` and `float` give way within their kind."""
    strong = [as_dtype(dtype) for dtype in types if dtype is not int and dtype is not float]
    rank = max((dtypes.RANK[dtype.kind] for dtype in strong), default=-1)
    higher = [dtype for dtype in map(as_dtype, types) if dtypes.RANK[dtype.kind] > rank]
    return reduce(dtypes.promote, strong + higher or [dtypes.floatx()]).name


def is_keras_tensor(x: Any) -> bool:
    """Whether `x` is a symbolic tensor of a Functional model."""
    return isinstance(x, Tensor) and x.node is not None and x.node.trace is None


__all__ = offered(globals(), without="Tensor as_dtype")
