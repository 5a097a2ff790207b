"""Follows what NumPy computes from tensors under a tape, so that no gradient is lost unseen."""

import weakref
from typing import Any

import numpy as np

from kerasish.core.context import context
from kerasish.core.errors import notify, users_line


class Detached(np.ndarray):
    """What NumPy has computed from a tensor that a tape is tracking.

    To look at it or to choose by it is harmless. Only as a tensor again does it drop a gradient.
    """

    # The tape, and the user's line that called NumPy.
    origin: tuple[Any, str] | None = None

    def __array_finalize__(self, parent: Any) -> None:
        self.origin = getattr(parent, "origin", None)

    def __array_wrap__(self, array: Any, _: Any = None, is_scalar: bool = False) -> Any:
        return marked(array[()] if is_scalar else array, self.origin)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return call_numpy(function, args, kwargs, self.origin)

    def __repr__(self) -> str:
        return repr(np.asarray(self)[()])

    # Those with no axes stand in for NumPy's scalars.
    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def report(self, tensor: Any) -> None:
        """Tells the tape that these values left, if it is recording, that they are now `tensor`."""
        if self.origin and (tape := self.origin[0]()) in context.tapes:
            tape.note_return(tensor, self.origin[1])


def report_escape(line: str) -> None:
    """The notice for values that left a tape at the user's `line`, and have come back."""
    notify(
        f"NumPy computed with a tensor that needs a gradient ({line}), and no gradient passes "
        "through the result. Use `ops` functions there, or `ops.stop_gradient` first if a "
        "constant is meant."
    )


def origin_of(tensors: Any) -> tuple[Any, str] | None:
    """The `origin` of what NumPy is now computing from `tensors`, if one needs a gradient."""
    for tape in context.tapes:
        if any(map(tape.has_slope, tensors)):
            return weakref.ref(tape), users_line()
    return None


def marked(result: Any, origin: tuple[Any, str] | None) -> Any:
    """`result`, as `Detached` if it holds floats and the tape of `origin` is still recording."""
    if type(result) not in (np.ndarray, Detached) and not isinstance(result, np.floating):
        return result
    if not origin or result.dtype.kind != "f" or origin[0]() not in context.tapes:
        return np.asarray(result)[()] if type(result) is Detached else result
    result = np.asarray(result).view(Detached)
    result.origin = origin
    return result


def call_numpy(function: Any, args: Any, kwargs: Any, origin: tuple[Any, str] | None) -> Any:
    """The `marked` result of a NumPy function, as it would be without `__array_function__`."""
    result = np.empty(0).__array_function__(function, (), args, kwargs)
    # `zeros_like` and its siblings read no values.
    return marked(result, None if function.__name__.endswith("_like") else origin)
