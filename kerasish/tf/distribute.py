"""Strategies, for programs that ask for one. With one device, there is one replica."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

from kerasish import ops
from kerasish.tf.config import device as _device

ReduceOp = SimpleNamespace(SUM="SUM", MEAN="MEAN")


class MirroredStrategy:
    """Runs a program on each of `devices`, of which there is one."""

    num_replicas_in_sync = 1

    def __init__(self, devices: Any = None) -> None:
        if devices is not None and len(devices) != 1:
            raise ValueError(f"Received devices={devices}, but the only device is '/CPU:0'.")
        _device(devices and devices[0])

    def scope(self) -> AbstractContextManager["MirroredStrategy"]:
        return nullcontext(self)

    def run(self, fn: Callable[..., Any], args: Any = (), kwargs: Any = None) -> Any:
        return fn(*args, **(kwargs or {}))

    def reduce(self, reduce_op: str, value: Any, axis: Any) -> Any:
        """The replica's `value`, which is also reduced along `axis` if one is given."""
        fold = {"SUM": ops.sum, "MEAN": ops.mean}[reduce_op.upper()]
        return value if axis is None else fold(value, axis)

    def experimental_distribute_dataset(self, dataset: Any) -> Any:
        return dataset


Strategy = get_strategy = MirroredStrategy


def OneDeviceStrategy(device: Any) -> MirroredStrategy:
    """The strategy for one device."""
    return MirroredStrategy([device])
