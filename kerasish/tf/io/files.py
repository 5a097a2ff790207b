"""Reads and writes whole files, and parses their bytes."""

import base64
import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kerasish import ops
from kerasish.core import DType, Spec, Tensor, as_dtype, convert
from kerasish.core.dtypes import STRING
from kerasish.core.primitives.host import HostCall
from kerasish.ops.text import EachElement, as_text, decoded, encoded
from kerasish.tf import strings
from kerasish.tf.io import gfile
from kerasish.tf.spelling import op

__all__ = [
    "decode_base64", "decode_csv", "decode_raw", "encode_base64", "matching_files", "read_file",
    "write_file",
]  # fmt: skip


def _path(filename: Any) -> Tensor:
    name = as_text(os.fspath(filename) if isinstance(filename, os.PathLike) else filename)
    if name.ndim:
        raise ValueError(f"Received file names of shape {name.shape}, but expected a single one.")
    return name


def _read(name: np.ndarray) -> bytes:
    with gfile.GFile(name.item(), "rb") as file:
        return file.read()


def _write(name: np.ndarray, contents: np.ndarray) -> None:
    path = Path(os.fsdecode(name.item()))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.item())


@op
def read_file(filename: Any) -> Tensor:
    """The bytes of a file."""
    return HostCall(_read, Spec((), STRING))(_path(filename))


@op
def write_file(filename: Any, contents: Any) -> None:
    """Writes a string to a file, making its folder if need be."""
    HostCall(_write)(_path(filename), as_text(contents))


@op
def matching_files(pattern: Any) -> Tensor:
    """The sorted paths that match a pattern, or several."""
    return as_text(gfile.glob(as_text(pattern).concrete().ravel().tolist()))


@op
def decode_raw(input_bytes: Any, out_type: Any, little_endian: bool = True) -> Tensor:
    """The numbers whose bytes make up each string, on a new last axis. It runs eagerly."""
    x, dtype = as_text(input_bytes), as_dtype(out_type).numpy
    stored = dtype.newbyteorder("<" if little_endian else ">")
    rows = np.array([np.frombuffer(row, stored) for row in x.concrete().flat], dtype)
    return Tensor(rows.reshape(*x.dims, rows.shape[-1]))


def _to_base64(text: bytes, pad: bool) -> bytes:
    return base64.urlsafe_b64encode(text).rstrip(b"" if pad else b"=")


def _from_base64(text: bytes) -> bytes:
    return base64.b64decode(text + b"=" * (-len(text) % 4), b"-_", validate=True)


@op
def encode_base64(input: Any, pad: bool = False) -> Tensor:
    """Each string in the base64 alphabet for URLs."""
    return EachElement(_to_base64, STRING, (pad,))(as_text(input))


@op
def decode_base64(input: Any) -> Tensor:
    """The inverse of `encode_base64`."""
    return EachElement(_from_base64)(as_text(input))


@op
def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
) -> list[Tensor]:
    """The columns of lines of CSV, each in the dtype of its default. It runs eagerly.

    An empty default makes its column required.
    """
    lines, quote = as_text(records), '"' if use_quote_delim else None
    table = np.empty((lines.size, len(record_defaults)), object)
    for number, line in enumerate(map(decoded, lines.concrete().flat)):
        fields = next(csv.reader([line], delimiter=field_delim, quotechar=quote)) or [""]
        if select_cols is not None:
            fields = [fields[column] for column in select_cols if column < len(fields)]
        if len(fields) != len(record_defaults):
            raise ValueError(
                f"The line {line!r:.200} has {len(fields)} fields, but expected "
                f"{len(record_defaults)}, one for each default."
            )
        table[number] = [b"" if field == na_value else encoded(field) for field in fields]
    columns = []
    for number, default in enumerate(record_defaults):
        default = ops.zeros(0, default) if isinstance(default, DType) else convert(default)
        texts, is_text = table[:, number].reshape(lines.dims), default.dtype is STRING
        is_missing = texts == np.array(b"", object)
        if is_missing.any() and not default.size:
            raise ValueError(f"Field {number} is empty in a line, and has no default. Give it one.")
        values = as_text(texts) if is_text else ops.where(is_missing, b"0", as_text(texts))
        values = values if is_text else strings.to_number(values, default.dtype)
        if is_missing.any():
            values = ops.where(is_missing, ops.reshape(default, ()), values)
        columns.append(values)
    return columns
