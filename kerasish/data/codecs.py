"""The pixels of image files, and the samples of WAV files."""

import struct
import wave
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import numpy as np

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
_JPEG_SPACES = {1: "GRAY", 3: "RGB", 4: "RGBA"}
# The markers of tables, frames, comments and other applications' data. A length follows each.
_PLAIN_SEGMENTS = {
    bytes([0xFF, n]) for n in (*range(0xC0, 0xC5), 0xDB, 0xDD, 0xE0, *range(0xE2, 0xF0), 0xFE)
}
# The last five bytes of the header of a PNG that has 8 bits a channel, and is not interlaced.
_PNG_KINDS = {n: bytes([8, kind, 0, 0, 0]) for n, kind in {1: 0, 2: 4, 3: 2, 4: 6}.items()}
# Pillow's own limit decides about larger images.
_MOST_PIXELS = 1 << 26


class BrokenFile(OSError, ValueError):
    """A file cannot be decoded. Programs catch either base, as Pillow and TensorFlow raise them."""


@contextmanager
def opened_image(file: BinaryIO, formats: tuple[str, ...], problem: str, fix: str) -> Iterator[Any]:
    """Pillow's image. It decodes on demand, so errors inside the `with` count as the file's."""
    from PIL import Image

    try:
        with Image.open(file, formats=formats) as image:
            yield image
    except (OSError, SyntaxError, EOFError, ValueError, Image.DecompressionBombError) as error:
        cause = "its format is unknown" if type(error) is Image.UnidentifiedImageError else error
        raise BrokenFile(f"{problem} ({cause}). {fix}") from None


def pixels_of(frame: Any, channels: int | None) -> np.ndarray:
    """`(height, width, channels)` values, which have 16 bits if it is such a grey image."""
    if frame.mode.startswith("I;16"):  # Pillow would clip these to 8 bits, in place of scaling.
        grey = np.array(frame).astype(np.uint16)
        alpha = [np.full_like(grey, 0xFFFF)] * (channels in (2, 4))
        return np.stack([grey] * (3 if (channels or 1) > 2 else 1) + alpha, -1)
    if frame.mode in ("I", "F"):
        raise ValueError("it has 32-bit values, whose scale is not known")
    own = (1 if frame.mode in ("1", "L", "LA") else 3) + frame.has_transparency_data
    if frame.mode == "P" and own == 4:  # Pillow warns about any other way to drop its alpha.
        frame = frame.convert("RGBA")
    mode = MODES[channels or own]
    pixels = np.asarray(frame if frame.mode == mode else frame.convert(mode))
    return pixels.reshape(*pixels.shape[:2], -1)


def plain_pixels(data: bytes, channels: int | None) -> np.ndarray | None:
    """The stored pixels of an ordinary JPEG or PNG file, or `None` for any other or a faulty one.

    Pillow's `open` takes longer than decoding a small image, and its JPEG reader copies twice.
    JPEGs go through the fast transform, which gives TensorFlow's pixels.
    """
    with suppress(ValueError, struct.error):
        if data.startswith(_JPEG) and channels != 2:
            import simplejpeg

            height, width, space, _ = simplejpeg.decode_jpeg_header(data)
            if height * width < _MOST_PIXELS and space not in ("CMYK", "YCCK"):
                channels = channels or (1 if space == "Gray" else 3)
                return simplejpeg.decode_jpeg(data, _JPEG_SPACES[channels], fastdct=True)
        elif data.startswith(_PNG) and channels and data[24:29] == _PNG_KINDS[channels]:
            return _png_pixels(data, channels)
    return None


def _png_pixels(data: bytes, channels: int) -> np.ndarray | None:
    from PIL import Image

    (width, height), start, stream = struct.unpack_from(">II", data, 16), len(_PNG), []
    if not 0 < width * height < _MOST_PIXELS or zlib.crc32(data[12:29]).to_bytes(4) != data[29:33]:
        return None
    while (chunk := struct.unpack_from(">I4s", data, start))[1] != b"IEND":
        body = data[start + 8 : start + 8 + chunk[0]]
        if chunk[1] == b"IDAT":
            stream.append(body)
        elif chunk[1] == b"eXIf" or body.startswith((b"XML:", b"Raw profile", b"exif")):
            return None  # It may hold an orientation.
        start += chunk[0] + 12
    mode = MODES[channels]
    image = Image.frombytes(mode, (width, height), b"".join(stream), "zip", mode)
    return np.ndarray((height, width, channels), np.uint8, image.tobytes())


def has_metadata(data: bytes) -> bool:
    """Whether these bytes are a JPEG file that may have an EXIF or XMP segment."""
    start = 2
    while data[start : start + 2] in _PLAIN_SEGMENTS:
        start += 2 + int.from_bytes(data[start + 2 : start + 4])
    return data.startswith(_JPEG) and data[start : start + 2] != b"\xff\xda"


def image_of(pixels: np.ndarray) -> Any:
    """Pillow's image for `(height, width, channels)` values."""
    from PIL import Image

    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def read_wav(file: BinaryIO, name: str) -> tuple[np.ndarray, int]:
    """The `(samples, channels)` values from -1 to 1, and the number of samples a second."""
    try:
        with wave.open(file, "rb") as sound:
            facts, data = sound.getparams(), sound.readframes(sound.getnframes())
    except (wave.Error, EOFError) as error:
        raise BrokenFile(f"{name} is no WAV file: {str(error) or 'it ends too soon'}.") from None
    if facts.sampwidth != 2:
        raise BrokenFile(f"{name} has {8 * facts.sampwidth}-bit samples. Convert it to 16.")
    if len(data) != facts.nframes * facts.nchannels * 2:
        raise BrokenFile(f"{name} ends before the last of its {facts.nframes} samples.")
    samples = np.frombuffer(data, np.int16).reshape(-1, facts.nchannels)
    return samples / np.float32(32768), facts.framerate
