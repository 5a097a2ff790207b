"""Places the boxes of a directed acyclic graph in ranks, and routes its edges around them.

It is Sugiyama's method, with Brandes and Köpf's alignment. Here `y` runs along the edges and `x`
across them, in points, whichever way the picture is turned.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import combinations, pairwise, product
from statistics import fmean, median

Point = tuple[float, float]
_BOX_GAP, _LANE_GAP, _RANK_GAP, _TRACK_GAP = 18.0, 10.0, 18.0, 6.0
_SWEEPS = 6


@dataclass(eq=False)
class Vertex:
    """A box, or with no size a point on an edge's way. `x` is its middle, and `y` its top."""

    width: float = 0.0
    height: float = 0.0
    rank: int = 0
    x: float = 0.0
    y: float = 0.0
    above: list["Vertex"] = field(default_factory=list)
    below: list["Vertex"] = field(default_factory=list)


@dataclass(eq=False)
class Edge:
    """`start` and `end` are offsets from the boxes' middles. Without `end`, any place will do.

    `route` comes to hold three points for each gap between ranks: where the edge enters it, where
    it turns across, and where it leaves.
    """

    source: Vertex
    target: Vertex
    start: float = 0.0
    end: float | None = None
    route: list[Point] = field(default_factory=list)


def arrange(boxes: list[Vertex], edges: list[Edge], last: list[Vertex]) -> Point:
    """Sets each box's place and each edge's route, and returns the size of it all.

    Edges come in the order of their targets, which follow their sources. The boxes in `last` get
    the last rank. If there are none, boxes that nothing feeds move down to their readers.
    """
    for edge in edges:
        edge.target.rank = max(edge.target.rank, edge.source.rank + 1)
    depth = max(box.rank for box in boxes)
    for box in last:
        box.rank = depth
    for box in [] if last else [box for box in boxes if box.rank == 0]:
        box.rank = min((edge.target.rank - 1 for edge in edges if edge.source is box), default=0)
    ranks: list[list[Vertex]] = [[] for _ in range(depth + 1)]
    for box in boxes:
        ranks[box.rank].append(box)
    ways = _ways(ranks, edges)
    ranks = _untangled(ranks)
    width = _spread(ranks)
    return width, _route(ranks, ways)


def _ways(ranks: list[list[Vertex]], edges: list[Edge]) -> dict[Edge, list[Vertex]]:
    """Each edge's vertex in each of its ranks. Edges from one place share a lane."""
    lanes: dict[tuple[Vertex, float], list[Vertex]] = {}
    ways = {}
    for edge in edges:
        lane = lanes.setdefault((edge.source, edge.start), [edge.source])
        for rank in range(lane[-1].rank + 1, edge.target.rank):
            lane.append(Vertex(rank=rank))
            ranks[rank].append(lane[-1])
        ways[edge] = [*lane[: edge.target.rank - edge.source.rank], edge.target]
    for upper, lower in dict.fromkeys(pair for way in ways.values() for pair in pairwise(way)):
        upper.below.append(lower)
        lower.above.append(upper)
    return ways


def _untangled(ranks: list[list[Vertex]]) -> list[list[Vertex]]:
    """The order within each rank with the fewest crossings that some sweeps find."""
    place = {vertex: float(n) for rank in ranks for n, vertex in enumerate(rank)}
    found = []
    for sweep in range(_SWEEPS):
        for rank in reversed(ranks) if sweep % 2 else ranks:
            near = {v: [place[u] for u in (v.below if sweep % 2 else v.above)] for v in rank}
            rank.sort(key=lambda v: fmean(near[v] or [place[v]]))
            place.update((vertex, n) for n, vertex in enumerate(rank))
        gaps = ([(place[u], place[v]) for v in rank for u in v.above] for rank in ranks)
        crossings = sum(
            (a - c) * (b - d) < 0 for gap in gaps for (a, b), (c, d) in combinations(gap, 2)
        )
        found.append((crossings, sweep, [list(rank) for rank in ranks]))
        if not crossings:
            break
    return min(found)[2]


def _is_box(vertex: Vertex) -> bool:
    return vertex.width > 0


def _distance(left: Vertex, right: Vertex) -> float:
    return (left.width + right.width) / 2 + (_BOX_GAP if left.width and right.width else _LANE_GAP)


def _packed(ranks: list[list[Vertex]], side: str) -> dict[Vertex, float]:
    """Each vertex in line with a middle neighbour on that `side`, and all pushed to the left."""
    place = {vertex: n for rank in ranks for n, vertex in enumerate(rank)}
    root = {vertex: vertex for vertex in place}
    for rank in ranks:
        taken: list[tuple[int, int]] = []
        for vertex in sorted(rank, key=_is_box):  # Lanes first, so that they stay straight.
            near = sorted(getattr(vertex, side), key=place.__getitem__)
            middle = near[(len(near) - 1) // 2 : len(near) // 2 + 1]
            for other in sorted(middle, key=_is_box):
                if all((place[other] - a) * (place[vertex] - b) > 0 for a, b in taken):
                    taken.append((place[other], place[vertex]))
                    root[vertex] = root[other]
                    break
    lefts: dict[Vertex, dict[Vertex, float]] = {vertex: {} for vertex in root.values()}
    for left, right in (pair for rank in ranks for pair in pairwise(rank)):
        own = lefts[root[right]]
        own[root[left]] = max(own.get(root[left], 0), _distance(left, right))
    x: dict[Vertex, float] = {}
    for column in TopologicalSorter(lefts).static_order():
        x[column] = max((x[left] + gap for left, gap in lefts[column].items()), default=0)
    return {vertex: x[column] for vertex, column in root.items()}


def _spread(ranks: list[list[Vertex]]) -> float:
    """Sets each `x` to the median of four packings, one from each corner. Returns the width."""
    packings = []
    for side, sign in product(("above", "below"), (1, -1)):
        x = _packed([rank[::sign] for rank in ranks[:: 1 if side == "above" else -1]], side)
        middle = (min(x[v] - v.width / 2 for v in x) + max(x[v] + v.width / 2 for v in x)) / 2
        packings.append({vertex: sign * (x[vertex] - middle) for vertex in x})
    centres = {vertex: median(packing[vertex] for packing in packings) for vertex in x}
    left = min(centre - vertex.width / 2 for vertex, centre in centres.items())
    for vertex, centre in centres.items():
        vertex.x = centre - left
    return max(vertex.x + vertex.width / 2 for vertex in centres)


def _entrances(box: Vertex, starts: list[float]) -> Iterator[float]:
    """Where edges from these rising `starts` meet `box`: straight ahead if they can, and apart."""
    reach = 0.4 * box.width
    step = min(_LANE_GAP, 2 * reach / len(starts))
    previous = box.x - reach - step
    for number, start in enumerate(starts):
        usual = box.x + (number - (len(starts) - 1) / 2) * step
        wish = start if abs(start - box.x) <= reach else usual
        previous = min(
            max(wish, previous + step), box.x + reach - (len(starts) - 1 - number) * step
        )
        yield previous


def _tracks(hops: dict[tuple[Edge, int], Point]) -> dict[float, int]:
    """For each start in one gap, a level on which it can run across without hiding another."""
    spans: dict[float, Point] = {}
    for start, end in hops.values():
        if abs(end - start) > 0.01:
            low, high = spans.get(start, (start, start))
            spans[start] = min(low, end), max(high, end)
    levels: dict[float, int] = {}
    # Of those that go one way, the foremost turns first, so that they need not cross.
    for start in sorted(spans, key=lambda x: -x if spans[x][1] - x > x - spans[x][0] else x):
        low, high = spans[start]
        met = [
            n for other, n in levels.items() if spans[other][0] <= high and low <= spans[other][1]
        ]
        levels[start] = max(met, default=-1) + 1
    return levels


def _route(ranks: list[list[Vertex]], ways: dict[Edge, list[Vertex]]) -> float:
    """Sets each `y` and each route, and returns the height."""
    arrivals = defaultdict(list)
    for edge, way in ways.items():
        for step, (upper, lower) in enumerate(pairwise(way)):
            arrivals[lower].append((upper.x + (0 if step else edge.start), edge, step))
    bottom = 0.0
    for number, rank in enumerate(ranks):
        hops = {}
        for vertex in rank:
            coming = sorted(arrivals[vertex], key=lambda arrival: arrival[0])
            ends = _entrances(vertex, [start for start, _, _ in coming])
            for (start, edge, step), end in zip(coming, ends, strict=False):
                is_fixed = vertex is edge.target and edge.end is not None
                hops[edge, step] = start, vertex.x + (edge.end or 0) if is_fixed else end
        levels = _tracks(hops)
        room = _RANK_GAP + _TRACK_GAP * (max(levels.values(), default=-1) + 1)
        top, height = bottom + room * bool(number), max(vertex.height for vertex in rank)
        for (edge, _), (start, end) in hops.items():
            turn = bottom + 9 + _TRACK_GAP * levels.get(start, 0)
            edge.route += [(start, bottom), (start, turn), (end, top)]
        for vertex in rank:
            vertex.y = top + (height - vertex.height) / 2
        bottom = top + height
    return bottom
