"""The pixels of image files, through Pillow, and the samples of WAV files."""

import wave
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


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
