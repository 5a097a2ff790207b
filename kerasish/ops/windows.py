"""What convolutions, pools and patches share: their arguments, layouts and padding."""

from typing import Any

from kerasish.core import Size, Tensor
from kerasish.core.arguments import one_of
from kerasish.core.arithmetic import transpose
from kerasish.core.primitives.views import Pad
from kerasish.core.settings import settings
from kerasish.core.shapes import Dims, larger

Widths = tuple[tuple[Size, Size], ...]


def checked_format(data_format: str | None) -> str:
    """`data_format`, or the default one for `None`."""
    name = settings.image_data_format if data_format is None else str(data_format).lower()
    return one_of("data_format", name, ("channels_last", "channels_first"))


def checked_padding(padding: str, allows_causal: bool = False) -> str:
    """The name of a padding, in lower case."""
    name = str(padding).lower()
    if name not in ("valid", "same") and not (allows_causal and name == "causal"):
        raise ValueError(
            f'Received {padding=}, but expected "valid" or "same", or "causal" in a 1D '
            "convolution that is not transposed. For other widths, use a ZeroPadding layer."
        )
    return name


def per_axis(name: str, value: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    """An integer for each of `rank` axes, from those or from one for all."""
    sizes = tuple(value) if getattr(value, "ndim", hasattr(value, "__len__")) else (value,) * rank
    if len(sizes) != rank or not all(hasattr(n, "__index__") and n >= least for n in sizes):
        raise ValueError(
            f"Received {name}={value!r}, but expected an integer from {least} up, or a tuple of "
            f"{rank} of them."
        )
    return tuple(map(int, sizes))


def to_channels_last(x: Tensor, data_format: str | None) -> Tensor:
    """`x` as `(batch, *space, channels)`, the layout of the primitives."""
    if x.ndim < 3:
        raise ValueError(
            f"Received shape {x.shape}, but expected an axis for the batch, at least one for "
            "space, and one for the channels. Add a missing one with `x[None]` or `x[..., None]`."
        )
    is_last = checked_format(data_format) == "channels_last"
    return x if is_last else transpose(x, (0, *range(2, x.ndim), 1))


def from_channels_last(x: Tensor, data_format: str | None) -> Tensor:
    """Undoes `to_channels_last`."""
    is_last = checked_format(data_format) == "channels_last"
    return x if is_last else transpose(x, (0, -1, *range(1, x.ndim - 1)))


def padding_widths(
    padding: str, space: Dims, window: Dims, strides: Dims, dilations: Dims
) -> Widths:
    """The zeros before and after each axis.

    "same" gives `ceil(size / stride)` windows, with an odd zero at the end. "causal" lets no
    window look ahead.
    """
    widths = []
    for size, taps, stride, gap in zip(space, window, strides, dilations, strict=True):
        reach = (taps - 1) * gap
        if padding == "same":
            total = larger(reach - (size - 1) % stride, 0)
            widths.append((total // 2, total - total // 2))
        else:
            widths.append((reach if padding == "causal" else 0, 0))
    return tuple(widths)


def zero_padded(x: Tensor, widths: Widths) -> Tensor:
    """`x`, which has its channels last, with zeros around its space."""
    pairs = (0, 0), *widths, (0, 0)
    dims = tuple(size + sum(pair) for size, pair in zip(x.dims, pairs, strict=True))
    return x if dims == x.dims else Pad(dims, tuple(low for low, _ in pairs), (1,) * x.ndim)(x)
