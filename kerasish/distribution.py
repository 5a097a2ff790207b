"""`keras.distribution`: one `fit` on several devices and hosts, each with a part of every batch.

The step is compiled for the whole batch, and XLA divides it. So gradients, metrics, batch
statistics and random bits are those of one device, and nothing here averages anything.
"""

import math
import os
import random as python_random
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from kerasish import random
from kerasish.core import devices as places
from kerasish.core.context import context
from kerasish.core.errors import notify
from kerasish.core.settings import HOST, settings
from kerasish.executors.xla import hardware, peers

_default: "DataParallel | None" = None
# The devices to go back to after it.
_before: places.Devices = HOST


def device(device_name: Any) -> AbstractContextManager[None]:
    """A `with` block whose compiled code runs on this device: "cpu", "gpu" or "gpu:1"."""
    return places.using(hardware.checked(device_name))


def list_devices(device_type: str | None = None) -> list[str]:
    """The names of the job's "cpu" or "gpu" devices. By default, its GPUs if it has any."""
    if device_type is None:
        return list_devices("gpu") or list_devices("cpu")
    kind = places.device_name(device_type)[:3]
    return [f"{kind}:{number}" for number in range(hardware.count(kind, everywhere=True))]


def get_device_count(device_type: str | None = None) -> int:
    """The length of `list_devices`."""
    return len(list_devices(device_type))


def initialize(
    job_addresses: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
) -> None:
    """Joins this process to a job of several. Call it first, in each of them.

    The first of the comma-separated `job_addresses`, as "host:port", is where process 0 listens.
    An argument that is left out is read from KERAS_DISTRIBUTION_JOB_ADDRESSES, _NUM_PROCESSES or
    _PROCESS_ID, or else from a cluster manager such as Slurm. Unless `set_random_seed` has been
    called, all go on from the first one's random state.
    """
    given = {
        "JOB_ADDRESSES": job_addresses,
        "NUM_PROCESSES": num_processes,
        "PROCESS_ID": process_id,
    }
    addresses, *numbers = (
        os.environ.get(f"KERAS_DISTRIBUTION_{name}") if value is None else value
        for name, value in given.items()
    )
    count, number = (None if value is None else int(value) for value in numbers)
    if count is not None and number is not None and not 0 <= number < count:
        raise ValueError(f"Received process_id={number}, but expected 0 to {count - 1}.")
    first = None if addresses is None else str(addresses).split(",")[0].strip()
    if first is not None and not first.rpartition(":")[2].isdecimal():
        raise ValueError(f'Received the address {first!r}, but expected "host:port".')
    peers.join(first, count, number)
    seed = None if random.seedings else random.fresh_seed()
    kind, key, *rest = np.random.get_state()
    own = [kind, np.asarray(key).tolist(), *rest], python_random.getstate(), seed
    legacy, (version, words, spare), seed = peers.values_of_everyone(own, "joining the job")[0]
    if not random.seedings:
        np.random.set_state(tuple(legacy))
        python_random.setstate((version, tuple(words), spare))
        random.set_seed(seed or 0)


class DeviceMesh:
    """`devices`, by default all, arranged in a `shape` whose axes have names."""

    def __init__(
        self, shape: Sequence[int], axis_names: Sequence[str], devices: Any = None
    ) -> None:
        names = np.array(list_devices() if devices is None else devices)
        if not shape or len(shape) != len(axis_names) or math.prod(shape) != names.size:
            raise ValueError(
                f"Received shape={shape}, axis_names={axis_names} and {names.size} devices, but "
                "expected a name for each axis and a device for each place."
            )
        self.shape, self.axis_names, self.devices = shape, axis_names, names.reshape(shape)


class DataParallel:
    """Shares each batch among `devices`, by default all. `batch_size` is that of them together.

    With several processes and `auto_shard_dataset`, each is given the same data and reads its own
    rows. Without it, each is given data of its own, and their batches are joined.
    """

    def __init__(
        self,
        device_mesh: DeviceMesh | None = None,
        devices: Sequence[str] | None = None,
        auto_shard_dataset: bool = True,
    ) -> None:
        if device_mesh is None:
            devices = [devices] if isinstance(devices, str) else devices
            devices = list_devices() if devices is None else list(devices)
            device_mesh = DeviceMesh((len(devices),), ["batch"], devices)
        elif devices is not None:
            raise ValueError("Received both `device_mesh` and `devices`. Pass only one.")
        self.device_mesh, self.auto_shard_dataset = device_mesh, auto_shard_dataset
        self.batch_dim_name = device_mesh.axis_names[0]
        self.devices = hardware.checked(*device_mesh.devices.flat)
        self.num_model_replicas = len(self.devices)
        self.num_processes = self.num_data_shards = hardware.processes_of(self.devices)

    def __reduce__(self) -> tuple[Any, ...]:
        return _revived, (self.device_mesh, self.auto_shard_dataset)

    @property
    def data_shard_id(self) -> int:
        """This process's number among those that share the data."""
        return settings.process if self.num_processes > 1 else 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Code in this block is distributed, and so is a model that is made or compiled in it."""
        outer, context.distribution = context.distribution, self
        try:
            with places.using(self.devices):
                yield
        finally:
            context.distribution = outer


def _revived(mesh: DeviceMesh, auto_shard_dataset: bool) -> DataParallel | None:
    """A pickled model must also open on a machine that lacks its devices."""
    try:
        return DataParallel(mesh, None, auto_shard_dataset)
    except RuntimeError:
        notify(f"The devices {mesh.devices.tolist()} are absent, so the model is not distributed.")
        return None


def distribution() -> DataParallel | None:
    """The current distribution, if there is one. `set_device` ends that of `set_distribution`."""
    is_in_force = _default and _default.devices == settings.devices
    return context.distribution or (_default if is_in_force else None)


def set_distribution(value: DataParallel | None) -> None:
    """Distributes all that is compiled from now on. `None` goes back to the device before."""
    global _default, _before
    if not isinstance(value, DataParallel | None):
        raise TypeError(f"Received {value!r:.100}, but expected a DataParallel or None.")
    if _default is None or _default.devices != settings.devices:
        _before = settings.devices
    _default, settings.devices = value, value.devices if value else _before


def _splits_weights(*args: Any, **kwargs: Any) -> Any:
    """Not supported: every device holds all of the weights."""
    raise NotImplementedError(
        "Layouts and ModelParallel are not supported: every device holds all of the weights. Use "
        "DataParallel."
    )


ModelParallel = LayoutMap = TensorLayout = distribute_tensor = _splits_weights
