"""Tensors, variables and their types, as TensorFlow makes and describes them."""

import threading
from enum import StrEnum
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from kerasish import core
from kerasish.core import Tensor, arithmetic, as_dtype, convert
from kerasish.core.context import context, recording_into
from kerasish.core.primitives.elementwise import IDENTITY
from kerasish.core.tensor import Operand
from kerasish.core.tensor_shape import TensorShape
from kerasish.core.tensor_spec import TensorSpec
from kerasish.tf.spelling import only

__all__ = [
    "IndexedSlices", "TensorSpec", "UnconnectedGradients", "Variable", "VariableAggregation",
    "VariableSynchronization", "constant", "convert_to_tensor", "get_static_value",
    "init_scope", "is_tensor", "name_scope",
]  # fmt: skip

_ASSIGNMENTS = "assign", "assign_add", "assign_sub"
_assignments_of = attrgetter(*_ASSIGNMENTS)
UnconnectedGradients = StrEnum("UnconnectedGradients", "NONE ZERO")
UnconnectedGradients.__doc__ = "What a tape gives for a source that its target does not depend on."
VariableAggregation = StrEnum("VariableAggregation", "NONE SUM MEAN ONLY_FIRST_REPLICA")
VariableSynchronization = StrEnum("VariableSynchronization", "AUTO NONE ON_WRITE ON_READ")
VariableAggregation.__doc__ = VariableSynchronization.__doc__ = "Choices for a `tf.Variable`."


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """`value` as a tensor. `dtype_hint` is for Python data, which has no dtype of its own."""
    if hasattr(value, "__array__"):
        return convert(value, dtype)
    first = value
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    if dtype is None and isinstance(first, (np.ndarray, np.generic)) and first.dtype.kind in "iuf":
        return convert(np.array(value) if len(set(map(type, value))) == 1 else value)
    wanted = dtype_hint if dtype is None else dtype
    if wanted is not None and as_dtype(wanted).kind in "iu":
        own = convert(value)
        if own.dtype.kind == "f" and own.size != 0 and not hasattr(first, "__array__"):
            if dtype is None:
                return own
            raise TypeError(
                f"Cannot convert the floats {value!r:.100} to {as_dtype(dtype)} without losing "
                "their fractions. To drop those, use `tf.cast`."
            )
    return convert(value, wanted)


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Tensor:
    """`value` as a tensor. With a `shape`, it is reshaped, or repeated if it is one number."""
    tensor = convert_to_tensor(value, dtype)
    if shape is None:
        return tensor
    if tensor.size == 1:
        return arithmetic.broadcast_to(arithmetic.reshape(tensor, ()), shape)
    return arithmetic.reshape(tensor, shape)


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor or a variable."""
    return isinstance(x, Operand)


def get_static_value(tensor: Any) -> Any:
    """The values of a tensor as NumPy data, or `None` if it is symbolic."""
    tensor = convert(tensor)
    return None if tensor.node else tensor.numpy()


class IndexedSlices(NamedTuple):
    """Some rows of a larger tensor, for a variable's `scatter_` methods."""

    values: Any
    indices: Any
    dense_shape: Any = None


class _Scope(threading.local):
    path = ""


scope = _Scope()


class name_scope:
    """A `with` block whose name goes before those of the variables that are made in it."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"Received name={name!r}, but a scope's name must be a string.")
        self.name, self._outer = name, list[str]()

    def __enter__(self) -> str:
        self._outer.append(scope.path)
        is_whole = self.name.endswith("/") or not self.name
        scope.path = self.name if is_whole else f"{scope.path}{self.name}/"
        return scope.path

    def __exit__(self, *exception: object) -> None:
        scope.path = self._outer.pop()


def init_scope() -> Any:
    """A `with` block that runs eagerly and off the tape, even while a function is traced."""
    return recording_into(None)


class _AnyVariable(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return issubclass(type(instance), core.Variable if cls is Variable else cls)


class Variable(core.Variable, metaclass=_AnyVariable):
    """A variable with TensorFlow's constructor. A layer's weights count as instances too.

    `caching_device`, `synchronization` and `aggregation` have no effect on one device, nor
    has an assignment's `use_locking`.
    """

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: Any = None,
        constraint: Any = None,
        synchronization: Any = "auto",
        aggregation: Any = "none",
        shape: Any = None,
    ) -> None:
        only("variable_def", variable_def, None)
        only("import_scope", import_scope, None)
        if initial_value is None:
            raise ValueError("A tf.Variable needs an `initial_value`, but received None.")
        if not validate_shape or not (shape is None or TensorShape(shape).is_fully_defined()):
            raise NotImplementedError(
                "A variable whose shape changes is not supported. Make a new one for a new shape."
            )
        if callable(initial_value):
            with init_scope():
                initial_value = initial_value()
        is_trainable = synchronization != "on_read" if trainable is None else trainable
        value = convert_to_tensor(initial_value, dtype)
        super().__init__(value, shape, None, is_trainable, aggregation=aggregation, name="Variable")
        self.path = scope.path + (name or "Variable")
        self.name, self.constraint = f"{self.path}:0", constraint
        if context.trace:
            context.trace.declare(self, value)

    def assign(
        self, value: Any, use_locking: Any = None, name: Any = None, read_value: bool = True
    ) -> Any:
        """Replaces the value. The result is the new one, and can be assigned again in its turn."""
        new = super().assign(value)
        if context.trace and context.trace.is_graph_mode and "op" in vars(new):
            if not read_value:
                return vars(new)["op"]
            changes = {method: partial(self._after, new, method) for method in _ASSIGNMENTS}
        elif not read_value:
            return None
        else:
            new = Tensor(new.concrete()) if new.is_small and not context.tapes else IDENTITY(new)
            changes = dict(zip(_ASSIGNMENTS, _assignments_of(self), strict=True))
        vars(new).update(changes, read_value=self.read, value=self.read)
        return new

    def _after(self, first: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        with first.graph.control_dependencies([first]):
            return getattr(self, method)(*args, **kwargs)

    def assign_add(self, value: Any = None, *args: Any, delta: Any = None, **kwargs: Any) -> Any:
        """`assign` of the sum. The amount is `delta` in TensorFlow, and `value` in Keras."""
        return self.assign(self + (value if delta is None else delta), *args, **kwargs)

    def assign_sub(self, value: Any = None, *args: Any, delta: Any = None, **kwargs: Any) -> Any:
        """`assign` of the difference."""
        return self.assign(self - (value if delta is None else delta), *args, **kwargs)

    # A property in Keras, and a method in TensorFlow.
    value: Any = core.Variable.read
