"""Works with boxes, each `(top, left, bottom, right)`."""

from typing import Any

from kerasish.core import Size, Tensor, convert
from kerasish.core.arithmetic import cast, where
from kerasish.core.dtypes import INT32
from kerasish.ops.creation import linspace
from kerasish.ops.elementwise import ceil, clip, floor


def _checked(boxes: Any, others: Any) -> tuple[Tensor, Tensor]:
    boxes, others = convert(boxes, "float32"), convert(others)
    if boxes.shape[1:] != (4,) or others.shape != boxes.shape[:1]:
        raise ValueError(
            f"Received boxes of shape {boxes.shape} and values of shape {others.shape}, but "
            "expected four numbers and one value for each box."
        )
    return boxes, others


def _places(first: Tensor, last: Tensor, count: Size, size: Size) -> Tensor:
    shares = linspace(0.0, 1.0, count) if count != 1 else 0.5
    return (first + (last - first) * shares) * (size - 1)


def sample_boxes(
    images: Tensor, boxes: Any, owners: Any, size: Any, nearest: bool, outside: Any
) -> Tensor:
    """For each box, `size` pixels of the image that owns it, whose corner pixels are at 0 and 1."""
    boxes, owners = _checked(boxes, owners)
    height, width = images.dims[1:3]
    rows = _places(boxes[:, :1], boxes[:, 2:3], size[0], height)[:, :, None]
    columns = _places(boxes[:, 1:2], boxes[:, 3:], size[1], width)[:, None]
    y, x = clip(rows, 0, height - 1), clip(columns, 0, width - 1)

    def pixels(y: Tensor, x: Tensor) -> Tensor:
        return cast(images[owners[:, None, None], cast(y, INT32), cast(x, INT32)], "float32")

    if nearest:
        out = pixels(y + 0.5, x + 0.5)
    else:
        down, across = (y - floor(y))[..., None], (x - floor(x))[..., None]
        top, bottom = (
            pixels(row, x) * (1 - across) + pixels(row, ceil(x)) * across for row in (y, ceil(y))
        )
        out = top + (bottom - top) * down
    return where(((y == rows) & (x == columns))[..., None], out, outside)
