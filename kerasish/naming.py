"""Names for layers, variables and metrics that were given none."""

import re
from collections import Counter
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

_uses: Counter[str] = Counter()
# The open name scopes, each with the number of layers that it is inside.
scopes: ContextVar[tuple[tuple[int, Any], ...]] = ContextVar("name_scopes", default=())


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    """`BatchNormalization` as `batch_normalization`, and `ReLU` as `re_lu`, as in Keras."""
    name = re.sub(r"\W+", "", name)
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()


def unique_name(prefix: str) -> str:
    """`prefix` in snake case the first time, and then with `_1`, `_2` and so on."""
    name = snake_case(prefix)
    _uses[name] += 1
    return f"{name}_{_uses[name] - 1}" if _uses[name] > 1 else name


def unused_name(name: str, taken: Any) -> str:
    """`name`, or else the first of `name_1`, `name_2` and so on that is not `taken`."""
    candidates = (f"{name}_{number}" if number else name for number in range(len(taken) + 1))
    return next(candidate for candidate in candidates if candidate not in taken)


def reset_names() -> None:
    """Starts every count again."""
    _uses.clear()


def checked_name(name: str) -> str:
    """`name`, if it can be part of a path."""
    if not isinstance(name, str) or "/" in name:
        raise ValueError(f"Received name={name!r}, but expected a string with no '/' in it.")
    return name
