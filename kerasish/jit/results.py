"""A traced function's result as flat tensors, and a run's outputs in its structure."""

from collections.abc import Sequence
from typing import Any

from kerasish import tree
from kerasish.core import Tensor, convert


class Shell:
    """A result without its tensors. The class `Tensor` stands in the place of each."""

    def __init__(self, nest: Any) -> None:
        self._nest, self._leaves = nest, tree.flatten(nest)
        # A step's logs are such a dict, and the general way would be a tenth of a small step.
        is_flat_dict = type(nest) is dict and all(leaf is Tensor for leaf in nest.values())
        self._keys = tree.keys(nest) if is_flat_dict else None

    def pack(self, outputs: Sequence[Any]) -> Any:
        """The result, with `outputs` where it had tensors."""
        if self._nest is Tensor:
            return outputs[0]
        if self._keys:
            return self._nest | dict(zip(self._keys, outputs, strict=True))
        given = iter(outputs)
        leaves = [next(given) if leaf is Tensor else leaf for leaf in self._leaves]
        return tree.pack_sequence_as(self._nest, leaves)


def taken_apart(result: Any, kinds: tuple[type, ...]) -> tuple[list[Tensor], Shell]:
    """The leaves of these `kinds` as tensors, and what is left of `result`."""
    tensors = [convert(leaf) for leaf in tree.flatten(result) if isinstance(leaf, kinds)]
    nest = tree.map_structure(lambda leaf: Tensor if isinstance(leaf, kinds) else leaf, result)
    return tensors, Shell(nest)
