"""Buckets for strings and integers, which are those of TensorFlow and so of Keras.

FarmHash is written out because none of its bindings has wheels for every platform and Python.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from kerasish.core import Tensor, convert
from kerasish.core.dtypes import INT64
from kerasish.ops.text import AllElements

_BITS = (1 << 64) - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MURMUR, _SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE


def _rotated(word: int, by: int) -> int:
    word &= _BITS
    return word >> by | (word << 64 - by) & _BITS


def _mixed(word: Any) -> Any:
    word = word & _BITS
    return word ^ word >> 47


def _joined(first: int, second: int, factor: int) -> int:
    return _mixed((second ^ _mixed((first ^ second) * factor)) * factor) * factor & _BITS


def _words(text: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(text) // 8}Q", text)


def _folded(words: Sequence[int], low: int, high: int) -> tuple[int, int]:
    total = low + sum(words[:3])
    return total + words[3], _rotated(high + low + words[0] + words[3], 21) + _rotated(
        total, 44
    ) + (low + words[0])


def _long_fingerprint(text: bytes) -> int:
    x, y = 81 * _K2 + _words(text[:8])[0], 81 * _K1 + 113
    z, v, w = _mixed(y * _K2 + 113) * _K2, (0, 0), (0, 0)
    whole, factor, weight = (len(text) - 1) // 64 * 64, _K1, 1
    for start in range(0, whole + 1, 64):
        if start == whole:  # The last block overlaps the one before, and is weighted differently.
            start, factor, weight = len(text) - 64, _K1 + ((z & 0xFF) << 1), 9
            w = w[0] + (len(text) - 1) % 64, w[1]
            v, w = (v[0] + w[0], v[1]), (v[0] + 2 * w[0], w[1])
        block = _words(text[start : start + 64])
        x = _rotated(x + y + v[0] + block[1], 37) * factor ^ w[1] * weight
        y = _rotated(y + v[1] + block[6], 42) * factor + v[0] * weight + block[5]
        z = _rotated(z + w[0], 33) * factor
        v = _folded(block[:4], v[1] * factor & _BITS, x + w[0])
        w = _folded(block[4:], (z + w[1]) & _BITS, y + block[2])
        x, z = z, x
    first = _joined(v[0], w[0], factor) + _mixed(y) * _K0 + z
    return _joined(first, _joined(v[1], w[1], factor) + x, factor)


def fingerprint64(text: bytes) -> int:
    """FarmHash's Fingerprint64."""
    size = len(text)
    factor = _K2 + 2 * size
    if size > 64:
        return _long_fingerprint(text)
    if size > 16:
        (a, b), (d, c) = _words(text[:16]), _words(text[-16:])
        a, c, d = a * (_K2 if size > 32 else _K1), c * factor, d * _K2
        y = _rotated(a + b, 43) + _rotated(c, 30) + d
        z = _joined(y, a + _rotated(b + _K2, 18) + c, factor)
        if size <= 32:
            return z
        (e, f), (g, h) = _words(text[16:32]), _words(text[-32:-16])
        e, g, h = e * factor, (y + g) * factor, (z + h) * factor
        return _joined(
            _rotated(e + f, 43) + _rotated(g, 30) + h, e + _rotated(f + a, 18) + g, factor
        )
    if size >= 8:
        a, b = int.from_bytes(text[:8], "little") + _K2, int.from_bytes(text[-8:], "little")
        return _joined(_rotated(b, 37) * factor + a, (_rotated(a, 25) + b) * factor, factor)
    if size >= 4:
        a, b = int.from_bytes(text[:4], "little"), int.from_bytes(text[-4:], "little")
        return _joined(size + (a << 3), b, factor)
    if size:
        y, z = text[0] + (text[size // 2] << 8), size + (text[-1] << 2)
        return _mixed(y * _K2 ^ z * _K0) * _K2 & _BITS
    return _K2


def murmur64(text: bytes) -> int:
    """MurmurHash64A with TensorFlow's seed, which `tf.strings.to_hash_bucket` uses."""
    state = _SEED ^ len(text) * _MURMUR
    for word in _words(text):
        state = (state ^ _mixed(word * _MURMUR) * _MURMUR) * _MURMUR & _BITS
    if rest := len(text) % 8:
        state = (state ^ int.from_bytes(text[-rest:], "little")) * _MURMUR
    return _mixed(_mixed(state) * _MURMUR)


def as_salt(salt: Any) -> tuple[int, int] | None:
    """SipHash's key, from two integers or from one that serves as both."""
    if salt is None:
        return None
    pair: Any = [salt] * 2 if isinstance(salt, (int, np.integer)) else salt
    if np.shape(pair) != (2,) or not all(isinstance(n, (int, np.integer)) for n in pair):
        raise ValueError(f"Received salt={salt!r}, but expected one integer or two.")
    return int(pair[0]), int(pair[1])


# Categories recur, and looking one up is thirty times as quick as hashing it.
_short_fingerprint = lru_cache(1 << 16)(fingerprint64)


def _fingerprint(text: bytes) -> int:
    return _short_fingerprint(text) if len(text) <= 64 else fingerprint64(text)


def _hashes(values: np.ndarray, method: Any = None) -> np.ndarray:
    if isinstance(method, tuple):
        from siphashc import siphash

        method = partial(siphash, struct.pack("<2Q", *[half & _BITS for half in method]))
    texts = values.tolist() if values.dtype == object else map(b"%d".__mod__, values.tolist())
    return np.fromiter(map(method or _fingerprint, texts), np.uint64, len(values))


def _buckets(values: np.ndarray, count: int, method: Any) -> np.ndarray:
    if values.dtype != object and len(values) > 256:  # Categories recur.
        distinct, places = np.unique(values, return_inverse=True)
        return (_hashes(distinct, method) % np.uint64(count))[places]
    return _hashes(values, method) % np.uint64(count)


def _operand(x: Any, count: int) -> Tensor:
    if count < 1:
        raise ValueError(f"Received {count} buckets, but expected at least 1.")
    if (x := convert(x)).dtype.kind not in "sbiu":
        raise TypeError(f"Only strings and integers can be hashed, but received {x.dtype}.")
    return x


def hash_buckets(x: Any, count: int, salt: Any = None, function: Any = None) -> Tensor:
    """The int64 bucket below `count` of each string, or of each integer's decimal digits.

    The hash is SipHash-2-4 with a `salt`, or else `function`, which is `fingerprint64` by default.
    """
    return AllElements(_buckets, INT64, (count, as_salt(salt) or function))(_operand(x, count))


def _crossed(*arguments: Any) -> np.ndarray:
    *columns, count = arguments
    state = np.full(len(columns[0]), _SEED, np.uint64)
    for column in columns:
        word = _hashes(column) if column.dtype == object else column.astype(np.uint64)
        state = (state ^ _MURMUR ^ _mixed(word * _MURMUR) * _MURMUR) * _MURMUR
        state = _mixed(_mixed(state) * _MURMUR)
    return state % np.uint64(count)


def cross_buckets(columns: Sequence[Any], count: int) -> Tensor:
    """The int64 bucket below `count` of each combination of matching strings or integers."""
    return AllElements(_crossed, INT64, (count,))(*[_operand(x, count) for x in columns])
