"""The devices and threads, and whether functions are compiled."""

import logging
import operator
import sys
from types import SimpleNamespace
from typing import Any

import kerasish.tf.devices as devices
from kerasish.core.context import context
from kerasish.core.settings import settings
from kerasish.lazy import namespace, offered
from kerasish.tf.devices import (
    LogicalDevice,
    LogicalDeviceConfiguration,
    PhysicalDevice,
    get_soft_device_placement,
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
    set_logical_device_configuration,
    set_soft_device_placement,
    set_visible_devices,
)
from kerasish.tf.missing import left_out

_switches = SimpleNamespace(eager=False, jit="", inter_op_threads=0)


def _thread_count(num_threads: int) -> int:
    if operator.index(num_threads) < 0:
        raise ValueError(f"Received {num_threads} threads. Give a count, or 0 for the default.")
    return int(num_threads)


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


__getattr__ = left_out("config")
experimental_run_functions_eagerly = run_functions_eagerly
experimental_functions_run_eagerly = functions_run_eagerly


@namespace
class experimental:
    """Memory, precision and determinism on a GPU."""

    list_physical_devices = staticmethod(list_physical_devices)
    list_logical_devices = staticmethod(list_logical_devices)
    get_visible_devices = staticmethod(get_visible_devices)
    set_visible_devices = staticmethod(set_visible_devices)
    set_memory_growth = staticmethod(devices.set_memory_growth)
    get_memory_growth = staticmethod(devices.get_memory_growth)
    enable_tensor_float_32_execution = staticmethod(devices.enable_tensor_float_32_execution)
    tensor_float_32_execution_enabled = staticmethod(devices.tensor_float_32_execution_enabled)
    set_virtual_device_configuration = staticmethod(set_logical_device_configuration)
    VirtualDeviceConfiguration = LogicalDeviceConfiguration
    enable_op_determinism = staticmethod(devices.enable_op_determinism)


@namespace
class threading:
    """How many threads compiled code uses."""

    @staticmethod
    def set_intra_op_parallelism_threads(num_threads: int) -> None:
        """Sets how many threads share a compiled op. It must come before anything is compiled."""
        count = _thread_count(num_threads)
        target = sys.modules.get("kerasish.executors.native.target")
        is_fixed = target is not None and target.host.cache_info().currsize
        if target and is_fixed and count not in (settings.threads, target.host().threads):
            raise RuntimeError(
                f"Cannot change to {count} threads, since code is already compiled for "
                f"{target.host().threads}. Set them at the start of the program."
            )
        settings.threads = count

    @staticmethod
    def get_intra_op_parallelism_threads() -> Any:
        """The threads that share a compiled op, or 0 for the default."""
        return settings.threads

    @staticmethod
    def set_inter_op_parallelism_threads(num_threads: int) -> None:
        """Sets how many ops may run at once. They run one by one, which meets any limit."""
        _switches.inter_op_threads = _thread_count(num_threads)

    @staticmethod
    def get_inter_op_parallelism_threads() -> Any:
        """The number that was last set."""
        return _switches.inter_op_threads


@namespace
class optimizer:
    """The `jit` hint, which changes no result."""

    @staticmethod
    def set_jit(enabled: bool | str) -> None:
        """A hint, as `jit_compile` is: every function is compiled."""
        _switches.jit = "autoclustering" if enabled else ""

    @staticmethod
    def get_jit() -> Any:
        """The hint that was last set."""
        return _switches.jit


__all__ = offered(
    globals(), "experimental", "optimizer", "threading", without="context left_out settings"
)
