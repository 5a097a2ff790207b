"""The one tensor type, and the operators that it shares with variables."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from kerasish import core, tree
from kerasish.core.context import context
from kerasish.core.detached import call_numpy, marked, origin_of
from kerasish.core.dtypes import FROM_NUMPY, DType
from kerasish.core.errors import NotConcrete
from kerasish.core.shapes import Dims, Shape, Size, Spec, Symbolic
from kerasish.core.tensor_shape import TensorShape

if TYPE_CHECKING:
    from kerasish.core.deferred import Recipe
    from kerasish.core.graph import Node
    from kerasish.core.variable import Variable

# From this many elements, a pass of NumPy's costs more than finding a kernel.
LARGE = 1 << 16


def _operator(name: str) -> tuple[Any, Any]:
    """The function `arithmetic.<name>` as an operator, and as its reflection."""

    def forward(self: Operand, other: Any) -> Tensor:
        return getattr(core.arithmetic, name)(self, other)

    def reflected(self: Operand, other: Any) -> Tensor:
        return getattr(core.arithmetic, name)(other, self)

    return forward, reflected


class Reference:
    """A tensor or variable as a key. `deref()` gives it back."""

    def __init__(self, operand: Operand) -> None:
        self._operand = operand

    def deref(self) -> Operand:
        return self._operand

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._operand is other._operand

    def __hash__(self) -> int:
        return id(self._operand)


def shown(array: np.ndarray) -> str:
    """The values as a repr shows them, on lines of their own if they take several."""
    text = repr(array) if array.ndim else str(array)
    return f"\n{text}" if "\n" in text else text


class Operand:
    """What tensors and variables have in common: a shape, a dtype, and NumPy's operators."""

    dims: Dims
    dtype: DType
    device = "/job:localhost/replica:0/task:0/device:CPU:0"

    # Makes `ndarray + tensor` call our reflected operator.
    __array_priority__ = 100

    def concrete(self) -> np.ndarray:
        """The values, which the caller must not change."""
        raise NotImplementedError

    def _escapes(self) -> None:
        """Hears that the values are being handed to NumPy."""

    @property
    def shape(self) -> Shape:
        """The sizes, with `None` for those that are not known yet."""
        return tuple.__new__(TensorShape, [None if type(n) is Symbolic else n for n in self.dims])

    def get_shape(self) -> Shape:
        """`shape`, as TensorFlow spells it."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Raises unless the sizes agree with `shape`. They are never any less known than that."""
        TensorShape(shape).assert_is_compatible_with(self.shape)

    def ref(self) -> Reference:
        """A key for dicts and sets that is compared by identity, not element by element."""
        return Reference(self)

    @property
    def spec(self) -> Spec:
        """The sizes and the dtype."""
        return Spec(self.dims, self.dtype)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.dims)

    @property
    def size(self) -> Size:
        """The number of elements."""
        return math.prod(self.dims)

    @property
    def T(self) -> Tensor:
        """The tensor with its axes reversed."""
        return core.arithmetic.transpose(self)

    def numpy(self) -> Any:
        """A copy of the values: a NumPy array, or a NumPy scalar if there are no axes."""
        self._escapes()
        values = self.concrete().copy()[()]
        return marked(values, origin_of([self])) if context.tapes and self.dims else values

    def item(self) -> Any:
        """The only element, as a Python number."""
        self._escapes()
        return self.concrete().item()

    def tolist(self) -> Any:
        """The values as nested Python lists."""
        self._escapes()
        return self.concrete().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A tensor's values can only be handed to NumPy as a copy.")
        self._escapes()
        return np.array(self.concrete(), dtype, order="C")

    def __dlpack__(self, **options: Any) -> Any:
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.concrete().__dlpack_device__()

    def __bool__(self) -> bool:
        if context.trace:
            context.trace.unroll(1)
        return bool(self.concrete())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return operator.index(self.concrete())

    def __format__(self, format_spec: str) -> str:
        is_shown = format_spec or getattr(self, "array", None) is not None
        if not is_shown:
            return str(self)
        values = self.concrete()
        return format(values.item() if format_spec or not self.dims else values, format_spec)

    def __len__(self) -> int:
        if not self.dims:
            raise TypeError("A scalar tensor has no length.")
        return operator.index(self.dims[0])

    def __iter__(self) -> Iterator[Tensor]:
        if context.trace:
            context.trace.unroll(len(self))
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Tensor:
        return core.indexing.index(self, key)

    def __neg__(self) -> Tensor:
        return core.arithmetic.negative(self)

    def __pos__(self) -> Tensor:
        return core.convert(self)

    def __abs__(self) -> Tensor:
        return core.arithmetic.absolute(self)

    def __invert__(self) -> Tensor:
        return core.arithmetic.bitwise_not(self)

    def __eq__(self, other: Any) -> Any:
        if other is None or (isinstance(other, str) and self.dtype.kind != "s"):
            return False
        return core.arithmetic.equal(self, other)

    def __ne__(self, other: Any) -> Any:
        if other is None or (isinstance(other, str) and self.dtype.kind != "s"):
            return True
        return core.arithmetic.not_equal(self, other)

    __hash__ = object.__hash__
    __add__, __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("subtract")
    __mul__, __rmul__ = _operator("multiply")
    __truediv__, __rtruediv__ = _operator("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide")
    __mod__, __rmod__ = _operator("mod")
    __pow__, __rpow__ = _operator("power")
    __matmul__, __rmatmul__ = _operator("matmul")
    __and__, __rand__ = _operator("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or")
    __xor__, __rxor__ = _operator("bitwise_xor")
    __lshift__, __rlshift__ = _operator("left_shift")
    __rshift__, __rrshift__ = _operator("right_shift")
    __lt__, __gt__ = _operator("less")
    __le__, __ge__ = _operator("less_equal")


class _Awaited:
    """Stands for the `array` of a tensor that has none of its own yet."""

    def __get__(self, tensor: Tensor | None, cls: type) -> np.ndarray | None:
        if tensor is None:
            return None
        if recipe := tensor.recipe:
            tensor.array = recipe.run()
            tensor.recipe = None
        return vars(tensor).get("array")


class Tensor(Operand):
    """An immutable array. It holds values (`array`) or, when symbolic, a graph `node`.

    Make one with `ops.convert_to_tensor`: the constructor takes the array as its own.
    """

    array: np.ndarray | None = cast(Any, _Awaited())
    node: Node | None = None
    # Whether it has values, and few of them. A large result may have a `recipe` until it is read.
    is_small = False
    recipe: Recipe | None = None
    # How many kernels have computed it in passing, while it waited.
    reads = 0
    # Set on the output of "softmax" or "sigmoid": that name, the softmax's axis, and the input.
    # Cross-entropy reads it, to stay exact where the probabilities have rounded to 0 or 1.
    logits: tuple[str, int | None, Tensor] | None = None
    # Set by a cross-entropy that had to take this tensor's word: "sigmoid" or "softmax", the
    # softmax's axis, and whether it took it for logits. Compiled metrics then do likewise.
    read_as: tuple[str, int | None, bool] | None = None
    # Set on a loss that is no mean over rows: what it was divided by, and what it is a sum of.
    divisor: Tensor | None = None
    loss_parts: Any = ()
    # The variable that these values were read from.
    source: weakref.ref[Variable] | None = None
    # Users' layers know the mask by this name.
    _keras_mask: Any = None

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.dims = array.shape
        self.dtype = FROM_NUMPY[array.dtype]
        self.is_small = array.size < LARGE

    @staticmethod
    def waiting(spec: Spec, recipe: Recipe) -> Tensor:
        """A tensor whose `array` is computed when it is first read."""
        self = object.__new__(Tensor)
        self.recipe, (self.dims, self.dtype) = recipe, spec
        return self

    @staticmethod
    def of(node: Node) -> Tensor:
        """A symbolic tensor that stands for the result of `node`."""
        self = object.__new__(Tensor)
        self.node, self.array = node, None
        self.dims, self.dtype = node.spec
        return self

    def concrete(self) -> np.ndarray:
        if self.array is None:
            raise NotConcrete(
                f"Python needs the values of a symbolic tensor (shape {self.shape}), which has "
                "none yet. Use `ops` functions in place of NumPy, and `ops.where` in place of `if`."
            )
        return self.array

    def _escapes(self) -> None:
        for tape in context.tapes:
            tape.note_escape(self)

    def __array_wrap__(self, array: Any, call: Any = None, is_scalar: bool = False) -> Any:
        # Our priority is for operators. A masked array beside us must still shape the result.
        for other in call[1] if call else ():
            if isinstance(other, np.ndarray) and type(other) is not np.ndarray:
                return other.__array_wrap__(array, call, is_scalar)
        return marked(array[()] if is_scalar else array, origin_of([self]))

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        given = tree.flatten([args, kwargs]) if context.tapes else ()
        tensors = [x for x in given if isinstance(x, Tensor)]
        return call_numpy(function, args, kwargs, origin_of(tensors))

    def __getstate__(self) -> dict[str, Any]:
        state = {"array": self.array} | vars(self)
        return {name: x for name, x in state.items() if name not in ("source", "assign")}

    def __str__(self) -> str:
        if self.array is None:
            return repr(self)
        start = "\n" if "\n" in (text := str(self.array)) else ""
        return f"tf.Tensor({start}{text}, shape={self.shape}, dtype={self.dtype})"

    def __repr__(self) -> str:
        values = "symbolic" if self.array is None else f"numpy={shown(self.array)}"
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype}, {values}>"
