"""Lets a `fit` that was killed go on exactly where its last backup was made."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from kerasish.callbacks.base import Logs
from kerasish.callbacks.checkpoint import Periodic
from kerasish.core.errors import notify

# The group of the weights file that holds the rest of the state, with the format's version.
_GROUP = "kerasish_backup_1"


def _add_state(path: Path, state: dict[str, Any]) -> None:
    """Writes `state` as JSON, in which each array is the name of a dataset beside it."""
    import h5py  # Slow to import.

    with h5py.File(path, "a") as file:
        group = file.create_group(_GROUP)

        def put(value: Any, name: str | None = None) -> Any:
            if not hasattr(value, "__array__"):
                raise TypeError(
                    f"A backup cannot hold {value!r:.100}, from the logs or a callback's "
                    "`resumed_attributes`. Expected numbers, text, arrays, lists and dicts."
                )
            array, name = np.asarray(value), name or str(len(group))
            if isinstance(value, np.generic) or not array.size:
                return array.tolist()
            # As bytes, since HDF5 has no bfloat16.
            group.create_dataset(name, data=array.ravel().view(np.uint8), fletcher32=True)
            return {"__array__": [name, array.dtype.name, array.shape]}

        put(np.frombuffer(json.dumps(state, default=put).encode(), np.uint8), "state")
    with open(path, "rb+") as raw:
        os.fsync(raw.fileno())


def _read_state(path: Path) -> Any:
    import h5py

    with h5py.File(path, "r") as file:

        def get(name: str) -> np.ndarray:
            for part in _GROUP, f"{_GROUP}/{name}":
                if "/" in name or not isinstance(file.get(part, getlink=True), h5py.HardLink):
                    raise ValueError("It is no backup that this release of kerasish has made.")
            dataset = file[part]
            if dataset.external or dataset.is_virtual or dataset.nbytes > path.stat().st_size:
                raise ValueError("It refers to data that it does not hold.")
            return dataset[()]

        def revive(entry: dict[str, Any]) -> Any:
            if "__array__" not in entry:
                return entry
            name, dtype, shape = entry["__array__"]
            return get(name).view(dtype).reshape(shape)

        return json.loads(get("state").tobytes(), object_hook=revive)


class BackupAndRestore(Periodic):
    """Backs up `fit` after each epoch, or every `save_freq` steps, and goes on from there.

    Run the same program again after an interruption, and it ends with the same bits as if there
    had been none. `double_checkpoint` also keeps the backup before, for when the last one cannot
    be read. `delete_checkpoint` removes them when `fit` ends. `save_freq=False` only restores.
    """

    _only_watches = _is_backup = True
    _run: Any = None
    # The backup from the middle of an epoch, until that epoch has begun again.
    _pending: tuple[Path, Any] | None = None

    def __init__(
        self,
        backup_dir: str | os.PathLike[str],
        save_freq: str | int | bool = "epoch",
        double_checkpoint: bool = False,
        delete_checkpoint: bool = True,
    ) -> None:
        if not backup_dir:
            raise ValueError(f"Received backup_dir={backup_dir!r}, but expected a folder's path.")
        self._set_frequency("epoch" if save_freq is False else save_freq)
        self.backup_dir, self._saves = os.fspath(backup_dir), save_freq is not False
        self.double_checkpoint, self.delete_checkpoint = double_checkpoint, delete_checkpoint

    @property
    def _paths(self) -> list[Path]:
        names = "latest", "previous", "unfinished"
        return [Path(self.backup_dir, f"{name}.weights.h5") for name in names]

    def on_train_begin(self, logs: Any = None) -> None:
        if self._run is None:
            raise ValueError("BackupAndRestore works only in `fit`. Use `model.save` in your loop.")
        os.makedirs(self.backup_dir, exist_ok=True)
        self._steps_since_save, self._pending = 0, None
        found = [path for path in self._paths[:2] if path.exists()]
        for path in found:
            try:
                state = _read_state(path)
                self._run.prepare(state)
                self.model.load_weights(path)
            except (OSError, ValueError, KeyError, RuntimeError) as error:
                problem = f"The backup {str(path)!r} cannot be restored. {error}"
                if path is found[-1]:
                    raise ValueError(f"{problem} To start afresh, delete that folder.") from error
                notify(f"{problem} Going back to the one before it.")
            else:
                if path is not found[0]:
                    found[0].unlink()  # Or it would replace the good one as the backup before.
                self._resume(path, state)
                return

    def _resume(self, path: Path, state: Any) -> None:
        self._run.seek(state)
        self._run.restore(state)
        # A backup that is kept is for training further, whatever ended the last `fit`.
        self._run.is_over = state["is_stopped"] and self.delete_checkpoint
        self._pending = (path, state) if self._run.steps else None
        if self.params.get("verbose"):
            print(f"Resuming after {self._run.epoch} epochs and {self._run.steps} steps.")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_begin(epoch, logs)
        if self._pending:
            # What the other callbacks have just done, such as to halve the rate, was done before.
            (path, state), self._pending = self._pending, None
            self.model.load_weights(path)
            self._run.restore(state)

    def _save(self, batch: int | None, logs: Logs) -> None:
        if not self._saves:
            return
        if batch is not None:
            self._run.steps, self._run.logs = batch + 1, logs
        latest, previous, unfinished = self._paths
        self.model.save_weights(unfinished)
        _add_state(unfinished, self._run.state())
        if self.double_checkpoint and latest.exists():
            latest.replace(previous)
        unfinished.replace(latest)

    def on_train_end(self, logs: Any = None) -> None:
        self._run = None
        if self.delete_checkpoint:
            # Only our own files, and the latest last: the folder may be one that is in use.
            for path in *Path(self.backup_dir).glob(".unfinished-*.weights.h5"), *self._paths[::-1]:
                path.unlink(missing_ok=True)
            if not os.listdir(self.backup_dir) and os.path.abspath(self.backup_dir) != os.getcwd():
                os.rmdir(self.backup_dir)
