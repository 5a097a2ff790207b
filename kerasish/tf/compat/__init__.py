"""`tf.compat`: TensorFlow 1 as `v1`, and `tf` itself as `v2`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kerasish import tf as v2
    from kerasish.tf.compat import v1

__all__ = ["as_bytes", "as_str", "as_text", "v1", "v2"]


def __getattr__(name: str) -> Any:
    if name not in ("v1", "v2"):
        raise AttributeError(f"`tf.compat` has no {name!r}.")
    return importlib.import_module("kerasish.tf.compat.v1" if name == "v1" else "kerasish.tf")


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    """Text as bytes."""
    return bytes_or_text.encode(encoding) if isinstance(bytes_or_text, str) else bytes_or_text


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    """Bytes as text."""
    return bytes_or_text.decode(encoding) if isinstance(bytes_or_text, bytes) else bytes_or_text


as_str = as_text


def __dir__() -> list[str]:
    return __all__
