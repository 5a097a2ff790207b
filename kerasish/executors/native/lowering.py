"""The first pass: rewrites a graph into the few kinds of node that kernels are made from."""

import math
from dataclasses import dataclass, replace

from kerasish.core import Tensor, arithmetic
from kerasish.core.dtypes import BOOL, FLOAT32, INT32, DType
from kerasish.core.graph import Argument, Constant, Graph, Node
from kerasish.core.primitive import Composite, Primitive
from kerasish.core.primitives.checks import Check
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.elementwise import ADD, MINIMUM, POWER, WHERE, Cast, Elementwise
from kerasish.core.primitives.gather import Gather, Scatter
from kerasish.core.primitives.reductions import Reduce, Softmax
from kerasish.core.primitives.views import (
    Broadcast,
    Concatenate,
    Iota,
    Pad,
    Reshape,
    Slice,
    Transpose,
)
from kerasish.core.rewrites import Rules, filled, rewrites, simplify
from kerasish.core.shapes import Dims, Spec
from kerasish.executors.native.indices import VIEWS, has_strides
from kerasish.executors.native.operations import OPERATIONS, is_half

# A longer reduction is done in parts, which threads can share and which keeps its rounding small.
_LONGEST_FOLD = 4096


@dataclass(frozen=True, eq=False)
class Copy(Primitive):
    """Its operand in a buffer of its own."""

    def infer(self, x: Spec) -> Spec:
        return x


@dataclass(frozen=True, eq=False)
class Blank(Primitive):
    """A buffer that nothing has been written to yet."""

    spec: Spec

    def infer(self) -> Spec:
        return self.spec


@dataclass(frozen=True)
class Place(Primitive):
    """Writes `x` at `starts + i * steps` of `target`, in place; for the operands `target, x`."""

    starts: Dims
    steps: tuple[int, ...]

    def infer(self, target: Spec, x: Spec) -> Spec:
        return target


@dataclass(frozen=True)
class ScatterInto(Primitive):
    """`Scatter`, in place. `combine` is ADD, or `None` to overwrite."""

    combine: Elementwise | None

    def infer(self, target: Spec, *others: Spec) -> Spec:
        return target


@dataclass(frozen=True)
class Fold(Primitive):
    """`Reduce` of each of `parts` shares of the elements, along a new first axis."""

    combine: Elementwise
    axes: tuple[int, ...]
    parts: int

    def infer(self, x: Spec) -> Spec:
        return Spec((self.parts, *Reduce(self.combine, self.axes).infer(x).dims), x.dtype)


@dataclass(frozen=True, eq=False)
class Assert(Primitive):
    """Stops the run unless its one bool is true. `check` is the node that has the message."""

    check: Node

    has_effect = True

    def infer(self, passed: Spec) -> Spec:
        return passed


@dataclass(frozen=True)
class OnHost(Primitive):
    """A primitive that has no native form, and so runs its NumPy rule between two kernels."""

    primitive: Primitive

    def infer(self, *operands: Spec) -> Spec:
        return self.primitive.infer(*operands)


IN_PLACE = (Place, ScatterInto)
_NATIVE = (
    *(Argument, Constant, Iota, Cast, Gather, Contract, *VIEWS, *IN_PLACE),
    *(Copy, Blank, Fold, Assert, OnHost),
)

lowers = Rules(rewrites)


def lower(graph: Graph) -> Graph:
    """`graph` in native nodes. Each output and update is a `Copy`, to be kept outside the arena."""
    asserts = []
    for check in graph.effects:
        valid = check.inputs[1]
        passed = Node(Reduce(MINIMUM, tuple(range(len(valid.spec.dims)))), [valid])
        asserts.append(Node(Assert(check), [passed]))
    graph = simplify(replace(graph, effects=tuple(asserts)), lowers)
    # An update's value is first a result of its own, so that it cannot read what it overwrites.
    # Merging removes the detour wherever that is safe.
    updates = {old: Node(Copy(), [Node(Copy(), [new])]) for old, new in graph.updates.items()}
    return replace(graph, outputs=tuple(Node(Copy(), [x]) for x in graph.outputs), updates=updates)


@lowers(Check)
def pass_checked_values(node: Node) -> Node:
    """The test itself is an `Assert` by now. Until it runs, bad indices are clamped."""
    return node.inputs[0]


@lowers(Assert)
def drop_passed_assert(node: Node) -> Node | None:
    """A test that is known to pass is no effect."""
    (passed,) = node.inputs
    return passed if isinstance(passed.primitive, Constant) and passed.primitive.array else None


def _computed_as(node: Node, dtype: DType) -> Node:
    wide = Node(node.primitive, [Node(Cast(dtype), [x]) for x in node.inputs])
    return wide if wide.spec == node.spec else Node(Cast(node.spec.dtype), [wide])


@lowers(Elementwise, Reduce, Contract, Softmax)
def widen_halves(node: Node) -> Node | None:
    """Half-precision arithmetic is float32 arithmetic that is rounded after each primitive."""
    if node.primitive is not WHERE and is_half(node.inputs[0].spec.dtype):
        return _computed_as(node, FLOAT32)
    return None


@lowers(Composite)
def expand_composite(node: Node) -> Node | None:
    """A composite is its definition."""
    return node.primitive.expand(*map(Tensor.of, node.inputs)).node


@lowers(Reduce)
def fold_in_parts(node: Node) -> Node:
    """The parts depend on the shape alone, so the result is the same on any number of threads."""
    (x,), reduce = node.inputs, node.primitive
    length = x.spec.size // node.spec.size
    parts = math.ceil(length / _LONGEST_FOLD)
    folded = Node(Fold(reduce.combine, reduce.axes, parts), [x])
    if parts > 1:
        folded = Node(Reduce(reduce.combine, (0,)), [folded])
    return Node(Reshape(node.spec.dims), [folded])


@lowers(Pad)
def place_on_zeros(node: Node) -> Node:
    """Padding writes its operand over zeros."""
    zeros = filled(node.spec, 0)
    if not node.inputs[0].spec.size:
        return zeros
    place = Place(node.primitive.starts, node.primitive.steps)
    return Node(place, [Node(Copy(), [zeros]), *node.inputs])


@lowers(Concatenate)
def place_parts(node: Node) -> Node:
    """Each part is computed straight into its place."""
    result, starts = Node(Blank(node.spec)), [0] * len(node.spec.dims)
    for part in node.inputs:
        result = Node(Place(tuple(starts), (1,) * len(starts)), [result, part])
        starts[node.primitive.axis] += part.spec.dims[node.primitive.axis]
    return result


@lowers(Scatter)
def scatter_into_copy(node: Node) -> Node | None:
    """A scatter changes a copy in place."""
    x, updates, *indices = node.inputs
    if not updates.spec.size:
        return x
    if node.primitive.add and is_half(x.spec.dtype):
        return None
    into = ScatterInto(ADD if node.primitive.add else None)
    return Node(into, [Node(Copy(), [x]), updates, *indices])


@lowers(Gather)
def gather_from_nothing(node: Node) -> Node | None:
    """No index into an empty tensor passes its check, so any values will do."""
    return None if node.inputs[0].spec.size else filled(node.spec, 0)


def _aligned(x: Node, own: str, letters: str) -> Tensor:
    """An operand with one axis for each of `letters`, of size 1 where it has no such axis."""
    present = [letter for letter in letters if letter in own]
    moved = arithmetic.transpose(Tensor.of(x), [own.index(letter) for letter in present])
    return arithmetic.reshape(
        moved, [x.spec.dims[own.index(n)] if n in own else 1 for n in letters]
    )


@lowers(Contract)
def simplify_contraction(node: Node) -> Node | None:
    """Leaves the tiled kernel only true matrix products, of operands that have plain strides."""
    contract, (x, y) = node.primitive, node.inputs
    if not x.spec.size:
        return filled(node.spec, 0)
    if node.spec.dtype is BOOL:
        return _computed_as(node, INT32)
    sizes = contract.sizes(x.spec, y.spec)
    free = set(contract.lhs) ^ set(contract.rhs)
    if all(sizes[n] == 1 for n in contract.summed) or all(sizes[n] == 1 for n in free):
        letters = contract.out + contract.summed
        products = _aligned(x, contract.lhs, letters) * _aligned(y, contract.rhs, letters)
        return arithmetic.reduce(ADD, products, range(len(contract.out), len(letters))).node
    longest = max(contract.summed, key=sizes.__getitem__)
    # The partial results may not take more memory than the operands.
    room = (x.spec.size + y.spec.size) // node.spec.size
    parts = min(math.ceil(sizes[longest] / _LONGEST_FOLD), room)
    if parts > 1:
        return _contract_in_parts(node, longest, sizes[longest], parts)
    operands = [x if has_strides(x) else Node(Copy(), [x]) for x in node.inputs]
    return Node(contract, operands) if operands != [x, y] else None


def _contract_in_parts(node: Node, letter: str, length: int, parts: int) -> Node | None:
    """A long sum as a batch of shorter ones, for the same reasons as `fold_in_parts`."""
    contract = node.primitive
    share, spare = length // parts, chr(ord(max(contract.lhs + contract.rhs)) + 1)
    whole, rest = [], []
    for x, letters in zip(map(Tensor.of, node.inputs), (contract.lhs, contract.rhs), strict=True):
        axis = letters.index(letter)
        before = (slice(None),) * axis
        dims = (*x.dims[:axis], parts, share, *x.dims[axis + 1 :])
        whole.append(arithmetic.reshape(x[(*before, slice(parts * share))], dims))
        rest.append(x[(*before, slice(parts * share, None))])
    lhs, rhs = (side.replace(letter, spare + letter) for side in (contract.lhs, contract.rhs))
    total = arithmetic.reduce(ADD, Contract(lhs, rhs, spare + contract.out)(*whole), 0)
    return (total + contract(*rest) if length % parts else total).node


@lowers(object)
def run_on_host(node: Node) -> Node | None:
    """Whatever is left runs in NumPy, on copies that are plain arrays in the arena."""
    primitive = node.primitive
    if isinstance(primitive, Elementwise):
        is_native = primitive.name in OPERATIONS
        if is_native and (primitive is not POWER or node.spec.dtype.kind == "f"):
            return None
    elif isinstance(primitive, _NATIVE):
        return None
    return Node(OnHost(primitive), [Node(Copy(), [x]) for x in node.inputs])
