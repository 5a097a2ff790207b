"""`keras.random`: random tensors, as pure functions of a seed and a counter.

`seed` is an int, which gives the same values at each call; a SeedGenerator, which moves on at
each call; or `None`, for the global SeedGenerator.
"""

import math
import operator
import random
from typing import Any

import numpy as np

from kerasish import naming, ops
from kerasish.core import DType, Tensor, Variable, as_dtype, convert
from kerasish.core.arithmetic import as_dims, broadcast_to, cast, checked_dims, reshape, where
from kerasish.core.context import context, initializing
from kerasish.core.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, limits
from kerasish.core.primitives.checks import check
from kerasish.core.primitives.random_bits import RandomBits
from kerasish.core.primitives.views import Slice
from kerasish.core.shapes import is_static
from kerasish.core.tensor import Operand
from kerasish.ops.host import by_numpy
from kerasish.ops.sorting import search_lines
from kerasish.ops.special import GAMMAINC
from kerasish.ops.tensors import as_float, refuse_functional, widened
from kerasish.serialization import Configurable

# The source of default seeds. It is our own, so that making a layer leaves the user's alone.
_seeds = random.Random()
_STEPS = {True: convert([0, 1], UINT32), False: convert([0, 0x9E3779B9], UINT32)}
# `sqrt(2) * erfinv(u) / u` as a polynomial in `log(1 - u * u)`, highest power first: a
# least-squares fit over two standard deviations.
_TRUNCATED_QUANTILE = (0.000180638789, 0.00402006006, 0.0169489198, -0.32791251, 1.25333011)
# Up to this many samples, comparing each with every class is quicker than a search.
_MOST_COMPARED = 16


def fresh_seed() -> int:
    """A seed for an object that was given none. `set_seed` fixes the sequence of them."""
    return _seeds.randrange(1, 10**9)


def _first_key(seed: Any) -> np.ndarray:
    if not isinstance(seed, (int, np.integer)):
        raise TypeError(f"Received seed={seed!r}, but expected an integer.")
    high, low = divmod(int(seed) % 2**64, 2**32)
    return np.array([low, high], np.uint32)


class SeedGenerator(Configurable):
    """A seed that gives new random values at each use. Its `state` is `[seed, counter]`."""

    def __init__(self, seed: int | None = None, name: str | None = None) -> None:
        self.seed = seed
        self.name = name or naming.unique_name(type(self).__name__)
        key = _first_key(fresh_seed() if seed is None else seed)
        self.state = Variable(key, trainable=False, aggregation="none", name="seed_generator_state")
        self.state.path = f"{self.name}/{self.state.name}"

    def next(self, ordered: bool = True) -> Tensor:
        """The current state. The counter then moves on: by 1, or far if not `ordered`."""
        if context.generator is not None and context.generator is not self:
            context.generator.await_turn()
        key = self.state.read()
        self.state.assign(key + _STEPS[ordered])
        return key

    def await_turn(self) -> None:
        """Lets a thread that has this as its own generator wait before it draws from another."""


class _Streams(dict[int, SeedGenerator]):
    offset = 0

    def __missing__(self, seed: int) -> SeedGenerator:
        with initializing(self):
            self[seed] = SeedGenerator(seed + self.offset, name="seed_stream")
        return self[seed]


global_generator = SeedGenerator(name="global_seed_generator")
# How often the user has set the seed. A `fit` that follows starts its shuffles afresh.
seedings = 0
_streams = _Streams()


def set_seed(seed: int) -> None:
    """Restarts the default seeds and the global generator, which compiled code goes on using."""
    global seedings
    _seeds.seed(operator.index(seed))
    seedings += 1
    global_generator.state.assign(_first_key(fresh_seed()))
    _streams.offset = operator.index(seed) * 0x9E3779B97F4A7C15
    for own, generator in _streams.items():
        generator.state.assign(_first_key(own + _streams.offset))


def stream(seed: int | None) -> SeedGenerator | None:
    """The generator that all calls with this seed share, until `set_seed` restarts it."""
    return None if seed is None else _streams[operator.index(seed)]


def _bits(shape: Any, seed: Any) -> Tensor:
    dims = checked_dims(as_dims(shape))
    seed = (context.generator or global_generator) if seed is None else seed
    if isinstance(seed, SeedGenerator):
        if not is_static(dims):
            refuse_functional("A random function")
        return RandomBits(dims)(seed.next())
    is_key = isinstance(seed, Operand) and seed.dims == (2,)
    return RandomBits(dims)(convert(seed if is_key else _first_key(seed), UINT32))


def _float_type(dtype: Any) -> DType:
    dtype = as_dtype(dtype)
    if dtype.kind != "f":
        raise ValueError(f"Received dtype='{dtype}', but expected a float type; see `randint`.")
    return dtype


def _steps(bits: Tensor, dtype: DType) -> tuple[Tensor, float]:
    """Whole numbers as exact floats of at least 32 bits, and the factor that puts them below 1."""
    if dtype is FLOAT64:
        return cast(bits, FLOAT64), 2.0**-32
    return cast(cast(bits >> 8, INT32), FLOAT32), 2.0**-24  # Processors convert int32 faster.


def _placed(x: Tensor, scale: Any, offset: Any, dtype: DType) -> Tensor:
    """`x * scale + offset`, without the passes that would change nothing."""
    if not isinstance(scale, (int, float)) or scale != 1:
        x = x * scale
    if not isinstance(offset, (int, float)) or offset != 0:
        x = x + offset
    return cast(x, dtype)


def uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    """Values spread evenly from `minval` up to, but never at, `maxval`."""
    dtype = _float_type(dtype)
    steps, factor = _steps(_bits(shape, seed), dtype)
    low, high = convert(minval, steps.dtype), convert(maxval, steps.dtype)
    out = cast(steps * ((high - low) * factor) + low, dtype)
    return where(out == cast(high, dtype), cast(low, dtype), out)  # Rounding can reach the end.


def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    """Values from a normal distribution."""
    dtype, dims = _float_type(dtype), as_dims(shape)
    count = math.prod(dims)
    pairs = (count + 1) // 2
    # Box and Muller's method: one radius and one angle make two values.
    steps, factor = _steps(_bits((2, pairs), seed), dtype)
    radius = ops.sqrt(-2 * ops.log((steps[0] + 1) * factor))
    angle = steps[1] * (2 * math.pi * factor)
    values = ops.concatenate([radius * ops.cos(angle), radius * ops.sin(angle)])
    return _placed(reshape(Slice((count,), (0,), (1,))(values), dims), stddev, mean, dtype)


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    """Values from a normal distribution that lie within two `stddev` of the mean."""
    dtype = _float_type(dtype)
    steps, factor = _steps(_bits(shape, seed), dtype)
    reach = math.erf(math.sqrt(2)) * (1 - 3e-6)  # The margin covers the error of the fit.
    share = steps * (2 * reach * factor) - reach
    spread = ops.log(1 - share * share)
    ratio: Any = _TRUNCATED_QUANTILE[0]
    for coefficient in _TRUNCATED_QUANTILE[1:]:
        ratio = ratio * spread + coefficient
    return _placed(ratio * share, stddev, mean, dtype)


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Tensor:
    """Integers spread evenly from `minval` to `maxval - 1`."""
    dtype = as_dtype(dtype)
    if dtype.kind not in "iu":
        raise ValueError(f"Received dtype='{dtype}', but expected an integer type; see `uniform`.")
    low, high = convert(minval, INT64), convert(maxval, INT64)
    least, greatest = limits(dtype)
    high = broadcast_to(high, (high - low).dims)
    valid = (low < high) & (low >= least) & (high - 1 <= min(greatest, 2**63 - 1))
    problem = f"randint received maxval={{value}}, which with its minval is no range of {dtype}"
    high = check(high, valid, problem, "Give minval < maxval, and a dtype that holds the values.")
    # 64 bits, so that the remainder is even over any range that int32 holds.
    bits = cast(_bits((2, *as_dims(shape)), seed), UINT64)
    return cast(low + cast((bits[0] << 32 | bits[1]) % cast(high - low, UINT64), INT64), dtype)


def categorical(logits: Any, num_samples: Any, dtype: Any = "int32", seed: Any = None) -> Tensor:
    """`num_samples` class indices for each row of `logits`, drawn with its softmax's chances."""
    logits = widened(as_float(logits))
    dims = (*logits.dims[:-1], *as_dims(num_samples))
    # The first class whose running total exceeds a uniform share of the whole.
    totals = ops.cumsum(ops.softmax(cast(logits, FLOAT64)), -1)
    whole = totals[..., -1:]
    problem = "A row of logits has NaN or infinity, or only minus infinities"
    whole = check(whole, whole > 0, problem, "Give at least one class a finite logit.")
    marks = uniform(dims, dtype=FLOAT64, seed=seed) * whole
    if is_static(totals.dims[-1:]) and not (is_static(dims[-1:]) and dims[-1] <= _MOST_COMPARED):
        return cast(search_lines(totals, marks, "right"), dtype)
    return cast(ops.sum(totals[..., None, :] <= marks[..., None], -1), dtype)


def _draws(seed: np.ndarray, *parameters_and_method: Any) -> np.ndarray:
    # These distributions draw until a value is accepted, which no fixed formula can do.
    *parameters, method = parameters_and_method
    generator = np.random.default_rng(seed)
    methods: Any = {f.__name__: f for f in (generator.gamma, generator.binomial, generator.poisson)}
    return methods[method](*parameters)


def _draw_gradient(position: int, grad: Tensor, out: Tensor, seed: Tensor, *rest: Any) -> Tensor:
    if rest[-1] != "gamma":
        raise NotImplementedError(
            f"Draws from the {rest[-1]} distribution have no gradient. Use `ops.stop_gradient` on "
            "its parameters."
        )
    # As the shape changes, a draw moves so as to stay at its quantile.
    by_shape, density = (
        slope(convert(1, FLOAT64), out, rest[0], out) for slope in GAMMAINC.partials
    )
    return -grad * by_shape / density


_draw = by_numpy("draw", _draws, _draw_gradient)


def _drawn(method: str, shape: Any, dtype: Any, seed: Any, *parameters: Any) -> Tensor:
    spread = [broadcast_to(value, shape) for value in parameters]
    if isinstance(seed, SeedGenerator | None) and not is_static(spread[0].dims):
        refuse_functional("A random function")
    return cast(
        _draw(spread[0].dims, _bits(4, seed), *spread, dtype=FLOAT64, options=(method,)), dtype
    )


def gamma(shape: Any, alpha: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    """Values from the gamma distribution with the shape parameter `alpha` and scale 1."""
    return _drawn("gamma", shape, _float_type(dtype), seed, cast(alpha, FLOAT64))


def beta(shape: Any, alpha: Any, beta: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    """Values from the beta distribution."""
    shapes = ops.stack([broadcast_to(cast(value, FLOAT64), shape) for value in (alpha, beta)])
    shapes = check(shapes, shapes > 0, "beta received {value}", "Give `alpha` and `beta` above 0.")
    # It is one gamma draw's share of two. For small shapes those underflow, but their logarithms
    # follow from a draw for the shape plus one, and an exponential draw.
    raised = ops.stack([shapes + 1, ops.ones_like(shapes)])
    draws = _drawn("gamma", raised.dims, FLOAT64, seed, raised)
    logarithms = ops.log(draws[0]) - draws[1] / shapes
    return cast(ops.sigmoid(logarithms[0] - logarithms[1]), _float_type(dtype))


def binomial(
    shape: Any, counts: Any, probabilities: Any, dtype: Any = None, seed: Any = None
) -> Tensor:
    """The numbers of successes in `counts` trials that each have these `probabilities`."""
    return _drawn("binomial", shape, dtype, seed, convert(counts, INT64), probabilities)


def poisson(shape: Any, rate: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    """Counts from the Poisson distribution with the mean `rate`."""
    return _drawn("poisson", shape, dtype, seed, rate)


def shuffle(x: Any, axis: int = 0, seed: Any = None) -> Tensor:
    """`x` with its slices along `axis` in a random order."""
    x = convert(x)
    # The bits of one draw are all different, so the sort has no ties to bias it.
    return ops.take(x, ops.argsort(_bits(x.dims[axis], seed)), axis)


def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Tensor:
    """`inputs` with a share `rate` set to 0 at random, and the rest divided by `1 - rate`.

    The choice is shared along axes where `noise_shape` has 1. `None` there is the input's size.
    """
    x, dims = as_float(inputs), noise_shape
    if isinstance(rate, Operand):
        rate = convert(rate)
        rate = check(rate, (rate >= 0) & (rate <= 1), "Received rate={value}", "Expected 0 to 1.")
        least = cast(cast(rate, FLOAT64) * 2.0**32, UINT32)
        scale: Any = cast(ops.divide_no_nan(1, 1 - rate), x.dtype)
    elif 0 < rate < 1:
        least, scale = convert(int(rate * 2.0**32), UINT32), 1 / (1 - float(rate))
    elif rate in (0, 1):
        return where(False, x, 0) if rate else x
    else:
        raise ValueError(f"dropout received rate={rate}, but expected a share from 0 to 1.")
    if dims is None:
        dims = x.dims
    else:
        dims = [x.dims[axis] if n is None else n for axis, n in enumerate(dims, -len(dims))]
    return where(broadcast_to(_bits(dims, seed) >= least, x.dims), x * scale, 0)
