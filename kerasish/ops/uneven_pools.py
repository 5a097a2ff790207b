"""Pools that add weights, say where their maxima are, or have uneven windows. Channels are last."""

import math
from typing import Any

import numpy as np

from kerasish.core import Spec, Tensor
from kerasish.core.arithmetic import reshape
from kerasish.core.dtypes import INT32, INT64, limits
from kerasish.core.primitives.convolution import Windows
from kerasish.core.primitives.host import HostCall
from kerasish.ops import elementwise, reductions
from kerasish.ops.creation import arange
from kerasish.ops.indexing import take_along_axis
from kerasish.ops.padding import pad
from kerasish.ops.pooling import pool_spans
from kerasish.ops.scattering import segment_sum
from kerasish.ops.tensors import as_float, stop_gradient
from kerasish.ops.windows import checked_padding, padding_widths


def _taps(x: Tensor, window: Any, strides: Any, gaps: Any, padding: str) -> Tensor:
    """`(batch, rows, columns, taps, channels)`, with the least value of the dtype as padding."""
    sizes = tuple(window), tuple(strides), tuple(gaps)
    widths = padding_widths(checked_padding(padding), x.dims[1:3], *sizes)
    out = Windows(*sizes)(pad(x, [(0, 0), *widths, (0, 0)], constant_values=limits(x.dtype)[0]))
    return reshape(out, (*out.dims[:3], math.prod(window), out.dims[-1]))


def dilate(x: Tensor, kernel: Tensor, strides: Any, gaps: Any, padding: str) -> Tensor:
    """The greatest sum of a pixel and its element of `kernel`, for each window and channel."""
    taps = _taps(x, kernel.dims[:2], strides, gaps, padding)
    return reductions.max(taps + reshape(kernel, taps.dims[3:]), 3)


def max_pool_and_places(
    x: Tensor, window: Any, strides: Any, padding: str
) -> tuple[Tensor, Tensor]:
    """The maxima of the windows, and their indices in their flattened images."""
    numbers = reshape(arange(math.prod(x.dims[1:]), dtype=INT64), (1, *x.dims[1:]))
    taps, places = (_taps(each, window, strides, (1, 1), padding) for each in (x, numbers))
    is_best = (places >= 0) & ~(taps < reductions.max(taps, 3, keepdims=True))
    best = reductions.argmax(is_best, 3, keepdims=True)
    out, places = (take_along_axis(each, best, 3)[:, :, :, 0] for each in (taps, places))
    return out, places


def pool_between(x: Tensor, axis: int, cuts: Tensor, overlaps: bool, is_max: bool) -> Tensor:
    """The maximum or mean between each two `cuts`, whose gaps differ by at most 1."""
    size, count = x.dims[axis], cuts.dims[0] - 1
    stops = elementwise.minimum(cuts[1:, None] + int(overlaps), size)
    return pool_spans(x, axis, cuts[:-1, None], stops, -(-size // count) + 1 + overlaps, is_max)


def _falling_runs(rows: np.ndarray) -> np.ndarray:
    """Pools each run with the one before it while its mean is greater, and numbers the runs."""
    out = np.zeros(rows.shape, np.int32)
    for index in np.ndindex(rows.shape[:-1]):
        runs: list[tuple[float, int]] = []
        for total in rows[index].tolist():
            count = 1
            while runs and total / count > runs[-1][0] / runs[-1][1]:
                before = runs.pop()
                total, count = total + before[0], count + before[1]
            runs.append((total, count))
        out[index] = np.repeat(np.arange(len(runs)), [count for _, count in runs])
    return out


def falling_fit(x: Any) -> tuple[Tensor, Tensor]:
    """The nearest rows that never rise, and for each element the number of its flat run."""
    x = as_float(x)
    runs = HostCall(_falling_runs, Spec(x.dims, INT32), False)(stop_gradient(x))
    ids = reshape(reshape(arange(x.size), x.dims)[..., :1] + runs, -1)
    totals, counts = (segment_sum(reshape(v, -1), ids, x.size)[ids] for v in (x, x * 0 + 1))
    return reshape(totals / counts, x.dims), runs
