"""The symbolic tensors from which Functional models are made, and the record of a layer's call."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kerasish import naming, ops, tree
from kerasish.core import Spec, Symbolic, Tensor, as_dtype, convert
from kerasish.core.context import recording_into
from kerasish.core.dtypes import BOOL
from kerasish.core.graph import Node
from kerasish.core.primitive import Primitive
from kerasish.core.shapes import substitute
from kerasish.core.tracing import node_of, placeholder


def is_keras_tensor(x: Any) -> bool:
    """Whether `x` is a symbolic tensor that belongs to no trace."""
    return type(x) is Tensor and x.node is not None and x.node.trace is None


def spec_for(shape: Any, dtype: Any) -> Spec:
    """The spec of a shape in which each `None` is a new unknown size."""
    return Spec(tuple(Symbolic() if size is None else int(size) for size in shape), as_dtype(dtype))


def refuse_sparse(sparse: Any, ragged: Any) -> None:
    """Raises if a sparse or ragged tensor is asked for."""
    if sparse or ragged:
        raise NotImplementedError(
            "Sparse and ragged tensors are not supported. Use dense inputs, padded if need be."
        )


class _AnySymbolicTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return is_keras_tensor(instance)


class KerasTensor(metaclass=_AnySymbolicTensor):
    """A shape and a dtype without values: what `Input` returns, and all that is made from that."""

    def __new__(
        cls,
        shape: Any,
        dtype: Any = "float32",
        sparse: bool = False,
        ragged: bool = False,
        record_history: bool = True,
        name: str | None = None,
    ) -> Any:
        if not record_history:
            raise NotImplementedError("A KerasTensor always records the ops that use it.")
        refuse_sparse(sparse, ragged)
        with recording_into(None):
            tensor = placeholder(spec_for(shape, dtype))
        vars(tensor)["name"] = name or naming.unique_name("keras_tensor")
        return tensor


def _offer_method(name: str, function: Any) -> None:
    """Gives a method to symbolic tensors. On others NumPy would call it, and get no array."""

    def bound(x: Tensor) -> Any:
        if not is_keras_tensor(x):
            raise AttributeError(f"Only a KerasTensor has `{name}`. Use `ops.{name}(x, ...)`.")
        return partial(function, x)

    setattr(Tensor, name, property(bound))


_offer_method("reshape", ops.reshape)
_offer_method("squeeze", ops.squeeze)


class LayerCall(Primitive):
    """One call of a layer. Its result is the list of the leaves of the layer's outputs.

    `arguments` is `(args, kwargs)`, with the class `Tensor` in the place of each operand.
    """

    def __init__(self, layer: Any, arguments: Any) -> None:
        self.layer, self.arguments = layer, arguments
        self._leaves = tree.flatten(arguments)
        self.takes_sizes = any(isinstance(leaf, Symbolic) for leaf in self._leaves)
        self._is_plain = tree.outline(arguments) == tree.outline(((Tensor,), {}))

    def specialized(self, sizes: Any) -> "LayerCall":
        if not self.takes_sizes:
            return self
        known = tree.map_structure(lambda leaf: substitute(leaf, sizes), self.arguments)
        return LayerCall(self.layer, known)

    def filled(self, operands: Sequence[Any]) -> Any:
        """`(args, kwargs)` with these operands."""
        given = iter(operands)
        leaves = [next(given) if leaf is Tensor else leaf for leaf in self._leaves]
        return tree.pack_sequence_as(self.arguments, leaves)

    def __call__(self, *operands: Tensor) -> Any:
        args, kwargs = (operands, {}) if self._is_plain and operands else self.filled(operands)
        return tree.flatten(self.layer(*args, **kwargs))


@dataclass(frozen=True)
class LayerOutput(Primitive):
    """One of the outputs of a `LayerCall`, or its mask."""

    index: int
    is_mask: bool = False

    def specialized(self, sizes: Any) -> "LayerOutput":
        return self

    def __call__(self, *operands: Any) -> Tensor:
        out = operands[0][self.index]
        return out._keras_mask if self.is_mask else out


class RecordedCall(NamedTuple):
    """What a layer remembers of a symbolic call."""

    inputs: Any
    outputs: Any


def _as_recorded(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return convert(argument)  # A copy, since the user may change theirs.
    return Tensor if is_keras_tensor(argument) else argument


def record_call(layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any], results: Any) -> Any:
    """Adds a call of `layer` to the graph. Its outputs have the specs and masks of `results`."""
    operands = list(filter(is_keras_tensor, tree.flatten((args, kwargs))))
    holes = tree.map_structure(_as_recorded, (args, kwargs))
    outputs = tree.flatten(results)
    with recording_into(None):
        call = Node(LayerCall(layer, holes), [node_of(x) for x in operands], Spec((), BOOL))
        for index, result in enumerate(outputs):
            if isinstance(result, Tensor):
                outputs[index] = out = Tensor.of(Node(LayerOutput(index), [call], result.spec))
                vars(out)["name"] = naming.unique_name("keras_tensor")
                if (mask := result._keras_mask) is not None:
                    out._keras_mask = Tensor.of(Node(LayerOutput(index, True), [call], mask.spec))
    packed = tree.pack_sequence_as(results, outputs)
    layer._recorded_calls.append(
        RecordedCall(operands[0] if len(operands) == 1 else operands, packed)
    )
    return packed
