"""Writes that either happen whole or leave the old file as it was."""

import contextlib
import os
import shutil
from collections.abc import Iterator


def _flush(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[str]:
    """Yield a temporary path beside `path`, which takes its place when the block ends well.

    The temporary file exists, empty, and its name ends as `path` does. A symbolic link is
    followed, and a file that is replaced passes on its permissions.
    """
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    if not os.path.isdir(folder):
        raise FileNotFoundError(
            f"Cannot write {os.fspath(path)!r}: the folder {folder!r} does not exist. "
            "Create it first."
        )
    temporary = os.path.join(folder, f".unfinished-{os.urandom(6).hex()}-{name[-100:]}")
    with open(temporary, "xb"):
        pass
    try:
        if os.path.exists(target):
            # Before the data is written, so that a private file is never open to others.
            os.chmod(temporary, os.stat(target).st_mode & 0o777 | 0o600)
        yield temporary
        _flush(temporary)
        if os.path.exists(target):
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(FileNotFoundError):
            os.remove(temporary)
        raise
    if os.name == "posix":
        _flush(folder)  # The new name must outlast a power cut too.
