"""Blocks that change how the layers in them are named and run."""

from typing import Any, Self

from kerasish import naming
from kerasish.layers.call_stack import thread


class name_scope:
    """A `with` block whose name joins the paths of the layers and variables that it builds."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        if kwargs:
            raise NotImplementedError(f"A name scope takes only a name, but received {kwargs}.")
        self.name = naming.checked_name(name)

    def __enter__(self) -> Self:
        self._token = naming.scopes.set((*naming.scopes.get(), (len(thread.stack.layers), self)))
        return self

    def __exit__(self, *exception: object) -> None:
        naming.scopes.reset(self._token)


class SymbolicScope:
    """Marks a block that runs on symbolic tensors. Ours know that themselves, so it is a label."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass
