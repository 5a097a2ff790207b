"""Lets a `fit` that was killed go on exactly where its last backup was made."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from kerasish.atomic import atomic_path
from kerasish.callbacks.base import Logs
from kerasish.callbacks.checkpoint import Periodic
from kerasish.core import as_dtype
from kerasish.core.errors import notify
from kerasish.core.settings import settings

# A backup is two numbered files. The weights come first, so it counts once its state is there.
_WEIGHTS, _STATE = "kerasish-backup-{}.weights.h5", "kerasish-backup-{}.npz"
_VERSION = 1


def _write_state(path: Path, state: dict[str, Any]) -> None:
    """Writes `state` as JSON, in which each array is the name of a member beside it."""
    arrays: dict[str, Any] = {}

    def put(value: Any) -> Any:
        if not hasattr(value, "__array__"):
            raise TypeError(
                f"A backup cannot hold {value!r:.100}, from the logs or a callback's "
                "`resumed_attributes`. Expected numbers, text, arrays, lists and dicts."
            )
        array, name = np.asarray(value), str(len(arrays))
        if isinstance(value, np.generic) or array.dtype.kind in "OSU":
            return array.tolist()
        arrays[name] = array.ravel().view(np.uint8)  # The format has no bfloat16.
        return {"__array__": [name, array.dtype.name, array.shape]}

    text = json.dumps(state | {"version": _VERSION}, default=put)
    with atomic_path(path) as unfinished:
        np.savez(unfinished, state=np.frombuffer(text.encode(), np.uint8), **arrays)


def _read_state(path: Path) -> Any:
    with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:

        def revive(entry: dict[str, Any]) -> Any:
            if "__array__" not in entry:
                return entry
            name, dtype, shape = entry["__array__"]
            return arrays[name].view(as_dtype(dtype).numpy).reshape(shape)

        state = json.loads(arrays["state"].tobytes(), object_hook=revive)
    if state["version"] != _VERSION:
        raise ValueError("A later release of kerasish has made it.")
    return state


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

    def _path(self, pattern: str, number: int) -> Path:
        return Path(self.backup_dir, pattern.format(number))

    def _numbers(self) -> list[int]:
        """Those of the whole backups, the latest first."""
        paths = Path(self.backup_dir).glob(_STATE.format("*"))
        numbers = [path.stem.rpartition("-")[2] for path in paths]
        return sorted(map(int, filter(str.isdecimal, numbers)), reverse=True)

    def _keep_only(self, numbers: list[int]) -> None:
        """Removes no file but ours: the folder may be one that is in use."""
        if settings.process:
            return
        for number in sorted(set(self._numbers()) - set(numbers)):
            self._path(_STATE, number).unlink()
        kept = [self._path(name, number) for number in numbers for name in (_WEIGHTS, _STATE)]
        for path in set(Path(self.backup_dir).glob("*kerasish-backup-*")) - set(kept):
            path.unlink()

    def on_train_begin(self, logs: Any = None) -> None:
        if self._run is None:
            raise ValueError("BackupAndRestore works only in `fit`. Use `model.save` in your loop.")
        os.makedirs(self.backup_dir, exist_ok=True)
        self._steps_since_save, self._pending = 0, None
        found = self._numbers()
        for position, number in enumerate(found):
            try:
                state = _read_state(self._path(_STATE, number))
                self._run.prepare(state)
                self.model.load_weights(self._path(_WEIGHTS, number))
            except Exception as error:  # A damaged file can make a parser raise anything.
                problem = f"Backup {number} in {self.backup_dir!r} cannot be restored. {error}"
                if number == found[-1]:
                    raise ValueError(f"{problem} To start afresh, delete that folder.") from error
                notify(f"{problem} Going back to the one before it.")
            else:
                self._run.agree_on(number)
                self._keep_only(found[position:])
                self._resume(self._path(_WEIGHTS, number), state)
                return
        self._run.agree_on(0)

    def _resume(self, path: Path, state: Any) -> None:
        self._run.seek(state)
        self._run.restore(state)
        # A backup that is kept is for training further, whatever ended the last `fit`.
        self._run.is_over = state["is_stopped"] and self.delete_checkpoint
        self._pending = (path, state) if self._run.steps else None
        if self.params.get("verbose") and not settings.process:
            print(f"Resuming after {self._run.epoch} epochs and {self._run.steps} steps.")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_begin(epoch, logs)
        if self._pending:
            # What the other callbacks have just done, such as to halve the rate, was done before.
            (path, state), self._pending = self._pending, None
            self.model.load_weights(path)
            self._run.restore(state)

    def _save(self, batch: int | None, logs: Logs) -> None:
        if not self._saves or settings.process:
            return
        if batch is not None:
            self._run.steps, self._run.logs = batch + 1, logs
        before = self._numbers()[:1]
        number = max(before, default=0) + 1
        self.model.save_weights(self._path(_WEIGHTS, number))
        _write_state(self._path(_STATE, number), self._run.state())
        self._keep_only([number, *before] if self.double_checkpoint else [number])

    def on_train_end(self, logs: Any = None) -> None:
        self._run = None
        if self.delete_checkpoint and not settings.process:
            self._keep_only([])
            if not os.path.samefile(self.backup_dir, "."):
                with suppress(OSError):  # It holds the user's files too.
                    os.rmdir(self.backup_dir)
