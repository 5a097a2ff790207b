"""The processes of a job: how they meet, tell each other things, and part.

Each exchange begins with a message of one size that names its purpose, and so does each step. A
process that does something else, or has ended, then causes an error and not a hang.
"""

import atexit
import json
import os
import zlib
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from kerasish.core.settings import settings
from kerasish.executors.xla import hardware

# A process that has been silent for this long is taken for lost, and the others end.
_HEARTBEAT_SECONDS = 60
# One that has finished waits this long for the others, which its end would end too.
_PARTING_SECONDS = 7 * 24 * 3600
_MESSAGE = np.dtype([("purpose", "S60"), ("digest", "<u4"), ("data", "u1", 448)])
_LEAVING = "leaving"
_is_over = False


def join(address: str | None, count: int | None, number: int | None) -> None:
    """Waits for the other processes. The first listens at `address`."""
    jax = hardware.import_jax()
    with hardware.as_first_use("keras.distribution.initialize"):
        jax.distributed.initialize(
            address,
            count,
            number,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=_PARTING_SECONDS,
            coordinator_bind_address=address,  # JAX would listen on every interface.
        )
    settings.process = jax.process_index()
    atexit.register(_leave, os.getpid())


def _leave(process_id: int) -> None:
    if os.getpid() == process_id:  # A forked child is no part of the job.
        with suppress(ConnectionError):
            from_everyone(np.array(True), _LEAVING)


@cache
def _gatherer() -> tuple[Any, Any]:
    jax = hardware.import_jax()
    leaders = {device.process_index: device for device in reversed(jax.devices())}
    mesh = jax.sharding.Mesh([leaders[index] for index in sorted(leaders)], "process")
    each, whole = (jax.NamedSharding(mesh, jax.P(*axes)) for axes in (["process"], []))
    return each, jax.jit(lambda x: x, out_shardings=whole)


def _gather(raw: np.ndarray) -> np.ndarray:
    """Every process's bytes, as rows."""
    jax, (each, gather) = hardware.import_jax(), _gatherer()
    shape = jax.process_count(), raw.size
    with hardware.clear_errors():
        return np.asarray(gather(jax.make_array_from_callback(shape, each, lambda _: raw[None])))


def from_everyone(array: np.ndarray, purpose: str, details: str = "") -> np.ndarray:
    """Every process's `array`, stacked. All must agree on its shape and dtype, and the rest."""
    global _is_over
    if _is_over:
        raise hardware.lost_process()
    hardware.refuse_forks()
    raw, message = array.ravel().view(np.uint8), np.zeros(1, _MESSAGE)
    message["purpose"] = purpose.encode()
    message["digest"] = zlib.crc32(f"{purpose} {details} {array.shape} {array.dtype}".encode())
    if fits := raw.size <= message["data"].size:
        message["data"][0, : raw.size] = raw
    with hardware.uninterrupted(True):
        try:
            messages = _gather(message.view(np.uint8)).view(_MESSAGE)[:, 0]
            _require_in_step(messages)
            found = messages["data"][:, : raw.size] if fits else _gather(raw)
        except ConnectionError:
            _is_over = True
            raise
    return np.ascontiguousarray(found).view(array.dtype).reshape(len(found), *array.shape)


def _require_in_step(messages: np.ndarray) -> None:
    purposes = [purpose.decode() for purpose in messages["purpose"]]
    if _LEAVING in purposes:
        raise hardware.lost_process(f"See the output of process {purposes.index(_LEAVING)}.")
    if len(others := np.flatnonzero(messages["digest"] != messages["digest"][0])):
        first, other = purposes[0], purposes[others[0]]
        theirs = "does so with other shapes or dtypes" if other == first else f"is {other}"
        raise RuntimeError(
            f"Process 0 is {first}, but process {others[0]} {theirs}. Every process must make the "
            "same calls, with the same model and batch_size, and stop training at the same step. "
            'To work alone, use `with keras.device("cpu"):`.'
        )


def values_of_everyone(value: Any, purpose: str) -> list[Any]:
    """Every process's `value`, which is anything that JSON can hold."""
    text = np.frombuffer(json.dumps(value).encode(), np.uint8)
    sizes = from_everyone(np.array(len(text)), purpose)
    room = 1 << int(sizes.max()).bit_length()  # Sizes are few, since each is compiled.
    texts = from_everyone(np.pad(text, (0, room - len(text))), purpose)
    return [json.loads(row[:size].tobytes()) for row, size in zip(texts, sizes, strict=True)]
