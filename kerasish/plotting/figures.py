"""What all pictures share: colours, plain text, files, and their place in a notebook."""

import io
import os
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from kerasish.atomic import atomic_path

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
INK = "#444444"
# For names, in which `$` and `_` mean nothing.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
# Browsers and image viewers refuse larger pictures.
_MOST_SIDE, _MOST_PIXELS = 65_000, 80_000_000


class Picture(Figure):
    """A figure that a notebook shows exactly once."""

    def fitting(self, dpi: float) -> float:
        """`dpi`, or less if the picture would be too large to open."""
        width, height = self.get_size_inches()
        return min(dpi, _MOST_SIDE / max(width, height), (_MOST_PIXELS / width / height) ** 0.5)

    def _repr_mimebundle_(self, **_: Any) -> Any:
        if self.canvas.manager is None:
            self.savefig(png := io.BytesIO(), format="png", dpi=self.fitting(192))
            return {"image/png": png.getvalue()}, {
                "image/png": {"width": int(96 * self.get_figwidth())}
            }
        if "inline" in matplotlib.get_backend():
            from matplotlib import pyplot

            pyplot.close(self)  # Or the end of the cell would show it again.
        return {}


def new_figure(width: float, height: float, is_shown: bool) -> Figure:
    """A figure of so many inches. Only one that `is_shown` is known to pyplot, which keeps it."""
    layout = ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.06)
    options: dict[str, Any] = {"figsize": (width, height), "layout": layout}
    if not is_shown:
        return Picture(**options)
    from matplotlib import pyplot  # Slow to import, and it looks for a display.

    return pyplot.figure(FigureClass=Picture, **options)


def save(figure: Any, path: Any, dpi: float = 150) -> None:
    """Writes the format that the extension names. A reader never sees half a file."""
    kind = os.path.splitext(path)[1][1:].lower()
    if kind not in (kinds := figure.canvas.get_supported_filetypes()):
        raise ValueError(
            f"Cannot tell the format of {os.fspath(path)!r}. End it in one of {[*kinds]}."
        )
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format=kind, dpi=dpi)


def tidy(axes: Axes, title: str, x_label: str, entries: list[tuple[Any, str]]) -> None:
    """Gives a panel its words, a quiet frame, and a legend of pairs `(artist, text)`."""
    axes.set_title(title, fontsize=11, **PLAIN)
    axes.set_xlabel(x_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(which="both", labelsize=9)
    axes.grid(color="#888888", alpha=0.2, linewidth=0.6)
    axes.set_axisbelow(True)
    if entries:
        # The texts come afterwards, since a legend would drop those that start with `_`.
        artists, blanks = [artist for artist, _ in entries], [" "] * len(entries)
        legend = axes.legend(artists, blanks, fontsize=8.5, edgecolor="none", framealpha=0.85)
        for text, (_, words) in zip(legend.get_texts(), entries, strict=True):
            text.set(text=words, **PLAIN)
