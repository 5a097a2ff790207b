"""How variables and batches lie on a group of devices."""

import signal
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax
import numpy as np

from kerasish.core.devices import Devices
from kerasish.core.variable import Variable
from kerasish.executors.xla import hardware


class Group:
    """Devices that each hold every variable, and a part of each batch. It is a variable's `Form`.

    A packed variable is a list of one array, which a run replaces after donating the old one.
    """

    def __init__(self, devices: Sequence[Any]) -> None:
        self.devices, self.is_gpu = devices, devices[0].platform != "cpu"
        self.spans_processes = len({device.process_index for device in devices}) > 1
        self._numbers: dict[int, Any] = {}
        self._mesh = jax.sharding.Mesh(devices, "batch")
        self.whole: Any = jax.NamedSharding(self._mesh, jax.P())
        if len(devices) == 1:
            self.whole = jax.sharding.SingleDeviceSharding(devices[0])

    def split(self, shape: Sequence[int], axis: int = 0) -> Any:
        """Shares `axis` among the devices. If it does not divide, each one works on all of it."""
        if len(self.devices) == 1 or len(shape) <= axis or shape[axis] % len(self.devices):
            return self.whole
        return jax.NamedSharding(self._mesh, jax.P(*[None] * axis, "batch"))

    def put(self, shape: Sequence[int], sharding: Any, part: Callable[[Any], np.ndarray]) -> Any:
        """An array of which `part(index)` is asked only for what this process's devices hold."""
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
        return np.array(packed[0])

    def agree_on(self, variables: Sequence[Variable]) -> None:
        """Gives every process the first one's value of each variable that any has assigned."""
        is_new = np.array([not variable.is_kept_as(self) for variable in variables], bool)
        if not is_new.size:
            return
        for index in np.flatnonzero(hardware.from_everyone(is_new).any(0)):
            if (value := variables[index].peek()).size:
                variables[index].store(hardware.from_everyone(value)[0, ...])

    def require_same(self, arrays: Sequence[np.ndarray]) -> None:
        """Raises unless all processes have these arrays, of which each is about to use a part."""
        if self.spans_processes and arrays:
            sums = np.array(zlib.crc32(b"".join(array.tobytes() for array in arrays)))
            if len(set(hardware.from_everyone(sums).tolist())) > 1:
                raise ValueError(
                    "The processes were given different data, but expected the same, of which "
                    "each takes its rows. Seed their shuffles alike or, if each has data of its "
                    "own, use `fit` with DataParallel(auto_shard_dataset=False)."
                )

    def free_bytes(self) -> int:
        """What the fullest device has left."""
        reports = [device.memory_stats() for device in self.devices]
        return min(report["bytes_limit"] - report["bytes_in_use"] for report in reports)


_groups = cache(Group)


def group_of(names: Devices) -> Group:
    """The one Group of these devices."""
    return _groups(tuple(hardware.find(names)))


@contextmanager
def uninterrupted(is_needed: bool) -> Iterator[None]:
    """Puts off Ctrl-C. Between donating weights and keeping the new ones, it would lose them."""
    handler: Any = is_needed and signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])
