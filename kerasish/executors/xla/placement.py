"""How variables and batches lie on a group of devices."""

import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import compress
from typing import Any

import jax
import numpy as np

from kerasish.core.devices import Devices
from kerasish.core.variable import Variable
from kerasish.executors.xla import hardware, peers

# `is_called_back` is true while compiled code, whose turn it is, waits for Python in this thread.
thread = threading.local()


class Group:
    """Devices that each hold every variable, and a part of each batch. It is a variable's `Form`.

    A packed variable is a list of one array, which a run replaces after donating the old one.
    """

    def __init__(self, devices: Sequence[Any]) -> None:
        self.devices, self.is_gpu = devices, devices[0].platform != "cpu"
        self.spans_processes = len({device.process_index for device in devices}) > 1
        self._numbers: dict[int, Any] = {}
        self._lock = threading.RLock()
        self._mesh = jax.sharding.Mesh(devices, "batch")
        self.whole: Any = jax.NamedSharding(self._mesh, jax.P())
        if len(devices) == 1:
            self.whole = jax.sharding.SingleDeviceSharding(devices[0])

    def turn(self) -> AbstractContextManager[Any]:
        """Keeps other threads from the devices, where they could meet an array that is donated."""
        return nullcontext() if getattr(thread, "is_called_back", False) else self._lock

    def split(self, shape: Sequence[int], axis: int = 0) -> Any:
        """Shares `axis` among the devices. If it does not divide, each one works on all of it."""
        if len(self.devices) == 1 or len(shape) <= axis or shape[axis] % len(self.devices):
            return self.whole
        return jax.NamedSharding(self._mesh, jax.P(*[None] * axis, "batch"))

    def put(self, shape: Sequence[int], sharding: Any, part: Callable[[Any], np.ndarray]) -> Any:
        """An array of which `part(index)` is asked only for what this process's devices hold."""
        hardware.refuse_forks()
        with jax.enable_x64(True):
            return jax.make_array_from_callback(tuple(shape), sharding, part)

    def pack(self, array: np.ndarray) -> list[Any]:
        # A copy, since a CPU device may adopt the memory and then update it in place.
        return [self.put(array.shape, self.whole, lambda _: np.array(array))]

    def number(self, value: int) -> Any:
        """An int32 on the devices. They are kept, since even the smallest copy takes long."""
        if value not in self._numbers:
            (self._numbers[value],) = self.pack(np.array(value, np.int32))
        return self._numbers[value]

    def unpack(self, packed: list[Any]) -> np.ndarray:
        if self.is_gpu:
            hardware.refuse_forks()
        with self.turn():
            return np.array(packed[0])

    def agree_on(self, variables: Sequence[Variable], purpose: str, details: str = "") -> None:
        """Gives every process the first one's value of each variable that any has assigned."""
        own = np.packbits(np.array([not x.is_kept_as(self) for x in variables], bool))
        is_new = np.unpackbits(peers.from_everyone(own, purpose, details), 1).any(0)
        for variable in compress(variables, np.ravel(is_new)):
            if (value := variable.peek()).size and value.dtype != object:
                variable.store(peers.from_everyone(value, "sharing a weight")[0, ...].copy())

    def require_same(self, arrays: Sequence[np.ndarray]) -> None:
        """Raises unless all processes have these arrays, of which each is about to use a part."""
        if self.spans_processes and arrays:
            sums = np.array(zlib.crc32(b"".join(array.tobytes() for array in arrays)))
            if len(set(peers.from_everyone(sums, "starting on a batch").tolist())) > 1:
                raise ValueError(
                    "The processes were given different data, but expected the same, of which "
                    "each takes its rows. Seed their shuffles alike or, if each has data of its "
                    "own, use `fit` with DataParallel(auto_shard_dataset=False)."
                )

    def free_bytes(self) -> int:
        """What the fullest device has left. Not every allocator tells."""
        reports = [device.memory_stats() or {} for device in self.devices]
        return min(x.get("bytes_limit", 0) - x.get("bytes_in_use", 0) for x in reports)


_groups = cache(Group)


def group_of(names: Devices) -> Group:
    """The one Group of these devices."""
    return _groups(tuple(hardware.find(names)))
