"""Images to the bytes of their files, and back.

An image's shape depends on the data, so these run eagerly.
"""

import io
from typing import Any

import numpy as np

from kerasish import ops
from kerasish.core import Tensor, as_dtype, convert
from kerasish.core.dtypes import UINT8, UINT16
from kerasish.data.codecs import MODES, image_of, opened_image, pixels_of, plain_pixels
from kerasish.ops.text import as_text
from kerasish.tf.spelling import only, op

__all__ = [
    "convert_image_dtype", "decode_and_crop_jpeg", "decode_bmp", "decode_gif", "decode_image",
    "decode_jpeg", "decode_png", "decode_webp", "encode_jpeg", "encode_png", "extract_jpeg_shape",
    "is_jpeg",
]  # fmt: skip

_FORMATS = "JPEG", "PNG", "GIF", "BMP", "WEBP"


@op
def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False) -> Tensor:
    """`image` rescaled: floats run to 1, and integers to their greatest. It always saturates."""
    x, dtype = convert(image), as_dtype(dtype)
    old, new = (1 if t.kind == "f" else 2 ** (t.bits - (t.kind == "i")) for t in (x.dtype, dtype))
    if old == new:
        return ops.cast(x, dtype)
    if dtype.kind == "f":
        return ops.cast(x, dtype) * (1 / (old - 1))
    if x.dtype.kind == "f":
        return ops.cast(x * (new - 0.5), dtype)
    if old > new:
        return ops.saturate_cast(x // (old // new), dtype)
    return ops.saturate_cast(x, dtype) * (new // old)


def _decoded(
    contents: Any, channels: int | None, dtype: Any, animated: Any = (), is_accurate: bool = False
) -> Tensor:
    from PIL import ImageSequence

    only("channels", channels, None, 0, *MODES)
    data = as_text(contents).item()
    is_plain = not is_accurate and as_dtype(dtype) is not UINT16
    if is_plain and (pixels := plain_pixels(data, channels)) is not None:
        return convert_image_dtype(Tensor(pixels), dtype)
    problem = (
        f"These {len(data)} bytes, which start with {data[:24]!r}, are no whole image in one of "
        f"the formats {', '.join(_FORMATS)}"
    )
    with opened_image(
        io.BytesIO(data), _FORMATS, problem, "Pass what `tf.io.read_file` gives."
    ) as image:
        channels = channels or (3 if image.format == "GIF" else None)
        if image.format in animated:
            pixels = np.stack([pixels_of(f, channels) for f in ImageSequence.Iterator(image)])
        else:
            pixels = pixels_of(image, channels)
    if as_dtype(dtype) is UINT16 and pixels.dtype == np.uint8:
        if image.format == "PNG" and data[24] == 16:
            raise NotImplementedError("A 16-bit colour PNG can be read only with dtype=tf.uint8.")
        return Tensor(pixels.astype(np.uint16) * np.uint16(257))
    return convert_image_dtype(Tensor(pixels), dtype)


@op
def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = UINT8,
    name: Any = None,
    expand_animations: bool = True,
) -> Tensor:
    """The `(height, width, channels)` pixels of a file's bytes; a GIF has an axis of frames too."""
    return _decoded(contents, channels, dtype, ["GIF"] * expand_animations)


@op
def decode_png(contents: Any, channels: int = 0, dtype: Any = UINT8) -> Tensor:
    """`decode_image` for one frame."""
    return _decoded(contents, channels, dtype)


@op
def decode_jpeg(
    contents: Any, channels: int = 0, ratio: int = 1, *, dct_method: str = ""
) -> Tensor:
    """`decode_image` for one frame. `dct_method` picks the fast or the accurate transform."""
    only("ratio", ratio, 1)
    only("dct_method", dct_method, "", "INTEGER_FAST", "INTEGER_ACCURATE")
    return _decoded(contents, channels, UINT8, is_accurate=dct_method == "INTEGER_ACCURATE")


decode_bmp = decode_png


@op
def decode_gif(contents: Any) -> Tensor:
    """The `(frames, height, width, 3)` pixels of a GIF file's bytes."""
    return _decoded(contents, 3, UINT8, ["GIF"])


@op
def decode_webp(contents: Any, channels: int = 0, dtype: Any = UINT8) -> Tensor:
    """The `(frames, height, width, channels)` pixels of a WebP file's bytes."""
    return _decoded(contents, channels, dtype, ["WEBP"])


@op
def decode_and_crop_jpeg(contents: Any, crop_window: Any, *args: Any, **kwargs: Any) -> Tensor:
    """The part `(top, left, height, width)` of what `decode_jpeg` gives."""
    top, left, height, width = map(int, crop_window)
    if min(top, left, height, width) < 0:
        raise ValueError(f"The crop window {crop_window} has a negative number.")
    return ops.slice(decode_jpeg(contents, *args, **kwargs), (top, left, 0), (height, width, -1))


@op
def extract_jpeg_shape(contents: Any, output_type: Any = "int32") -> Tensor:
    """The height, the width and the number of channels."""
    return convert(decode_jpeg(contents).dims, output_type)


@op
def is_jpeg(contents: Any) -> Tensor:
    """Whether the bytes start as a JPEG file does."""
    return convert(as_text(contents).item().startswith(b"\xff\xd8\xff"))


def _encoded(image: Any, kind: str, **options: Any) -> Tensor:
    x = convert(image)
    if (
        x.dtype is not UINT8
        or x.ndim != 3
        or x.dims[-1] not in ((1, 3) if kind == "JPEG" else MODES)
    ):
        raise ValueError(
            f"Received {x.dtype} values of shape {x.shape}, but expected one uint8 image with its "
            "channels last. Use `tf.image.convert_image_dtype`."
        )
    image_of(x.concrete()).save(file := io.BytesIO(), kind, **options)
    return convert(file.getvalue())


@op
def encode_png(image: Any, compression: int = -1) -> Tensor:
    """The bytes of a PNG file."""
    return _encoded(image, "PNG", compress_level=compression)


@op
def encode_jpeg(
    image: Any,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
) -> Tensor:
    """The bytes of a JPEG file."""
    only("format", format, "", "grayscale" if ops.shape(image)[-1:] == (1,) else "rgb")
    options = {"quality": int(quality), "progressive": progressive, "optimize": optimize_size}
    return _encoded(image, "JPEG", subsampling=2 if chroma_downsampling else 0, **options)
