"""Makes loops and branches do only what is needed, and each thing once.

These passes work on graphs that have static shapes and are simplified.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from kerasish.core.batching import apply_batched, can_batch
from kerasish.core.context import recording_into
from kerasish.core.graph import Graph, Node, ancestors, cut, depending_on
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.control import Cond, Control, Result, Scan
from kerasish.core.primitives.convolution import Convolve
from kerasish.core.primitives.elementwise import ADD, Elementwise
from kerasish.core.primitives.views import Broadcast, Concatenate, Pad, Reshape
from kerasish.core.rewrites import Rules, rewrites, simplify
from kerasish.core.tensor import Tensor
from kerasish.core.tracing import Trace, node_of

# A product with more elements than this, over all steps, stays in its loop to save memory.
_LARGEST_HOISTED = 1 << 25
_MOST_TILES = 64


class _Change(NamedTuple):
    """What stands in for a node with bodies, and the new index of each result that is read."""

    primitive: Control
    operands: Sequence[Node]
    indices: dict[int, int]


def tidy_loops(graph: Graph, rules: Rules = rewrites) -> Graph:
    """`graph` with twin loops merged, unread parts dropped, and bodies simplified by `rules`.

    What does not depend on a carry moves before its loop, which may change a product's rounding.
    """
    if not graph.count(Control):
        return graph
    with recording_into(Trace()):
        graph = _pruned(_merged(graph, rules), rules).rebuild(_hoisted)
    return simplify(graph, rules)


def _copied(graph: Graph, arguments: Sequence[Node]) -> Graph:
    """`graph` on other arguments, which may repeat."""
    new = dict(zip(graph.arguments, arguments, strict=True))
    return graph.rebuild(
        lambda node, inputs: new.get(node) or Node(node.primitive, inputs, node.spec)
    )


def _joined(first: Scan, second: Scan, rules: Rules) -> Scan | None:
    """One loop with the outputs of both, if they compute their carries alike."""
    a, b = first.body, _copied(second.body, first.body.arguments)
    both = simplify(Graph(a.arguments, a.outputs + b.outputs, effects=a.effects + b.effects), rules)
    start, end = len(a.outputs), len(a.outputs) + first.carries
    if both.outputs[: first.carries] != both.outputs[start:end]:
        return None
    return replace(first, body=replace(both, outputs=both.outputs[:start] + both.outputs[end:]))


def _merged(graph: Graph, rules: Rules) -> Graph:
    """A gradient runs its loop again for the residuals. This makes the first run save them."""
    alike: dict[Hashable, list[Node]] = defaultdict(list)
    scans: dict[Node, Scan] = {}
    # For each merged loop: the earlier one that does its work, and how far its outputs moved.
    moved: dict[Node, tuple[Node, int]] = {}
    for node in graph.nodes:
        if isinstance(scan := node.primitive, Scan):
            earlier = alike[node.inputs, scan.length, scan.carries, scan.sequences, scan.reverse]
            for first in earlier:
                if joined := _joined(scans[first], scan, rules):
                    moved[node] = first, len(scans[first].results) - scan.carries
                    scans[first] = joined
                    break
            else:
                earlier.append(node)
                scans[node] = scan
    new: dict[Node, Node] = {}

    def make(node: Node, inputs: tuple[Node, ...]) -> Node:
        rule = scans.get(node, node.primitive)
        if node in moved:
            return new[moved[node][0]]
        if isinstance(rule, Result) and node.inputs[0] in moved:
            first, shift = moved[node.inputs[0]]
            rule = replace(rule, index=rule.index + shift * (rule.index >= scans[first].carries))
        new[node] = Node(rule, inputs, node.spec)
        return new[node]

    return graph.rebuild(make)


def _scan_of(
    scan: Scan, groups: Sequence[dict[Node, Node]], outputs: Sequence[Node], effects: Sequence[Node]
) -> tuple[Scan, list[Node]]:
    """A loop like `scan`, and its operands. Unused sequences and captured values are left out.

    `groups` map the body's nodes to operands: the carries, the sequences and the captured values.
    """
    roots, stop = [*outputs, *effects], [node for group in groups for node in group]
    used = {x for node in ancestors(roots, stop) for x in node.inputs}.union(roots)
    rows, captured = ({x: y for x, y in group.items() if x in used} for group in groups[1:])
    kept = groups[0] | rows | captured
    body = cut(list(kept), outputs, effects)
    return Scan(body, scan.length, len(groups[0]), len(rows), scan.reverse), list(kept.values())


def _pruned_scan(node: Node, read: set[int], rules: Rules) -> _Change:
    scan = node.primitive
    # An operand that comes twice in one role gets one argument.
    arguments: dict[Hashable, Node] = {}
    roles = [*range(scan.carries), *["row"] * scan.sequences, *["whole"] * len(node.inputs)]
    shared = [
        arguments.setdefault((role, x), argument)
        for role, x, argument in zip(roles, node.inputs, scan.body.arguments, strict=False)
    ]
    body = simplify(replace(_copied(scan.body, shared), arguments=scan.body.arguments), rules)
    live, before = set(read), -1
    while before != (before := len(live)):
        used = set(ancestors([*[body.outputs[n] for n in live], *body.effects]))
        live.update(n for n in range(scan.carries) if body.arguments[n] in used)
    carries = sorted(n for n in live if n < scan.carries)
    stacks = list(dict.fromkeys(body.outputs[n] for n in sorted(read) if n >= scan.carries))
    indices = {
        n: carries.index(n) if n < scan.carries else len(carries) + stacks.index(body.outputs[n])
        for n in read
    }
    body = tidy_loops(replace(body, outputs=(*[body.outputs[n] for n in carries], *stacks)), rules)
    starts, rows, captured = scan.split(list(zip(body.arguments, node.inputs, strict=True)))
    groups = [dict(starts[n] for n in carries), dict(rows), dict(captured)]
    return _Change(*_scan_of(scan, groups, body.outputs, body.effects), indices)


def _pruned_control(node: Node, read: set[int], rules: Rules) -> _Change:
    control, graphs = node.primitive, node.primitive.graphs
    kept = list(range(len(control.results)))
    if isinstance(control, Cond):
        kept = sorted(read)
        graphs = {
            k: replace(g, outputs=tuple(g.outputs[n] for n in kept)) for k, g in graphs.items()
        }
    graphs = {name: tidy_loops(simplify(graph, rules), rules) for name, graph in graphs.items()}
    return _Change(replace(control, **graphs), node.inputs, {n: kept.index(n) for n in read})


def _pruned(graph: Graph, rules: Rules) -> Graph:
    """Walks backwards, since what one loop no longer reads, an earlier one need not give."""
    live, changes = set(graph.roots), dict[Node, _Change]()
    read: dict[Node, set[int]] = defaultdict(set)
    for node in reversed(graph.nodes):
        if node in live and isinstance(node.primitive, Control):
            prune = _pruned_scan if isinstance(node.primitive, Scan) else _pruned_control
            changes[node] = prune(node, read[node], rules)
            live.update(changes[node].operands)
        elif node in live:
            live.update(node.inputs)
            if isinstance(node.primitive, Result):
                read[node.inputs[0]].add(node.primitive.index)

    def make(node: Node, inputs: tuple[Node, ...]) -> Node:
        rule = node.primitive
        if node in changes:
            new = dict(zip(node.inputs, inputs, strict=True))
            return Node(changes[node].primitive, [new[x] for x in changes[node].operands])
        if node in live and isinstance(rule, Result):
            rule = replace(rule, index=changes[node.inputs[0]].indices[rule.index])
        return Node(rule, inputs, node.spec)

    return graph.rebuild(make)


def _worth_hoisting(scan: Scan, varying: set[Node]) -> list[Node]:
    """Invariant work, and products of the sequences with their elementwise epilogues."""
    body = scan.body
    _, rows, captured = scan.split(body.arguments)
    from_outside = depending_on(body, captured)
    readers = Counter(x for node in body.nodes for x in node.inputs)
    movable, chosen = {*rows, *captured}, dict[Node, None]()
    for node in body.nodes:
        rule = node.primitive
        if rule.has_effect or isinstance(rule, Control) or not movable.issuperset(node.inputs):
            continue
        if node not in varying:
            is_chosen = node in from_outside and not isinstance(rule, (Broadcast, Reshape))
        elif not can_batch(node, varying):
            continue
        elif isinstance(rule, (Contract, Convolve)):
            # A loop without carries is a `map`, which people choose to save memory.
            is_chosen = scan.carries > 0 and node.spec.size * scan.length <= _LARGEST_HOISTED
        else:
            is_chosen = isinstance(rule, Elementwise) and all(
                x in chosen and readers[x] == 1 and x.spec == node.spec
                for x in varying.intersection(node.inputs)
            )
        movable.add(node)
        if is_chosen:
            chosen[node] = None
    return list(chosen)


def _hoisted(node: Node, inputs: tuple[Node, ...]) -> Node:
    scan = node.primitive
    if not isinstance(scan, Scan):
        return Node(scan, inputs, node.spec)
    body = scan.body
    groups = [dict(group) for group in scan.split(list(zip(body.arguments, inputs, strict=True)))]
    varying = depending_on(body, [*groups[0], *groups[1]])
    chosen = _worth_hoisting(scan, varying)
    values = {x: Tensor.of(operand) for x, operand in zip(body.arguments, inputs, strict=True)}
    apply_batched(ancestors(chosen, body.arguments), values, varying)
    for x in chosen:
        groups[1 if x in varying else 2][x] = node_of(values[x])
    return Node(*_scan_of(scan, groups, body.outputs, body.effects))


@rewrites(Elementwise)
def join_tiles(node: Node) -> Node | None:
    """A sum of paddings that tile an axis, which is the gradient of a split, is a concatenation."""
    if node.primitive is not ADD:
        return None
    pending, tiles = [node], list[Any]()
    while pending and len(pending) + len(tiles) <= _MOST_TILES:
        term = pending.pop()
        if term.spec.dims == node.spec.dims and term.primitive is ADD:
            pending += term.inputs
        elif term.spec.dims == node.spec.dims and type(term.primitive) is Pad:
            tiles.append(term)
        else:
            return None
    dims = node.spec.dims
    shapes = [tile.inputs[0].spec.dims for tile in tiles]
    axes = [n for n, size in enumerate(dims) if any(shape[n] != size for shape in shapes)]
    if pending or len(axes) != 1 or any(set(tile.primitive.steps) != {1} for tile in tiles):
        return None
    (axis,) = axes
    tiles.sort(key=lambda tile: tile.primitive.starts[axis])
    edges = [0, *accumulate(tile.inputs[0].spec.dims[axis] for tile in tiles)]
    if edges != [*[tile.primitive.starts[axis] for tile in tiles], dims[axis]]:
        return None
    return Node(Concatenate(axis), [tile.inputs[0] for tile in tiles])
