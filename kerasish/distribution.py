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
from kerasish.core.settings import HOST, settings
from kerasish.executors.xla import hardware

# A process that has been silent for this long is taken for lost, and the others end.
_HEARTBEAT_SECONDS = 60
_default: "DataParallel | None" = None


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
    _PROCESS_ID, or else from a cluster manager such as Slurm. Processes that have no seed yet all
    get the same one.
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
    jax = hardware.import_jax()
    # Unless it is told otherwise, JAX listens on every interface.
    jax.distributed.initialize(
        first,
        count,
        number,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        coordinator_bind_address=first,
    )
    settings.process = jax.process_index()
    seed = hardware.from_everyone(np.frombuffer(os.urandom(4), np.uint32))[0, 0]
    if not random.seedings:
        python_random.seed(int(seed))
        np.random.seed(seed)
        random.set_seed(int(seed))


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
            devices = list_devices() if devices is None else list(devices)
            device_mesh = DeviceMesh((len(devices),), ["batch"], devices)
        elif devices is not None:
            raise ValueError("Received both `device_mesh` and `devices`. Pass only one.")
        self.device_mesh, self.auto_shard_dataset = device_mesh, auto_shard_dataset
        self.batch_dim_name = device_mesh.axis_names[0]
        self.devices = hardware.checked(*device_mesh.devices.flat)
        self.num_model_replicas = len(self.devices)
        self.num_processes = self.num_data_shards = hardware.processes_of(self.devices)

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


def distribution() -> DataParallel | None:
    """The current distribution, if there is one."""
    return context.distribution or _default


def set_distribution(value: DataParallel | None) -> None:
    """Distributes all that is compiled from now on. `None` goes back to the CPU."""
    global _default
    if not isinstance(value, DataParallel | None):
        raise TypeError(f"Received {value!r:.100}, but expected a DataParallel or None.")
    _default, settings.devices = value, value.devices if value else HOST


def _splits_weights(*args: Any, **kwargs: Any) -> Any:
    """Not supported: every device holds all of the weights."""
    raise NotImplementedError(
        "Layouts and ModelParallel are not supported: every device holds all of the weights. Use "
        "DataParallel."
    )


ModelParallel = LayoutMap = TensorLayout = distribute_tensor = _splits_weights
