"""The type of a tensor, as users state it for a function's arguments or a dataset's elements."""

from dataclasses import dataclass, field
from typing import Any

from kerasish.core.dtypes import as_dtype
from kerasish.core.shapes import Spec, Symbolic
from kerasish.core.tensor_shape import TensorShape


@dataclass(frozen=True, repr=False)
class TensorSpec:
    """A shape, in which sizes may be `None`, and a dtype."""

    shape: Any
    dtype: Any = "float32"
    name: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        vars(self).update(shape=TensorShape(self.shape), dtype=as_dtype(self.dtype))

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> "TensorSpec":
        """The spec of this tensor."""
        return cls(tensor.shape, tensor.dtype, name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether the dtypes are equal, and the shapes can be."""
        other = spec_or_tensor
        return self.dtype is as_dtype(other.dtype) and self.shape.is_compatible_with(other.shape)

    def symbolic(self, rank: int) -> Spec:
        """The spec with a symbol for each unknown size, and `rank` axes if it does not say."""
        sizes = [None] * rank if self.shape.rank is None else self.shape
        return Spec(tuple([Symbolic() if size is None else size for size in sizes]), self.dtype)

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"
