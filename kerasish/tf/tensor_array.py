"""`tf.TensorArray`: a list of tensors that a compiled loop can carry."""

import copy
from typing import Any, Self

from kerasish import ops
from kerasish.core import Dims, Tensor, as_dtype, convert
from kerasish.core.context import context
from kerasish.core.errors import NotConcrete
from kerasish.core.sizes import as_sizes
from kerasish.core.tensor_shape import TensorShape


class TensorArray:
    """Tensors of one dtype by index. Use the array that `write` returns. Unwritten ones are zero.

    They are held apart until a compiled loop or a symbolic index needs them as one tensor.
    `clear_after_read` and `infer_shape` are hints: nothing is cleared, and shapes may differ.
    """

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        *,
        infer_shape: bool = True,
        element_shape: Any = None,
        name: str | None = None,
    ) -> None:
        if size is None:
            raise ValueError("A TensorArray needs a `size`, which may be 0 with `dynamic_size`.")
        self.dtype, self.dynamic_size = as_dtype(dtype), bool(dynamic_size)
        self.element_shape = TensorShape(element_shape)
        self._size = as_sizes(size)
        self._items: dict[int, Tensor] = {}
        self._whole: Tensor | None = None

    def holding(self, whole: Tensor) -> Self:
        """A copy whose elements are the rows of `whole`."""
        new = copy.copy(self)
        new._size, new._items, new._whole = whole.dims[0], {}, whole
        return new

    def _element_dims(self) -> Dims | None:
        known = tuple(self.element_shape) if self.element_shape.is_fully_defined() else None
        return next((item.dims for item in self._items.values()), known)

    def whole(self, dims: Dims | None = None) -> Tensor | None:
        """The stack of the elements, or `None` if their shape is neither known nor given."""
        if self._whole is not None:
            return self._whole
        if (dims := dims if (known := self._element_dims()) is None else known) is None:
            return None
        if not self._items:
            return ops.zeros((self._size, *dims), self.dtype)
        blank = ops.zeros(dims, self.dtype)
        return ops.stack([self._items.get(index, blank) for index in range(self._size)])

    def write(self, index: Any, value: Any, name: str | None = None) -> Self:
        """An array with `value` at `index`. Use it in place of this one."""
        index, value = convert(index), convert(value, self.dtype)
        self.element_shape.assert_is_compatible_with(value.shape)
        trace = context.trace
        if (
            index.node
            or self._whole is not None
            or type(self._size) is not int
            or (trace and trace.is_body)
        ):
            if self.dynamic_size:
                raise NotConcrete("A TensorArray that grows cannot be compiled. Give it a size.")
            whole = self.whole(value.dims)
            return self.holding(ops.scatter_update(whole, ops.reshape(index, (1, 1)), value[None]))
        if not 0 <= (place := int(index)) < (place + 1 if self.dynamic_size else self._size):
            raise ValueError(
                f"Cannot write to index {place} of a TensorArray of size {self._size}. Make it "
                "larger, or pass dynamic_size=True."
            )
        if trace:  # In eager code, as in TensorFlow's, the array itself changes.
            self = copy.copy(self)
            self._items = dict(self._items)
        self._items[place], self._size = value, max(self._size, place + 1)
        return self

    def read(self, index: Any, name: str | None = None) -> Tensor:
        """The element at `index`."""
        index = convert(index)
        if index.node is None and int(index) in self._items:
            return self._items[int(index)]
        return self.stack()[index]

    def size(self, name: str | None = None) -> Tensor:
        """The number of elements."""
        return convert(self._size)

    def stack(self, name: str | None = None) -> Tensor:
        """The elements along a new first axis."""
        whole = self.whole(())
        assert whole is not None
        return whole

    def concat(self, name: str | None = None) -> Tensor:
        """The elements joined along their first axis."""
        return ops.concatenate([self.read(index) for index in range(self._size)])

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        """The elements at `indices`, stacked."""
        return self.stack()[convert(indices)]

    def unstack(self, value: Any, name: str | None = None) -> Self:
        """An array whose elements are the rows of `value`."""
        new = self.holding(value := convert(value, self.dtype))
        if self.dynamic_size:
            new._items, new._whole = dict(enumerate(value)), None
        return new
