"""HDF5 files as nested dicts. Reading stays inside the one file, whatever that holds."""

import io
import math
import os
import tempfile
import zlib
from collections.abc import Callable
from typing import IO, Any

import h5py
import numpy as np
from h5py import h5d, h5g, h5i, h5l, h5o, h5p, h5s, h5t, h5z

from kerasish.core import Variable
from kerasish.core.dtypes import BFLOAT16

SIGNATURE = b"\x89HDF\r\n\x1a\n"
DEEPEST, MOST_OBJECTS, LARGEST_EXPANSION = 200, 1_000_000, 1100
CHUNK = 1 << 20
# The key under which a dict has the attributes of its group. No member can have this name.
ATTRIBUTES = "/"
# HDF5 has no checksum of contiguous data, so a file ends with this and its CRC-32. HDF5 ignores
# both when it reads, and cuts them off when it changes the file.
_SEAL = b"kerasish crc32 "
# Any other filter would make HDF5 look for a plug-in to load.
_FILTERS = h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32


def _lay_out(file: h5py.File, tree: dict[str, Any]) -> list[tuple[int, Any]]:
    """Makes the groups and datasets. Returns where each array's bytes belong, unwritten."""
    places, made = [], dict[int, Any]()
    unfilled = h5p.create(h5p.DATASET_CREATE)
    unfilled.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    unfilled.set_fill_time(h5d.FILL_TIME_NEVER)
    unfilled.set_obj_track_times(False)
    pending = [(file["/"].id, tree)]
    for group, members in pending:
        for name, value in members.items():
            key = name.encode()
            if name == ATTRIBUTES:
                h5py.Group(group).attrs.update(value)
            elif isinstance(value, dict):
                pending.append((h5g.create(group, key), value))
            elif id(value) in made:
                h5o.link(made[id(value)], group, key)
            elif (dtype := getattr(value.dtype, "numpy", value.dtype)).kind in "OSU":
                h5py.Group(group)[name] = np.array(value, h5py.string_dtype())
            else:
                is_opaque = dtype.name == "bfloat16"
                kind = h5t.py_create(np.dtype("V2") if is_opaque else dtype, logical=True)
                dataset = h5d.create(group, key, kind, h5s.create_simple(value.shape), unfilled)
                made[id(value)] = dataset
                if is_opaque:
                    h5py.Dataset(dataset).attrs["dtype"] = dtype.name
                if value.size:
                    places.append((dataset.get_offset(), value))
    return sorted(places, key=lambda place: place[0])


class _Patient(io.FileIO):
    """A file that raises only as its block ends: h5py garbles errors and ignores short writes."""

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error
        return len(data)

    def truncate(self, size: Any = None) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self._error = error
        return size

    def __exit__(self, *details: object) -> None:
        self.close()
        if self._error:
            raise self._error


def write(tree: dict[str, Any], emit: Callable[[Any], Any], target: Any) -> None:
    """Passes the bytes of a file with these variables and arrays to `emit`, in their order.

    `emit` writes them to the open file `target`. HDF5 lays out only a sparse skeleton beside
    that, so each array is written once, straight from its memory, with no seeking.
    """
    folder = os.path.dirname(target.name)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as skeleton:
        patient = _Patient(skeleton.fileno(), "r+", closefd=False)
        with patient, h5py.File(patient, "w", libver=("v108", "v108")) as file:
            places = _lay_out(file, tree)
        skeleton.seek(0)
        for offset, value in places:
            if gap := offset - skeleton.tell():
                emit(skeleton.read(gap))
            array = value.peek() if isinstance(value, Variable) else value
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            for start in range(0, len(data), CHUNK):
                emit(data[start : start + CHUNK])
                if start and hasattr(os, "posix_fadvise"):
                    # Sets the disk to work at once, which leaves little for the final flush.
                    os.posix_fadvise(target.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            skeleton.seek(offset + array.nbytes)
        emit(skeleton.read())


def write_sealed(tree: dict[str, Any], path: str) -> None:
    """Writes a file that ends with its checksum."""
    checksum = 0

    def emit(data: Any) -> None:
        nonlocal checksum
        checksum = zlib.crc32(data, checksum)
        file.write(data)

    with open(path, "wb") as file:
        write(tree, emit, file)
        file.write(_SEAL + checksum.to_bytes(4, "little"))


def verify(file: IO[bytes], size: int, checksum: int) -> None:
    """Raises unless the next `size` bytes have this CRC-32."""
    found = 0
    for done in range(0, size, CHUNK):
        found = zlib.crc32(file.read(min(CHUNK, size - done)), found)
    if found != checksum:
        raise ValueError("It is damaged: its weights do not match their checksum.")


def verify_seal(file: IO[bytes]) -> None:
    """Raises if the file cannot be read, or ends with a checksum of ours and has changed."""
    size = file.seek(max(file.seek(0, os.SEEK_END) - len(_SEAL) - 4, 0))
    end = file.read()
    file.seek(0)
    if end.startswith(_SEAL):
        verify(file, size, int.from_bytes(end[-4:], "little"))
    while file.read(CHUNK):  # A failing disk must show before any old weight is let go.
        pass


class Window(io.RawIOBase):
    """A stretch of a file as a file, such as an uncompressed member of an archive."""

    def __init__(self, file: Any, start: int, size: int) -> None:
        self._file, self._start, self._size, self._position = file, start, size, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + self._position)
        count = self._file.readinto(memoryview(buffer)[: max(self._size - self._position, 0)])
        self._position += count
        return count


class Stored:
    """A dataset whose values have not been read yet."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype
        properties = dataset.get_create_plist()
        if properties.get_layout() == h5d.VIRTUAL or properties.get_external_count():
            raise ValueError("It has a dataset that takes its values from other files.")
        if any(
            properties.get_filter(n)[0] not in _FILTERS for n in range(properties.get_nfilters())
        ):
            raise ValueError("It has a dataset that is compressed with something other than gzip.")

    def is_plain(self) -> bool:
        """Whether its bytes all lie in one stretch of the file, so that reading only copies."""
        offset, size = self._dataset.get_offset(), self._dataset.get_storage_size()
        if offset is None or size != self.dtype.itemsize * math.prod(self.shape):
            return False
        return offset + size <= h5i.get_file_id(self._dataset).get_filesize()

    def read(self) -> Any:
        """The values, as a new array."""
        dataset, size = self._dataset, self.dtype.itemsize * np.prod(self.shape, dtype=float)
        if size > CHUNK + LARGEST_EXPANSION * dataset.get_storage_size():
            raise ValueError(f"It has a dataset of shape {self.shape}, but not the values for it.")
        if h5py.check_string_dtype(self.dtype):
            return h5py.Dataset(dataset)[()]
        if self.dtype.kind not in "biuf" and self.dtype != "V2":
            raise ValueError(f"It has a dataset of {self.dtype}, but expected numbers or text.")
        array = np.empty(self.shape, self.dtype.newbyteorder("="))
        if array.size:
            dataset.read(h5s.ALL, h5s.ALL, array)
        return array.view(BFLOAT16.numpy) if array.dtype.kind == "V" else array


class Group(dict[str, Any]):
    """The groups and datasets in a group, by name."""

    def __init__(self, identifier: Any = None) -> None:
        self.identifier = identifier

    @property
    def attributes(self) -> Any:
        return h5py.Group(self.identifier).attrs if self.identifier else {}

    def at(self, path: str) -> Any:
        """The member at the end of a path with slashes in it."""
        found: Any = self
        for name in filter(None, path.split("/")):
            found = found[name]
        return found


def index(file: h5py.File) -> Group:
    """Everything in `file`. Raises if it links elsewhere, or is past the limits."""
    root = Group(file["/"].id)
    pending, count = [(root, 0)], 0
    for group, depth in pending:
        links: list[tuple[bytes, int]] = []
        note = links.append
        group.identifier.links.iterate(
            lambda name, link, note=note: note((name, link.type)), info=True
        )
        count += len(links)
        if depth > DEEPEST or count > MOST_OBJECTS:
            raise ValueError(
                f"It has groups more than {DEEPEST} deep, or over {MOST_OBJECTS:,} objects."
            )
        for name, kind in links:
            if kind != h5l.TYPE_HARD:
                raise ValueError(f"Its member {name.decode()!r} is a link, which is not followed.")
            member = h5o.open(group.identifier, name)
            if isinstance(member, h5g.GroupID):
                if h5g.get_objinfo(member).nlink > 1:
                    raise ValueError(f"Its group {name.decode()!r} is in several places at once.")
                pending.append((group.setdefault(name.decode(), Group(member)), depth + 1))
            elif isinstance(member, h5d.DatasetID):
                group[name.decode()] = Stored(member)
    return root
