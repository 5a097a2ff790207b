"""Keras 2's `optimizers.legacy`: the same optimizers, which take the old arguments themselves."""

import sys
from typing import Any


def __getattr__(name: str) -> Any:
    if not name[0].isupper():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(sys.modules[__package__], name)
