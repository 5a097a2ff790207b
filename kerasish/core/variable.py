"""Variables: the only mutable values."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Protocol

import numpy as np

from kerasish import core, naming
from kerasish.core.context import context, recording_into
from kerasish.core.conversion import convert
from kerasish.core.dtypes import as_dtype
from kerasish.core.primitives.elementwise import IDENTITY
from kerasish.core.primitives.gather import Scatter
from kerasish.core.primitives.views import Iota
from kerasish.core.shapes import can_match
from kerasish.core.tensor import Operand, Tensor, shown

_AGGREGATIONS = (None, "none", "mean", "sum", "only_first_replica")


class Form(Protocol):
    """How an executor keeps its own copy of a variable, which it may update in place."""

    def pack(self, array: np.ndarray) -> Any:
        """A new copy of `array` in this form."""

    def unpack(self, packed: Any) -> np.ndarray:
        """A new plain array with the values of `packed`."""


class Variable(Operand):
    """A tensor that can be assigned. A value that was read earlier never changes.

    `initializer` is the first value, or a function of `(shape, dtype=)` such as an Initializer.
    `autocast` lets a layer read the variable in its compute dtype. `aggregation` says how the
    assignments of replicas combine, and has no effect on one device.
    """

    # A trace depends only on `trainable`, `regularizer` and `constraint`.
    _unguarded = frozenset(
        {"_tensor", "_copies", "name", "path", "dims", "dtype", "autocast", "aggregation"}
        | {"reading_dtype"}
    )
    regularizer: Callable[[Any], Any] | None = None
    constraint: Callable[[Any], Any] | None = None
    synchronization, overwrite_with_gradient = "auto", False
    # On a weight of a mixed-precision layer: gives the dtype to read it in just now, if any.
    reading_dtype: Callable[[], Any] | None = None
    # Counts the reads of executors' copies. One that is made during a run is outdated by it.
    unpackings: ClassVar[list[int]] = [0]
    # Hears of each new variable. A checkpoint sets it, to restore those that are made later.
    on_creation: ClassVar[Callable[[Variable], None] | None] = None

    def __init__(
        self,
        initializer: Any,
        shape: Any = None,
        dtype: Any = None,
        trainable: bool = True,
        autocast: bool = True,
        aggregation: str | None = "none",
        synchronization: str | None = "auto",
        name: str | None = None,
        layout: Any = None,
    ) -> None:
        if layout is not None or synchronization not in (None, "auto", "on_write"):
            raise NotImplementedError("A variable takes no `layout` or other `synchronization`.")
        if aggregation not in _AGGREGATIONS:
            raise ValueError(f"Received aggregation={aggregation!r}; expected {_AGGREGATIONS}.")
        self.name = naming.checked_name(name) if name else naming.unique_name("variable")
        self.path = "/".join([*[scope.name for _, scope in naming.scopes.get()], self.name])
        self.trainable, self.autocast, self.aggregation = bool(trainable), autocast, aggregation
        if shape is not None and None in (shape := tuple(shape)):
            raise ValueError(f"Variable {self.name!r} needs every size, but received {shape}.")
        trace = context.trace
        context.made_variables += bool(trainable or trace)
        with recording_into(None):
            if callable(initializer):
                if shape is None:
                    raise ValueError("A Variable that is made by an initializer needs a `shape`.")
                dtype = as_dtype(dtype)
                initializer = initializer(shape, dtype=dtype)
            if trace and isinstance(initializer, Tensor) and initializer.node:
                initializer = trace.value_of(initializer)
            value = convert(initializer, dtype)
            self.dims = value.dims if shape is None else tuple(map(int, shape))
            self.dtype = value.dtype
            self.store(self._checked(value).concrete())
        if Variable.on_creation:
            Variable.on_creation(self)

    def read(self, exactly: bool = False) -> Tensor:
        """The current value, as seen by the open tapes and trace.

        A mixed-precision layer gets its weights in its compute dtype, unless it reads `exactly`.
        """
        if trace := context.trace:
            tensor = trace.read(self)
            tensor.source = weakref.ref(self)
        else:
            tensor = self._tensor if self._tensor is not None else self._unpacked()
        if (tapes := context.tapes) and not (trace and trace.replaces(self)):
            # A new object, since a value that was read before the tape began is a constant to it.
            tensor = Tensor.of(tensor.node) if tensor.node else self._as_read(tensor.concrete())
            for tape in tapes:
                tape.note_read(self, tensor)
        if self.reading_dtype is None or exactly:
            return tensor
        return convert(tensor, self.reading_dtype())

    @property
    def value(self) -> Tensor:
        """The current value, which later assignments leave alone."""
        return self.read()

    def concrete(self) -> np.ndarray:
        return self.read(exactly=True).concrete()

    def assign(self, value: Any) -> Tensor:
        """Replaces the value by one of the same shape, and returns it."""
        tensor = self._checked(convert(value, self.dtype))
        if not context.trace:
            if (journal := context.journal) is not None and self not in journal:
                journal[self] = self.peek()
            self.store(tensor.concrete())
        elif (deferred := context.trace.write(self, tensor)) is not None:
            return deferred
        return tensor

    def assign_add(self, value: Any) -> Tensor:
        """Adds `value` to the variable."""
        return self.assign(self.read(exactly=True) + value)

    def assign_sub(self, value: Any) -> Tensor:
        """Subtracts `value` from the variable."""
        return self.assign(self.read(exactly=True) - value)

    def read_value(self) -> Tensor:
        """The current value, which later assignments leave alone."""
        return self.read()

    def __getitem__(self, key: Any) -> Tensor:
        """A part of the value, whose `assign` replaces that part of the variable."""
        part = super().__getitem__(key)
        part = IDENTITY(part) if part.source else part
        vars(part)["assign"] = partial(self._put, key, add=False)
        return part

    def _put(self, key: Any, value: Any, add: bool) -> Tensor:
        reshape = core.arithmetic.reshape
        places = reshape(Iota(self.size)(), self.dims)[key]
        updates = core.arithmetic.broadcast_to(convert(value, self.dtype), places.dims)
        flat = reshape(self.read(exactly=True), -1)
        return self.assign(reshape(Scatter(add)(flat, updates, places), self.dims))

    def scatter_update(self, sparse_delta: Any) -> Tensor:
        """Replaces the rows `sparse_delta.indices` by `sparse_delta.values`."""
        return self._put(convert(sparse_delta.indices), sparse_delta.values, add=False)

    def scatter_add(self, sparse_delta: Any) -> Tensor:
        """Adds the values of an `IndexedSlices` to its rows."""
        return self._put(convert(sparse_delta.indices), sparse_delta.values, add=True)

    def scatter_sub(self, sparse_delta: Any) -> Tensor:
        """Subtracts the values of an `IndexedSlices` from its rows."""
        negated = -convert(sparse_delta.values, self.dtype)
        return self._put(convert(sparse_delta.indices), negated, add=True)

    def scatter_nd_update(self, indices: Any, updates: Any) -> Tensor:
        """Puts `updates` at the coordinates on the last axis of `indices`."""
        return self._put(_coordinates(indices), updates, add=False)

    def scatter_nd_add(self, indices: Any, updates: Any) -> Tensor:
        """Adds `updates` at `indices`."""
        return self._put(_coordinates(indices), updates, add=True)

    def scatter_nd_sub(self, indices: Any, updates: Any) -> Tensor:
        """Subtracts `updates` at `indices`."""
        return self.scatter_nd_add(indices, -convert(updates, self.dtype))

    def _checked(self, value: Tensor) -> Tensor:
        if value.dims != self.dims and (
            value.ndim != self.ndim or not all(map(can_match, value.dims, self.dims))
        ):
            raise ValueError(
                f"Variable {self.path!r} has shape {self.shape}, but received a value of shape "
                f"{value.shape}. Reshape the value to match."
            )
        return value

    def store(self, array: np.ndarray) -> None:
        """Takes `array`, which nobody will change, as the value. For executors."""
        self._tensor: Tensor | None = self._as_read(array)
        self._copies: dict[Form, Any] = {}

    def borrow(self, form: Form, write: bool) -> Any:
        """The copy that executors keep in `form`. To `write` to it makes every other copy stale."""
        packed = self._copies.get(form)
        if packed is None:
            tensor = self._tensor if self._tensor is not None else self._unpacked()
            packed = self._copies[form] = form.pack(tensor.concrete())
        if write and (self._tensor is not None or len(self._copies) > 1):
            self._tensor, self._copies = None, {form: packed}
        return packed

    def is_kept_as(self, form: Form) -> bool:
        """Whether the copy in `form` is up to date."""
        return form in self._copies

    def peek(self) -> np.ndarray:
        """The stored values, even in a trace. A copy that has to be unpacked is not kept."""
        if self._tensor is not None:
            return self._tensor.concrete()
        form, packed = next(iter(self._copies.items()))
        return form.unpack(packed)

    def _unpacked(self) -> Tensor:
        form, packed = next(iter(self._copies.items()))
        Variable.unpackings[0] += 1
        self._tensor = tensor = self._as_read(form.unpack(packed))
        return tensor

    def _as_read(self, array: np.ndarray) -> Tensor:
        tensor = Tensor(array)
        tensor.source = weakref.ref(self)  # Weak, or every variable would be a reference cycle.
        return tensor

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tensor": self.concrete(), "_copies": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.store(state["_tensor"])

    def __repr__(self) -> str:
        values = "" if context.trace else f", numpy={shown(self.concrete())}"
        name = self.name if self.name.endswith(":0") else f"{self.name}:0"
        return f"<tf.Variable {name!r} shape={self.shape} dtype={self.dtype}{values}>"


def _coordinates(indices: Any) -> tuple[Tensor, ...]:
    indices = convert(indices)
    return tuple([indices[..., axis] for axis in range(indices.dims[-1])])
