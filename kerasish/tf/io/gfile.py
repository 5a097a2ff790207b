"""`tf.io.gfile`, for local paths."""

import glob as globbing
import os
import shutil
from types import SimpleNamespace
from typing import IO, Any

from kerasish.tf.spelling import Op


def _local(path: Any) -> str:
    name = os.fsdecode(path).removeprefix("file://")
    if name.partition("://")[0].isalnum() and "://" in name:
        raise NotImplementedError(f"Only local paths are supported, not {name!r}. Copy it first.")
    return name


def _on_path(function: Any) -> Op:
    def local(path: Any, *args: Any, **kwargs: Any) -> Any:
        """Python's function of this name, for a local `path`."""
        return function(_local(path), *args, **kwargs)

    return local


exists, isdir, listdir = map(_on_path, (os.path.exists, os.path.isdir, os.listdir))
remove, rmtree, walk = map(_on_path, (os.remove, shutil.rmtree, os.walk))
makedirs = mkdir = _on_path(lambda path: os.makedirs(path, exist_ok=True))
join = os.path.join


def GFile(name: Any, mode: str = "r") -> IO[Any]:
    """An open file. Text is UTF-8, and line endings are kept as they are."""
    if "b" in mode:
        return open(_local(name), mode)
    return open(_local(name), mode, encoding="utf-8", newline="\n")


def glob(pattern: Any) -> list[str]:
    """The sorted paths that match a pattern, or any in a list of them."""
    patterns = pattern if isinstance(pattern, (list, tuple)) else [pattern]
    return sorted(
        path for one in patterns for path in globbing.glob(_local(one), include_hidden=True)
    )


def _target(path: Any, overwrite: bool) -> str:
    if exists(path) and not overwrite:
        raise FileExistsError(f"{_local(path)!r} exists. Pass overwrite=True to replace it.")
    return _local(path)


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Copies a file."""
    shutil.copyfile(_local(src), _target(dst, overwrite))


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Moves a file or a folder."""
    os.replace(_local(src), _target(dst, overwrite))


def stat(path: Any) -> SimpleNamespace:
    """A file's `length` and `mtime_nsec`, and whether it `is_directory`."""
    found = os.stat(_local(path))
    return SimpleNamespace(
        length=found.st_size, mtime_nsec=found.st_mtime_ns, is_directory=isdir(path)
    )


def get_registered_schemes() -> list[str]:
    """The schemes that a path may have."""
    return ["", "file"]
