"""The one device, which is the CPU, and whether functions are compiled."""

import logging
import operator
import re
import sys
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any, NamedTuple

from kerasish.core.context import context
from kerasish.core.settings import settings

_switches = SimpleNamespace(eager=False, jit="", inter_op_threads=0, soft_placement=False)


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
    pattern = r"(/job:\w+|/replica:0|/task:0)*/?(device:)?cpu(:0)?"
    if name and not _switches.soft_placement and not re.fullmatch(pattern, name.lower()):
        raise RuntimeError(
            f"There is no device {name!r}: kerasish runs on '/CPU:0'. Use that name, or choose "
            "among `tf.config.list_logical_devices()`."
        )
    return nullcontext()


def set_soft_device_placement(enabled: bool) -> None:
    """Lets `tf.device` name any device, for which the CPU then stands in."""
    _switches.soft_placement = bool(enabled)


def get_soft_device_placement() -> bool:
    """Whether `set_soft_device_placement` is in force."""
    return _switches.soft_placement


def _thread_count(num_threads: int) -> int:
    if operator.index(num_threads) < 0:
        raise ValueError(f"Received {num_threads} threads. Give a count, or 0 for the default.")
    return int(num_threads)


def _set_intra_op_threads(num_threads: int) -> None:
    """Sets how many threads share a compiled op. It must come before anything is compiled."""
    count, target = _thread_count(num_threads), sys.modules.get("kerasish.executors.native.target")
    is_fixed = target is not None and target.host.cache_info().currsize
    if target and is_fixed and count not in (settings.threads, target.host().threads):
        raise RuntimeError(
            f"Cannot change to {count} threads, since code is already compiled for "
            f"{target.host().threads}. Set them at the start of the program."
        )
    settings.threads = count


def _set_inter_op_threads(num_threads: int) -> None:
    """Sets how many ops may run at once. They run one by one, which meets any limit."""
    _switches.inter_op_threads = _thread_count(num_threads)


def _set_jit(enabled: bool | str) -> None:
    """A hint, as `jit_compile` is: every function is compiled."""
    _switches.jit = "autoclustering" if enabled else ""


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
threading = SimpleNamespace(
    set_intra_op_parallelism_threads=_set_intra_op_threads,
    get_intra_op_parallelism_threads=lambda: settings.threads,
    set_inter_op_parallelism_threads=_set_inter_op_threads,
    get_inter_op_parallelism_threads=lambda: _switches.inter_op_threads,
)
optimizer = SimpleNamespace(set_jit=_set_jit, get_jit=lambda: _switches.jit)
test = SimpleNamespace(
    is_gpu_available=lambda cuda_only=False: False,
    is_built_with_cuda=lambda: False,
    is_built_with_gpu_support=lambda: False,
    gpu_device_name=lambda: "",
)
