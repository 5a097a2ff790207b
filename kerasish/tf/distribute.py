"""Strategies, as spellings of `keras.distribution.DataParallel`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from kerasish import distribution, ops
from kerasish.core import devices as places

ReduceOp = SimpleNamespace(SUM="SUM", MEAN="MEAN")


class MirroredStrategy:
    """Shares each batch among `devices`, by default the GPUs. With none, it is the CPU alone."""

    def __init__(self, devices: Any = None, cross_device_ops: Any = None) -> None:
        if cross_device_ops is not None:
            raise NotImplementedError("XLA chooses how to sum. Leave out `cross_device_ops`.")
        names = devices or distribution.list_devices("gpu") or ["cpu"]
        self._plan = distribution.DataParallel(devices=list(map(places.device_name, names)))
        self.num_replicas_in_sync = self._plan.num_model_replicas

    @contextmanager
    def scope(self) -> Iterator["MirroredStrategy"]:
        """Code in this block is distributed, and so is a model that is made in it."""
        with self._plan.scope():
            yield self

    def run(self, fn: Callable[..., Any], args: Any = (), kwargs: Any = None) -> Any:
        """Calls `fn` in the scope. Raises on several devices."""
        if self.num_replicas_in_sync > 1:
            raise NotImplementedError(
                "`strategy.run` is not supported on several devices, since a step is written for "
                "the whole batch here. Use `fit`, or call your step as a `tf.function` inside "
                "`strategy.scope()`, with a loss that is the mean over the whole batch."
            )
        with self._plan.scope():
            return fn(*args, **(kwargs or {}))

    def reduce(self, reduce_op: str, value: Any, axis: Any) -> Any:
        """The whole batch's `value`, which is also reduced along `axis` if one is given."""
        if not (fold := {"SUM": ops.sum, "MEAN": ops.mean}.get(str(reduce_op).upper())):
            raise ValueError(f'Received reduce_op={reduce_op!r}, but expected "SUM" or "MEAN".')
        return value if axis is None else fold(value, axis)

    def experimental_distribute_dataset(self, dataset: Any) -> Any:
        """`dataset` itself: a batch is divided when it reaches compiled code."""
        return dataset


Strategy = MirroredStrategy


def MultiWorkerMirroredStrategy(*args: Any, **kwargs: Any) -> Any:
    """Not supported: `keras.distribution` joins hosts."""
    raise NotImplementedError(
        "MultiWorkerMirroredStrategy is not supported. Call `keras.distribution.initialize` on "
        "each host, and then use `keras.distribution.DataParallel`."
    )


def get_strategy() -> MirroredStrategy:
    """The strategy of the current devices."""
    return MirroredStrategy(places.current().devices)


def OneDeviceStrategy(device: Any) -> MirroredStrategy:
    """The strategy for one device."""
    return MirroredStrategy([device])
