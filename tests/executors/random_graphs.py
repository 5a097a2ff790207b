"""Seeded random graphs, with views, broadcasts, odd and empty sizes, state and many dtypes."""

import numpy as np

from kerasish.core import Variable, arithmetic, convert
from kerasish.core.dtypes import BOOL
from kerasish.core.primitives import elementwise as e
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.gather import Scatter
from kerasish.core.primitives.random_bits import RandomBits
from kerasish.core.primitives.reductions import ArgExtreme, ArgSort, CumulativeSum, Softmax
from kerasish.core.primitives.views import Iota, Pad
from kerasish.core.tracing import trace
from kerasish.executors.native.executable import NativeExecutable
from kerasish.executors.reference import ReferenceExecutable

SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 31, 32, 33, 64, 70, 130]
DTYPES = ["float32"] * 6 + ["float64", "int32", "int64", "uint8", "int16", "bool"]
# Values stay small integers and halves, so that sums are exact in any order and a comparison or
# a rounding cannot fall on different sides in two executors. Smooth functions come last.
EXACT_UNARY = [e.NEGATIVE, e.ABSOLUTE, e.SIGN, e.FLOOR, e.CEIL, e.ROUND, e.RELU, e.STOP_GRADIENT]
EXACT_BINARY = [e.ADD, e.SUBTRACT, e.MULTIPLY, e.MAXIMUM, e.MINIMUM, e.LESS, e.EQUAL, e.LESS_EQUAL]
SMOOTH = [e.EXP, e.EXPM1, e.TANH, e.SIGMOID, e.ERF, e.SIN, e.LOG, e.LOG1P, e.SQRT]
LARGEST = 60_000


class RandomProgram:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.seed = seed
        self.arguments = [self.array(self.dims(), self.pick(DTYPES)) for _ in range(2)]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def size(self):
        return 0 if self.rng.random() < 0.015 else self.pick(SIZES)

    def dims(self):
        dims = tuple(self.size() for _ in range(self.pick([0, 1, 2, 2, 2, 2, 3, 3, 4])))
        return dims if np.prod(dims) <= LARGEST else self.dims()

    def array(self, dims, dtype):
        values = self.rng.integers(-4, 5, dims)
        return np.asarray(values / 2 if format(dtype).startswith("float") else values).astype(
            format(dtype)
        )

    def fresh(self, dims, dtype):
        """A new constant or variable."""
        array = self.array(dims, dtype)
        if self.rng.random() < 0.3:
            return convert(array)
        self.variables.append(Variable(array))
        return self.variables[-1].value

    def partner(self, x):
        """Something that broadcasts against `x`."""
        same = [y for y in self.pool if y.dims == x.dims]
        if self.rng.random() < 0.5:
            return self.pick(same)
        dims = [size if self.rng.random() < 0.7 else 1 for size in x.dims]
        return self.fresh(dims[self.rng.integers(x.ndim + 1) :], x.dtype)

    def axes(self, x):
        return tuple(axis for axis in range(x.ndim) if self.rng.random() < 0.5)

    def small(self, x):
        """Brings values back to small multiples of a half."""
        if x.dtype.kind != "f":
            return x if x.dtype is BOOL else e.MINIMUM(abs(x), convert(9, x.dtype))
        return e.MAXIMUM(e.MINIMUM(e.ROUND(x * 2), convert(9, x.dtype)), convert(-9, x.dtype)) / 2

    def step_unary(self, x):
        return arithmetic.apply(self.pick(EXACT_UNARY), x)

    def step_binary(self, x):
        return self.small(arithmetic.apply(self.pick(EXACT_BINARY), x, self.partner(x)))

    step_another_binary = step_binary

    def step_divide(self, x):
        y = self.partner(x)
        y = arithmetic.where(arithmetic.cast(y, BOOL), y, 3)
        return self.pick([arithmetic.mod, arithmetic.floor_divide])(x, y)

    def step_where(self, x):
        return arithmetic.where(self.partner(x), x, self.partner(x))

    def step_cast(self, x):
        x = arithmetic.cast(abs(x), self.pick([*DTYPES, "float16", "bfloat16"]))
        return arithmetic.cast(x, "float32") if x.dtype.bits == 16 else x

    def step_transpose(self, x):
        return arithmetic.transpose(x, self.rng.permutation(x.ndim).tolist())

    def step_reshape(self, x):
        dims, rest = [], x.size
        while rest > 1 and len(dims) < 3:
            dims.append(self.pick([n for n in range(1, min(rest, 200) + 1) if rest % n == 0]))
            rest //= dims[-1]
        return arithmetic.reshape(x, [*dims, rest])

    def step_slice(self, x):
        starts, steps = [None, None, 1, 2, -2], [None, None, None, 2, -1, -3]
        return x[tuple(slice(self.pick(starts), None, self.pick(steps)) for _ in x.dims)]

    def step_pad(self, x):
        steps = tuple(self.pick([1, 1, 2]) for _ in x.dims)
        starts = tuple(self.pick([0, 1]) for _ in x.dims)
        return Pad(tuple(n * s + 1 for n, s in zip(x.dims, steps, strict=True)), starts, steps)(x)

    def step_broadcast(self, x):
        dims = [self.size() if size == 1 else size for size in (1, *x.dims)]
        return arithmetic.broadcast_to(x, dims)

    def step_concatenate(self, x):
        x = x[None] if not x.ndim else x
        axis = int(self.rng.integers(x.ndim))
        other = self.fresh([self.size() if n == axis else s for n, s in enumerate(x.dims)], x.dtype)
        return arithmetic.concatenate([x, other, x][: self.pick([2, 3])], axis)

    def step_reduce(self, x):
        combine = self.pick([e.ADD, e.ADD, e.MAXIMUM, e.MINIMUM])
        return self.small(arithmetic.reduce(combine, x, self.axes(x), self.pick([True, False])))

    step_another_reduce = step_reduce

    def step_contract(self, x):
        lhs = "abcdefgh"[: x.ndim]
        roles = {letter: self.pick(["summed", "summed", "free", "free", "batch"]) for letter in lhs}
        sizes = dict(zip(lhs, x.dims, strict=True))
        sizes |= {letter: self.size() for letter in "yz"[: self.pick([0, 1, 1, 1, 1, 2])]}
        rhs = [letter for letter in sizes if roles.get(letter) != "free"]
        out = [letter for letter in sizes if roles.get(letter) != "summed"]
        if max(np.prod([sizes[letter] for letter in side]) for side in (rhs, out)) > LARGEST:
            return x
        for side in rhs, out:
            if self.rng.random() < 0.4:
                self.rng.shuffle(side)
        y = self.fresh([sizes[letter] for letter in rhs], x.dtype)
        return self.small(Contract(lhs, "".join(rhs), "".join(out))(x, y))

    step_another_contract = step_contract

    def indices(self, x):
        dims = self.pick([(), (5,), (17,), (3, 2)])
        sizes = x.dims[: self.rng.integers(1, x.ndim + 1)]
        return [convert(self.rng.integers(size, size=dims)) for size in sizes]

    def step_gather(self, x):
        return x[(..., *self.indices(x.T)[::-1])] if x.ndim and x.size else x

    def step_scatter(self, x):
        if not x.ndim or not x.size:
            return x
        indices = self.indices(x)
        updates = self.fresh(x[tuple(indices)].dims, x.dtype)
        return self.small(Scatter(self.pick([True, False]))(x, updates, *indices))

    def step_along_axis(self, x):
        if not x.ndim or not x.size:
            return x
        axis = int(self.rng.integers(x.ndim))
        rules = [ArgExtreme(e.MAXIMUM, axis), ArgExtreme(e.MINIMUM, axis), ArgSort(axis)]
        return self.small(self.pick([*rules, CumulativeSum(axis)])(x))

    def step_iota(self, x):
        return self.small(x + arithmetic.reshape(Iota(x.size)(), x.dims) % 5)

    def step_random(self, x):
        return arithmetic.cast(RandomBits(x.dims)(self.fresh((2,), "uint32")) >> 29, "int32")

    def step_assign(self, x):
        """Overwrites a variable, which other steps may read before and after."""
        if not self.variables:
            return x
        variable = self.pick(self.variables)
        fitting = [y for y in self.pool if y.dims == variable.dims] + [variable.value]
        new = self.pick(fitting + [y.T for y in fitting if y.T.dims == y.dims])
        before = variable.value
        variable.assign(abs(new) if self.rng.random() < 0.5 else abs(new) + abs(before))
        return before

    def finish(self, x):
        if x.dtype.kind != "f" or self.rng.random() < 0.5:
            return x
        if x.ndim and self.rng.random() < 0.2:
            return Softmax(self.axes(x) or (0,))(x)
        return self.pick(SMOOTH)(x)

    def trace(self):
        """The graph and its variables."""
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        self.variables = []

        def function(*arguments):
            self.pool = list(arguments)
            for _ in range(self.rng.integers(3, 14)):
                result = self.pick(steps)(self.pick(self.pool[-3:]))
                if result.size <= LARGEST and result.ndim <= 6:
                    self.pool.append(result)
            return [self.finish(x) for x in (self.pool[-1], self.pick(self.pool), self.pool[-2])]

        return trace(function, [convert(x).spec for x in self.arguments])


def run_twice(executable, arguments, variables):
    """The outputs of two runs, and then the state. The variables keep their values."""
    state = [Variable(variable.concrete()) for variable in variables]
    outputs = [out for _ in range(2) for out in executable.run(arguments, state)]
    return outputs + [variable.concrete() for variable in state]


def assert_executors_agree(seed, target):
    """Compares one random graph's outputs and state, and returns those of the native executor."""
    program = RandomProgram(seed)
    graph, variables = program.trace()
    expected, found = (
        run_twice(executable, program.arguments, variables)
        for executable in (ReferenceExecutable(graph), NativeExecutable(graph, target))
    )
    for pair in zip(found, expected, strict=True):
        np.testing.assert_allclose(*pair, 2e-5, 1e-7, err_msg=f"{seed=}\n{graph}", strict=True)
    return found
