"""What users see of the conversion of Python's control flow, which is imported only when needed."""

from collections.abc import Callable
from typing import Any

from kerasish.lazy import namespace
from kerasish.tf.spelling import only


def to_graph(entity: Callable[..., Any]) -> Callable[..., Any]:
    """A function like `entity` whose `if`, `while` and `for` also work on symbolic tensors."""
    from kerasish.tf.conversion import converted

    return converted(entity)


def to_code(entity: Callable[..., Any]) -> str:
    """The source of `to_graph(entity)`."""
    from kerasish.tf.conversion import to_code

    if hasattr(entity, "python_function"):
        raise ValueError("`to_code` takes a Python function. Pass the `.python_function` of this.")
    return to_code(entity)


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """Programs call this to silence conversion, which logs nothing here."""
    only("level", level, 0)


def _do_not_convert(func: Any = None) -> Any:
    """A decorator for a function whose `if`, `while` and `for` stay Python's."""
    if func is None:
        return _do_not_convert
    func.autograph_info__ = None  # The mark by which malt knows what to leave alone.
    return func


@namespace
class experimental:
    """Keeps a function from being converted."""

    do_not_convert = staticmethod(_do_not_convert)
