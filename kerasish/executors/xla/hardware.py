"""The devices that JAX can reach, and what can go wrong in using them."""

import importlib.util
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kerasish.core.devices import Devices, device_name
from kerasish.core.settings import HOST

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_INSTALL = {"cpu": "pip install jax", "gpu": 'pip install "jax[cuda13]"'}
# The GPUs that `set_visible_devices` has left, by their physical numbers, or `None` for all.
visible_gpus: list[int] | None = None
# The id of the process in which XLA has started its threads.
_owner: int | None = None


def import_jax(kind: str = "cpu") -> Any:
    """The module, or an error that says how to get it."""
    if not importlib.util.find_spec("jax"):
        raise RuntimeError(f"This device or executor needs JAX. Run `{_INSTALL[kind]}`.")
    # JAX would take most of every GPU's memory, even in a program that only lists them.
    os.environ.setdefault(PREALLOCATE, "false")
    if "jax" not in sys.modules:  # Importing it draws from the user's generator.
        state = np.random.get_state(legacy=False)
        importlib.import_module("jax")
        np.random.set_state(state)
    return importlib.import_module("jax")


def has_gpu_plugin() -> bool:
    """Lets a program that merely asks for GPUs be told no without importing JAX."""
    import pkgutil

    folder = importlib.util.find_spec("jax_plugins")
    plugins = pkgutil.iter_modules(folder.submodule_search_locations) if folder else ()
    return any("cuda" in plugin.name or "rocm" in plugin.name for plugin in plugins)


def physical(kind: str, everywhere: bool = False) -> list[Any]:
    """JAX's devices of this kind: those of this process, or of the whole job."""
    global _owner
    if kind == "gpu" and not has_gpu_plugin():
        return []
    jax, _owner = import_jax(kind), _owner or os.getpid()
    try:
        return jax.devices(kind) if everywhere else jax.local_devices(backend=kind)
    except RuntimeError:  # The plugin has found no card, and has logged why.
        return []


def visible(kind: str, everywhere: bool = False) -> list[Any]:
    """Those that have not been hidden. A name such as "gpu:1" counts in this list."""
    found = [] if kind == "gpu" and visible_gpus == [] else physical(kind, everywhere)
    if visible_gpus is None or kind == "cpu":
        return found
    if everywhere and import_jax().process_count() > 1:
        raise RuntimeError("In a job of several processes, hide GPUs with CUDA_VISIBLE_DEVICES.")
    return [found[number] for number in visible_gpus]


def count(kind: str, everywhere: bool = False) -> int:
    """How many are visible. There is one CPU, unless JAX has been told to split it."""
    flags = os.environ.get("XLA_FLAGS", "")
    may_be_split = "JAX_NUM_CPU_DEVICES" in os.environ or "device_count" in flags
    is_plain = kind == "cpu" and "jax" not in sys.modules and not may_be_split
    return 1 if is_plain else len(visible(kind, everywhere))


def checked(*names: Any) -> Devices:
    """The plain names of distinct devices of one kind, which are all there."""
    devices = tuple(map(device_name, names))
    if len(set(devices)) < len(devices) or len({name[:3] for name in devices}) != 1:
        raise ValueError(f"Received the devices {devices}, but expected distinct ones of one kind.")
    if devices != HOST:
        find(devices)
    return devices


def processes_of(names: Devices) -> int:
    """How many processes these devices belong to, which must be one or all."""
    if len(names) == 1:
        return 1
    jax, owners = import_jax(), {device.process_index for device in find(names)}
    if owners != {jax.process_index()} and len(owners) != jax.process_count():
        raise ValueError(f"The devices {names} leave out a process. Give some of each one's.")
    return len(owners)


def find(names: Devices) -> list[Any]:
    """JAX's devices. A lone name counts in this process, and several count in the whole job."""
    found = []
    for name in names:
        kind, _, number = name.partition(":")
        known = visible(kind, everywhere=len(names) > 1)
        if int(number) >= len(known):
            raise RuntimeError(f"There is no device {name!r}. {_remedy(kind, len(known))}")
        found.append(known[int(number)])
    return found


def _remedy(kind: str, count: int) -> str:
    if kind == "cpu":
        return f"There are {count} CPU device(s). JAX_NUM_CPU_DEVICES=4 splits a CPU in four."
    if len(physical(kind)) > count:
        return "`tf.config.set_visible_devices` has hidden it."
    if count:
        return f"Expected 'gpu:0' to 'gpu:{count - 1}'."
    return f"kerasish sees no GPU. With an NVIDIA card and driver, run `{_INSTALL[kind]}`."


def refuse_forks() -> None:
    """Raises in the child of a process that has used XLA, where XLA would wait for ever."""
    if _owner not in (None, os.getpid()):
        raise RuntimeError(
            "XLA cannot run in a process that was forked after XLA had started. Start processes "
            'with `multiprocessing.get_context("spawn")`.'
        )


def lost_process(detail: str = "") -> ConnectionError:
    """The error for those that are left."""
    return ConnectionError(
        "Another process of the job has ended or cannot be reached. Start all of them again; "
        f"BackupAndRestore goes on from its last backup. {detail}".rstrip()
    )


@contextmanager
def as_first_use(name: str) -> Iterator[None]:
    """For a setting that JAX refuses once it has found its devices."""
    try:
        yield
    except RuntimeError as error:
        if not re.search("before any JAX|only be called once", str(error)):
            raise
        raise RuntimeError(
            f"`{name}` came too late. Call it once, before anything lists or uses devices."
        ) from None


@contextmanager
def clear_errors() -> Iterator[None]:
    """Gives XLA's failures that users can mend a type and a remedy."""
    try:
        yield
    except (ValueError, RuntimeError) as error:
        if str(error).startswith("RESOURCE_EXHAUSTED"):
            raise MemoryError(
                f"The device's memory is full. Use a smaller model or batch_size. {error}"
            ) from None
        if re.search(r"Gloo \w+ failed|NCCL operation", str(error)):
            raise lost_process(str(error)) from None
        raise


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
