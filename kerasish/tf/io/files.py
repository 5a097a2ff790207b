"""Reads and writes whole files, and parses their bytes."""

import base64
import gzip
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from kerasish.core import Spec, Tensor, as_dtype
from kerasish.core.dtypes import STRING
from kerasish.core.primitives.host import HostCall
from kerasish.ops.text import EachElement, as_text
from kerasish.tf.io import gfile
from kerasish.tf.spelling import only, op
from kerasish.tf.tensors import Variable

__all__ = [
    "decode_base64", "decode_compressed", "decode_raw", "encode_base64", "match_filenames_once",
    "matching_files", "read_file", "write_file",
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


def match_filenames_once(pattern: Any, name: str | None = None) -> Variable:
    """A variable with the paths that match now."""
    return Variable(lambda: matching_files(pattern), False, name=name)


@op
def decode_compressed(bytes: Any, compression_type: str = "") -> Tensor:
    """Each string, unpacked from "ZLIB" or "GZIP"."""
    only("compression_type", compression_type, "", "ZLIB", "GZIP")
    unpack: Any = {"ZLIB": zlib.decompress, "GZIP": gzip.decompress}.get(compression_type)
    return EachElement(unpack)(as_text(bytes)) if unpack else as_text(bytes)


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
