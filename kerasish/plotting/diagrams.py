"""Boxes and arrows, drawn with matplotlib."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from matplotlib.collections import PatchCollection, PathCollection, PolyCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.path import Path
from matplotlib.textpath import TextToPath

from kerasish.plotting.figures import INK, PLAIN, Picture
from kerasish.plotting.layout import Edge, Point, Vertex, arrange

# Sizes are in points.
_TITLE, _DETAIL, _LINE, _PADDING, _FRAME, _MARGIN, _HEAD = 9.5, 8.0, 11.5, 6.0, 22.0, 8.0, 5.5
_PAGE = TextToPath()


@lru_cache(maxsize=4096)
def _width(text: str, is_title: bool) -> float:
    font = FontProperties(size=_TITLE, weight="bold") if is_title else FontProperties(size=_DETAIL)
    # Glyphs that are fitted to coarse pixels take more room.
    return 1.05 * _PAGE.get_text_width_height_descent(text, font, ismath=False)[0]


class _Placed(NamedTuple):
    """A diagram with places: its size, its boxes, its edges, and its ends."""

    size: Point
    vertices: dict[Any, Vertex]
    edges: list[tuple[Edge, float]]
    inner: dict[Any, _Placed]
    exits: list[Vertex]


def _place(diagram: Any, is_turned: bool, goes_on: bool) -> _Placed:
    """`goes_on` says whether arrows lead from the outputs, through the frame around them."""
    sources = {box for box, *_ in diagram.arrows * diagram.is_connected}
    sources |= {box for box, _ in diagram.outputs if goes_on}
    inner = {
        box: _place(box.inner, is_turned, box in sources) for box in diagram.boxes if box.inner
    }
    vertices = {}
    for box in diagram.boxes:
        lines = [box.title, *box.details]
        width = max(_width(text, n == 0) for n, text in enumerate(lines)) + 2.5 * _PADDING
        height = _LINE * len(lines) + 1.5 * _PADDING
        if box.inner:
            width, height = inner[box].size[:: -1 if is_turned else 1]
            width, height = max(width, _width(box.title, True)) + 2 * _FRAME, height + 2 * _FRAME
        vertices[box] = Vertex(height, width) if is_turned else Vertex(width, height)

    def offset(box: Any, vertex: Vertex) -> float:
        return vertex.x - inner[box].size[0] / 2

    def edge(source: Any, output: int, target: Vertex, end: float | None) -> Edge:
        start = offset(source, inner[source].exits[output]) if source.inner else 0
        return Edge(vertices[source], target, start, end)

    # Each edge comes with how far it goes on into the frame of a nested model.
    edges = []
    for source, output, target, number in diagram.arrows:
        end, depth = None, 0.0
        if target.inner:
            entrance = inner[target].vertices[target.inner.inputs[number]]
            frame = (vertices[target].height - inner[target].size[1]) / 2
            end, depth = offset(target, entrance), frame + entrance.y
        edges.append((edge(source, output, vertices[target], end), depth))
    exits = [Vertex() for _ in diagram.outputs if goes_on]
    edges += [
        (edge(box, output, end, 0), 0)
        for (box, output), end in zip(diagram.outputs, exits, strict=False)
    ]
    size = arrange([*vertices.values(), *exits], [edge for edge, _ in edges], exits)
    return _Placed(size, vertices, edges if diagram.is_connected else [], inner, exits)


@dataclass
class _Canvas:
    """Collects the shapes, since one collection is far quicker to draw than many patches."""

    axes: Any
    rankdir: str
    splines: str
    patches: list[Any] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    heads: list[list[Point]] = field(default_factory=list)

    def point(self, x: float, y: float) -> Point:
        y = -y if self.rankdir in ("BT", "RL") else y
        return (y, x) if self.rankdir in ("LR", "RL") else (x, y)

    def add(self, placed: _Placed, left: float, top: float) -> None:
        depths = {}
        for box, vertex in placed.vertices.items():
            x, y = left + vertex.x, top + vertex.y + vertex.height / 2
            size = map(abs, self.point(vertex.width, vertex.height))
            self.box(box, *self.point(x, y), *size)
            if inner := placed.inner.get(box):
                self.add(inner, x - inner.size[0] / 2, y - inner.size[1] / 2)
                depths[vertex] = (vertex.height - inner.size[1]) / 2
        for edge, depth in placed.edges:
            source = edge.source
            start = edge.route[0][0], source.y + source.height - depths.get(source, 0)
            end = edge.route[-1][0], edge.target.y + depth
            points = [(left + x, top + y) for x, y in (start, *edge.route, end)]
            self.arrow(points, has_head=edge.target not in placed.exits)

    def box(self, box: Any, x: float, y: float, width: float, height: float) -> None:
        left, top = x - width / 2, y - height / 2
        style = {"facecolor": box.colour, "edgecolor": INK, "linewidth": 0.7}
        style |= {"linestyle": "--"} if box.inner else {}
        shape = "round,pad=0,rounding_size=4"
        self.patches.append(FancyBboxPatch((left, top), width, height, shape, **style))
        write, bold = self.axes.text, {"size": _TITLE, "weight": "bold", "color": "black"}
        if box.inner:
            ground = {"facecolor": box.colour, "edgecolor": "none", "pad": 1}
            write(left + _PADDING, top + 12, box.title, bbox=ground, **bold, **PLAIN)
            return
        for number, text in enumerate([box.title, *box.details]):
            font = {"size": _DETAIL, "color": "#222222"} if number else bold
            write(x, top + 2 + _LINE * (number + 1), text, ha="center", **font, **PLAIN)

    def arrow(self, points: list[Point], has_head: bool) -> None:
        x, y = points[-1]
        if has_head:
            corners = (x, y), (x - 2.6, y - _HEAD), (x + 2.6, y - _HEAD)
            self.heads.append([self.point(*corner) for corner in corners])
        way, codes = points[:1], [Path.MOVETO]
        for index in range(1, len(points) - 1, 3):
            start, turn, (across, end) = points[index : index + 3]
            is_curved = self.splines in ("curved", "spline")
            bends = [] if self.splines in ("line", "polyline") else [turn, (across, turn[1])]
            way += [start, *bends, (across, end - _HEAD)]
            codes += [Path.LINETO] + [Path.CURVE4 if is_curved else Path.LINETO] * (len(bends) + 1)
        way.append((x, y - _HEAD * has_head))
        self.paths.append(Path([self.point(*point) for point in way], [*codes, Path.LINETO]))


def draw_diagram(diagram: Any, rankdir: str, splines: str) -> Picture:
    """A figure, as large as it needs to be, of what `utils.diagrams` makes of a model."""
    placed = _place(diagram, rankdir in ("LR", "RL"), goes_on=False)
    figure = Picture(facecolor="white")
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    canvas = _Canvas(axes, rankdir, splines)
    canvas.add(placed, 0, 0)
    axes.add_collection(PatchCollection(canvas.patches, match_original=True))
    axes.add_collection(PathCollection(canvas.paths, facecolors="none", edgecolors=INK, lw=0.9))
    axes.add_collection(PolyCollection(canvas.heads, facecolors=INK, edgecolors="none"))
    (left, right), (top, bottom) = (sorted((0, far)) for far in canvas.point(*placed.size))
    axes.set(xlim=(left - _MARGIN, right + _MARGIN), ylim=(bottom + _MARGIN, top - _MARGIN))
    axes.set_axis_off()
    figure.set_size_inches((right - left + 2 * _MARGIN) / 72, (bottom - top + 2 * _MARGIN) / 72)
    return figure
