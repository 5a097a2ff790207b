"""Where compiled code runs: the names of devices, and which ones are current."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from kerasish.core.context import context
from kerasish.core.settings import EXECUTORS, HOST, settings

Devices = tuple[str, ...]

_NAME = re.compile(r"(?:/job:\w+|/replica:0|/task:0)*/?(?:\w*device:)?(cpu|gpu|cuda)(?::(\d+))?")


class Place(NamedTuple):
    """All that decides how a graph is compiled. Several devices share each batch."""

    executor: str
    devices: Devices
    tensor_float_32: bool = False
    is_deterministic: bool = False


def device_name(name: Any) -> str:
    """`"gpu:0"` for any of its spellings, such as `"GPU"` or `"/device:GPU:0"`."""
    found = _NAME.fullmatch(str(getattr(name, "name", name)).lower())
    if not found:
        origin = " in KERASISH_DEVICE" * (str(name) == os.environ.get("KERASISH_DEVICE"))
        raise ValueError(
            f'Received the device {str(name)!r}{origin}, but expected "cpu", "gpu" or "gpu:1".'
        )
    return f"{found[1].replace('cuda', 'gpu')}:{int(found[2] or 0)}"


def host() -> Place:
    """This process's CPU, for data pipelines and small eager ops, at which XLA is slow."""
    return _ON_HOST["native" if settings.executor == "xla" else settings.executor]


def current(usual: Devices | None = None) -> Place:
    """The devices of the innermost `using` block, or else `usual`, or else the process's."""
    devices = context.devices or usual or settings.devices
    if devices == HOST or (devices := tuple(map(device_name, devices))) == HOST:
        return _ON_HOST[settings.executor]
    return Place("xla", devices, settings.tensor_float_32, settings.is_deterministic)


@contextmanager
def using(devices: Devices) -> Iterator[None]:
    """Makes `devices` the current ones in this thread."""
    outer, context.devices = context.devices, devices
    try:
        yield
    finally:
        context.devices = outer


_ON_HOST = {name: Place(name, HOST) for name in EXECUTORS}
