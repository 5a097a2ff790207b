"""The edges of images: pads them, and skips those that nothing reads, as after a pooling.

Backwards, that edge is zeros, which move outwards until they meet a convolution. Forwards, each
node shrinks to what its readers need.
"""

from collections.abc import Sequence
from dataclasses import replace

from kerasish.core import Tensor
from kerasish.core.graph import Constant, Graph, Node
from kerasish.core.primitives.convolution import Convolve
from kerasish.core.primitives.elementwise import ADD, Cast, Elementwise
from kerasish.core.primitives.reductions import Reduce
from kerasish.core.primitives.views import Pad, Slice
from kerasish.core.rewrites import Rules, rewrites, simplify
from kerasish.core.shapes import Dims

_moves_zeros = Rules(rewrites)


def padded(x: Tensor, widths: Sequence[tuple[int, int]]) -> Tensor:
    """`x` with `(before, after)` zeros along each axis of space. Negative widths cut it."""
    cuts = [slice(max(-low, 0), min(high, 0) or None) for low, high in widths]
    space = [size + low + high for size, (low, high) in zip(x.dims[1:-1], widths, strict=True)]
    x, dims = x[:, *cuts], (x.dims[0], *space, x.dims[-1])
    starts = (0, *[max(low, 0) for low, _ in widths], 0)
    return x if dims == x.dims else Pad(dims, starts, (1,) * x.ndim)(x)


def _is_corner(node: Node, kind: type[Slice | Pad]) -> bool:
    """Whether `node` is a Slice or Pad of an image's first rows and columns."""
    rule = node.primitive
    if not isinstance(rule, kind) or any(rule.starts) or set(rule.steps) != {1}:
        return False
    if len(rule.dims) < 3:
        return False
    inner = node.inputs[0].spec.dims
    return (inner[0], inner[-1]) == (rule.dims[0], rule.dims[-1]) and 0 not in inner + rule.dims


def _fitted(x: Node, dims: Dims) -> Node:
    """The corner of `x` that broadcasts to `dims`."""
    own = x.spec.dims
    kept = tuple(map(min, own, dims[len(dims) - len(own) :]))
    return x if kept == own else Node(Slice(kept, (0,) * len(own), (1,) * len(own)), [x])


def _widened(x: Node, dims: Dims) -> Node:
    return x if x.spec.dims == dims else Node(Pad(dims, (0,) * len(dims), (1,) * len(dims)), [x])


def _narrowed(rule: Convolve, places: Dims) -> Convolve | None:
    """The convolution that has only the first `places` of the outputs of `rule`."""
    space, padding = [], []
    for axis, (low, _) in enumerate(rule.padding):
        reach = (places[axis] - 1) * rule.strides[axis] + rule.spans[axis] - low
        space.append(min(rule.space[axis], reach))
        padding.append((low, reach - space[-1]))
    return replace(rule, space=tuple(space), padding=tuple(padding)) if min(space) > 0 else None


def _convolved_corner(rule: Convolve, x: Node, other: Node) -> Node:
    return Node(rule, [_fitted(x, (x.spec.dims[0], *rule.space, x.spec.dims[-1])), other])


@_moves_zeros(Elementwise)
def mask_before_padding(node: Node) -> Node | None:
    """Zeros that are masked stay zeros."""
    match node:
        case Node(Elementwise("where"), [condition, x, Node(Constant(other)) as zero]):
            if _is_corner(x, Pad) and x.spec == node.spec and not other.ndim and not other:
                (small,) = x.inputs
                masked = Node(node.primitive, [_fitted(condition, small.spec.dims), small, zero])
                return _widened(masked, node.spec.dims)
    return None


@_moves_zeros(Reduce)
def sum_without_padding(node: Node) -> Node | None:
    """Zeros add nothing."""
    (x,) = node.inputs
    if node.primitive.combine is not ADD or not _is_corner(x, Pad):
        return None
    return _widened(Node(node.primitive, x.inputs), node.spec.dims)


@_moves_zeros(Convolve)
def convolve_without_padding(node: Node) -> Node | None:
    """Outputs whose gradient is zero add nothing to the other two gradients."""
    first, outputs = node.inputs
    if node.primitive.result == "output" or not _is_corner(outputs, Pad):
        return None
    (small,) = outputs.inputs
    if not (rule := _narrowed(node.primitive, small.spec.dims[1:-1])):
        return None
    if rule.result == "kernel":
        return _convolved_corner(rule, first, small)
    return _widened(Node(rule, [first, small]), node.spec.dims)


def _can_shrink(node: Node, dims: Dims) -> bool:
    rule = node.primitive
    if isinstance(rule, Convolve):
        return rule.result == "output" and bool(_narrowed(rule, dims[1:-1]))
    return isinstance(rule, (Elementwise, Cast))


def crop_unread(graph: Graph) -> Graph:
    """`graph` without the work whose results are cut off."""
    if not graph.count(Convolve) or not graph.count(Slice):
        return graph
    graph = simplify(graph, _moves_zeros)
    needed = {root: root.spec.dims for root in graph.roots}
    for node in reversed(graph.nodes):
        if not _can_shrink(node, needed[node]):
            needed[node] = node.spec.dims
        passes_on = _is_corner(node, Slice) or isinstance(node.primitive, (Elementwise, Cast))
        for x in node.inputs:
            is_alike = passes_on and len(x.spec.dims) == len(node.spec.dims) > 2
            dims = tuple(map(min, x.spec.dims, needed[node])) if is_alike else x.spec.dims
            needed[x] = tuple(map(max, dims, needed.get(x, dims)))

    def make(node: Node, inputs: tuple[Node, ...]) -> Node:
        rule, dims = node.primitive, needed.get(node, node.spec.dims)
        if not inputs or dims == node.spec.dims:
            return Node(rule, inputs, node.spec)
        if isinstance(rule, Convolve) and (narrowed := _narrowed(rule, dims[1:-1])):
            return _convolved_corner(narrowed, *inputs)
        return Node(rule, [_fitted(x, dims) for x in inputs])

    return graph.rebuild(make)
