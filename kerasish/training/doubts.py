"""Notices that depend on values, which a compiled step can count but not give."""

from kerasish import ops
from kerasish.core import Tensor, Variable
from kerasish.core.context import context, initializing
from kerasish.core.errors import notify


class Doubts:
    """Each message, with a variable that says whether a step has found cause for it."""

    _unguarded = frozenset({"_found"})

    def __init__(self) -> None:
        self._found: dict[str, Variable] = {}

    def note(self, is_amiss: Tensor, message: str) -> None:
        """Gives the notice if any of `is_amiss` is true: at once, or else in `review`."""
        if not context.trace:
            return notify(message) if is_amiss.concrete().any() else None
        if message not in self._found:
            with initializing(self):
                self._found[message] = Variable(0, dtype="int32", trainable=False, name="doubt")
        found = self._found[message]
        found.assign(ops.where(ops.any(is_amiss), 1, found))

    def review(self) -> None:
        """Gives the notices that the steps since the last review have found cause for."""
        for message, found in self._found.items():
            if found.peek():
                found.assign(0)
                notify(message)
