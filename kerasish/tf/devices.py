"""The devices, by TensorFlow's names."""

import os
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any, NamedTuple

from kerasish import distribution
from kerasish.core.settings import settings
from kerasish.executors.xla import hardware
from kerasish.lazy import namespace

_switches = SimpleNamespace(soft_placement=False)


class PhysicalDevice(NamedTuple):
    """A device's name and kind."""

    name: str
    device_type: str


class LogicalDevice(PhysicalDevice):
    """A device by the name that `tf.device` takes."""


class LogicalDeviceConfiguration(NamedTuple):
    """One part of a device that is split."""

    memory_limit: int | None = None


def _listed(kind: Any, prefix: str, wanted: str | None, cpus: int, gpus: Any) -> list[Any]:
    numbers = {"CPU": range(cpus), "GPU": gpus() if wanted in (None, "GPU") else ()}
    chosen = [name for name in numbers if wanted in (None, name)]
    return [kind(f"/{prefix}:{name}:{n}", name) for name in chosen for n in numbers[name]]


def _gpus() -> range:
    return range(len(hardware.physical("gpu")))


def _visible_gpus() -> Any:
    return _gpus() if hardware.visible_gpus is None else hardware.visible_gpus


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of this type, or all, that kerasish can use on this machine."""
    return _listed(PhysicalDevice, "physical_device", device_type, 1, _gpus)


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The physical devices that `set_visible_devices` has not hidden."""
    return _listed(PhysicalDevice, "physical_device", device_type, 1, _visible_gpus)


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The visible devices, numbered afresh, with the parts of a CPU that has been split."""
    cpus = hardware.count("cpu")
    return _listed(LogicalDevice, "device", device_type, cpus, lambda: range(len(_visible_gpus())))


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Hides the other devices of `device_type`, or of any type. The CPU cannot be hidden."""
    given = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    known = list_physical_devices(device_type) if given else []
    if not set(given) <= set(known) or (device_type == "CPU" and not given):
        raise ValueError(
            f"Received the devices {given}, but expected some of {known or 'the CPU'}."
        )
    if device_type != "CPU":
        numbers = [int(x.name.rpartition(":")[2]) for x in given if x.device_type == "GPU"]
        hardware.visible_gpus = sorted(numbers)


def set_logical_device_configuration(device: PhysicalDevice, logical_devices: Any) -> None:
    """Splits the CPU into several devices, for trying out a distribution. It must come first."""
    if device.device_type != "CPU" or any(part.memory_limit for part in logical_devices):
        raise NotImplementedError(
            "Only the CPU can be split. XLA_PYTHON_CLIENT_MEM_FRACTION limits a GPU's memory."
        )
    jax = hardware.import_jax()
    with hardware.as_first_use("set_logical_device_configuration"):
        jax.config.update("jax_num_cpu_devices", len(logical_devices))


def get_memory_growth(device: PhysicalDevice) -> bool:
    """Whether a GPU's memory is taken as it is needed, which is the default."""
    if device.device_type != "GPU":
        raise ValueError(f"Memory growth is a setting of a GPU, but received {device}.")
    return os.environ.get(hardware.PREALLOCATE, "").lower() in ("false", "0")


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Confirms the setting, which is fixed once the GPUs have been listed."""
    if get_memory_growth(device) != bool(enable):
        raise RuntimeError(
            f"The GPU is in use already. Set {hardware.PREALLOCATE}={str(not enable).lower()} "
            "before the program starts."
        )


def device(device_name: Any) -> AbstractContextManager[None]:
    """A `with` block whose compiled code runs on this device."""
    try:
        return distribution.device(device_name) if device_name else nullcontext()
    except RuntimeError:
        if not _switches.soft_placement:
            raise
        return nullcontext()


def set_soft_device_placement(enabled: bool) -> None:
    """Lets `tf.device` name an absent device, for which the current one then stands in."""
    _switches.soft_placement = bool(enabled)


def get_soft_device_placement() -> bool:
    """Whether `set_soft_device_placement` is in force."""
    return _switches.soft_placement


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """Lets a GPU round the operands of float32 products to 11 bits, which is faster."""
    settings.tensor_float_32 = bool(enabled)


def tensor_float_32_execution_enabled() -> bool:
    """Whether `enable_tensor_float_32_execution` is in force."""
    return settings.tensor_float_32


def enable_op_determinism() -> None:
    """Makes a GPU give the same bits in each run, as the CPU always does. It is slower."""
    settings.is_deterministic = True


def _gpu_device_name() -> str:
    """The name of the first GPU, or an empty string."""
    return next((gpu.name for gpu in list_logical_devices("GPU")), "")


@namespace
class test:
    """Whether there is a GPU."""

    is_built_with_cuda = staticmethod(hardware.has_gpu_plugin)
    is_built_with_gpu_support = staticmethod(hardware.has_gpu_plugin)
    gpu_device_name = staticmethod(_gpu_device_name)

    @staticmethod
    def is_gpu_available(cuda_only: bool = False) -> bool:
        """Whether a GPU is visible."""
        return bool(_gpu_device_name())
