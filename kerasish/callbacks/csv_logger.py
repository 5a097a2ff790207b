"""Writes each epoch's logs as a row of a CSV file."""

import csv
import os
from pathlib import Path
from typing import Any

import numpy as np

from kerasish.atomic import atomic_path
from kerasish.callbacks.base import Callback

# A spreadsheet takes text that starts with one of these for a formula.
_FORMULA_STARTS = "=", "+", "-", "@"


def _cell(value: Any) -> str:
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        value = np.asarray(value).tolist()
    if isinstance(value, (int, float, np.number)):
        return str(value)
    text = str(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


class CSVLogger(Callback):
    """Adds a row to `filename` after each epoch, with "NA" for what that epoch did not log.

    With `append`, it goes on below the rows that are there, under their columns. A name that is
    logged for the first time gets a new column.
    """

    resumed_attributes = ("_rows",)
    _only_watches = _writes_logs = True
    _late_names: list[str] = []

    def __init__(
        self, filename: str | os.PathLike[str], separator: str = ",", append: bool = False
    ) -> None:
        if len(separator) != 1 or separator in '"\r\n':
            raise ValueError(f"Received separator={separator!r}, but expected one character.")
        self.filename, self.sep, self.append = os.fspath(filename), separator, append
        # The columns, once the file is known to hold just those and `_rows` rows.
        self._header: list[str] = []
        self._rows = 0

    def _expect(self, names: list[str] | None, validates: bool) -> None:
        self._late_names = [name for name in names or () if name.startswith("val_")]

    def on_train_begin(self, logs: Any = None) -> None:
        # Nothing is erased yet: a backup may be about to say how many rows are the run's own.
        Path(self.filename).parent.mkdir(parents=True, exist_ok=True)
        Path(self.filename).touch()
        self._header, self._rows = [], len(self._read()[1:]) if self.append else 0

    def _read(self) -> list[list[str]]:
        with open(self.filename, newline="", encoding="utf-8-sig") as file:
            table = list(filter(None, csv.reader(file, delimiter=self.sep)))
        if table and "epoch" not in table[0]:
            raise ValueError(
                f"Cannot add to {self.filename!r}: its columns are {table[0]!r:.200}, but expected "
                '"epoch" among them. Pass the `separator` that it has, or another filename.'
            )
        return table

    def _write(self, path: str, mode: str, rows: list[list[str]]) -> None:
        with open(path, mode, newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=self.sep).writerows(rows)
            file.flush()
            os.fsync(file.fileno())  # A backup that follows counts on the row.

    def _rewrite(self, names: list[str]) -> None:
        """Keeps the first `_rows` rows, and adds the columns that they lack."""
        header, *rows = (self._read()[: self._rows + 1] if self._rows else None) or [["epoch"]]
        header += [name for name in names if name not in header]
        rows = [row + ["NA"] * (len(header) - len(row)) for row in rows]
        if rows:  # They must outlast a kill.
            with atomic_path(self.filename) as unfinished:
                self._write(unfinished, "w", [header, *rows])
        else:
            self._write(self.filename, "w", [header])
        self._header, self._rows = header, len(rows)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        values = dict.fromkeys(self._late_names, "NA") | (logs or {}) | {"epoch": epoch}
        cells = {_cell(name): _cell(value) for name, value in values.items()}
        if not cells.keys() <= set(self._header):
            self._rewrite(sorted(cells))
        self._write(self.filename, "a", [[cells.get(name, "NA") for name in self._header]])
        self._rows += 1

    def on_train_end(self, logs: Any = None) -> None:
        if not self._header and not self.append:
            self._rewrite([])
