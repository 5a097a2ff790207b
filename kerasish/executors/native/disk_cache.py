"""Keeps compiled code between processes. A missing, full or damaged cache only costs time."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

LARGEST_BYTES = 256 << 20
_CHECKSUM_BYTES = 16


@cache
def folder() -> Path | None:
    """Where the files are, or `None` if that is not a folder that only this user can write to."""
    if not (chosen := os.environ.get("KERASISH_CACHE")):
        import platformdirs

        chosen = platformdirs.user_cache_dir("kerasish", appauthor=False)
    path = Path(chosen, "kernels")
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
    except OSError:
        return None
    # The files are executed, so nobody else may be able to put one there.
    is_shared = os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022)
    return None if is_shared else path


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.blake2b(name.encode() + content, digest_size=_CHECKSUM_BYTES).digest()


def read(name: str) -> bytes | None:
    """What was written under `name`, if it is still whole. LLVM would crash on a cut file."""
    if path := folder():
        with suppress(OSError):
            stored = (path / name).read_bytes()
            if stored[:_CHECKSUM_BYTES] == _checksum(name, content := stored[_CHECKSUM_BYTES:]):
                return content
    return None


def write(name: str, content: bytes) -> None:
    """Keeps `content`. Another process sees all of the file or none of it."""
    if path := folder():
        partial = path / f"{name}.{os.getpid()}"
        with suppress(OSError):
            # One name in 256 starts like this, which spreads the cost of listing the folder.
            if name[1:3] == "00":
                trim(path)
            try:
                partial.write_bytes(_checksum(name, content) + content)
                partial.replace(path / name)
            finally:  # A full disk has no room for half a file.
                partial.unlink(missing_ok=True)


def trim(path: Path) -> None:
    """Removes the oldest files until the rest fit in `LARGEST_BYTES`."""
    files = [(entry.stat(), entry) for entry in path.iterdir()]
    total = 0
    for status, entry in sorted(files, key=lambda file: -file[0].st_mtime):
        total += status.st_size
        if total > LARGEST_BYTES:
            entry.unlink(missing_ok=True)
