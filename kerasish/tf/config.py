"""The one device, which is the CPU, and whether functions are compiled."""

import logging
import re
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any, NamedTuple

from kerasish.core.context import context

_switches = SimpleNamespace(eager=False)


class PhysicalDevice(NamedTuple):
    """A device's name and kind."""

    name: str
    device_type: str


class LogicalDevice(PhysicalDevice):
    """A device by the name that `tf.device` takes."""


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of this type, or all."""
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] * (device_type in (None, "CPU"))


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices of this type, or all."""
    return [LogicalDevice("/device:CPU:0", "CPU")] * (device_type in (None, "CPU"))


get_visible_devices = list_physical_devices


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Hides the other devices of `device_type`. The only one, the CPU, cannot be hidden."""
    given = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    known = list_physical_devices()
    if not set(given) <= set(known) or (device_type == "CPU" and not given):
        raise ValueError(f"Received the devices {given}, but the only one is {known[0]}.")


def _set_memory_growth(device: Any, enable: bool) -> None:
    raise ValueError(f"Memory growth is a setting of a GPU, but received {device}.")


def device(device_name: Any) -> AbstractContextManager[None]:
    """A `with` block that runs on this device, which must be the CPU."""
    name = getattr(device_name, "name", device_name)
    if name and not re.fullmatch(
        r"(/job:\w+|/replica:0|/task:0)*/?(device:)?cpu(:0)?", name.lower()
    ):
        raise RuntimeError(
            f"There is no device {name!r}: kerasish runs on '/CPU:0'. Use that name, or choose "
            "among `tf.config.list_logical_devices()`."
        )
    return nullcontext()


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Makes every `tf.function` run as plain Python, for debugging, or ends that."""
    _switches.eager = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    """Whether `run_functions_eagerly` is in force."""
    return _switches.eager


def executing_eagerly() -> bool:
    """Whether ops run at once, rather than being traced."""
    return context.trace is None or context.trace.is_eager


def get_logger() -> logging.Logger:
    """The logger whose level programs set to quieten TensorFlow."""
    return logging.getLogger("tensorflow")


experimental_run_functions_eagerly = run_functions_eagerly
experimental = SimpleNamespace(
    list_physical_devices=list_physical_devices,
    list_logical_devices=list_logical_devices,
    get_visible_devices=get_visible_devices,
    set_visible_devices=set_visible_devices,
    set_memory_growth=_set_memory_growth,
    # Every op is deterministic already.
    enable_op_determinism=lambda: None,
)
test = SimpleNamespace(
    is_gpu_available=lambda cuda_only=False: False,
    is_built_with_cuda=lambda: False,
    is_built_with_gpu_support=lambda: False,
    gpu_device_name=lambda: "",
)
