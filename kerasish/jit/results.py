"""A traced function's result as flat tensors, and a run's outputs in its structure."""

from collections.abc import Iterable
from typing import Any

from kerasish import tree
from kerasish.core import Tensor, convert


def taken_apart(result: Any, kinds: tuple[type, ...]) -> tuple[list[Tensor], Any]:
    """The leaves of these `kinds` as tensors, and `result` with the class `Tensor` for each."""
    tensors = [convert(leaf) for leaf in tree.flatten(result) if isinstance(leaf, kinds)]
    return tensors, tree.map_structure(lambda x: Tensor if isinstance(x, kinds) else x, result)


def put_together(shell: Any, outputs: Iterable[Any]) -> Any:
    """What `taken_apart` has left of a result, with `outputs` in the places of its tensors."""
    if shell is Tensor:
        return next(iter(outputs))
    given = iter(outputs)
    return tree.map_structure(lambda x: next(given) if x is Tensor else x, shell)
