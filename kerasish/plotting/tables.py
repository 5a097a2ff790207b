"""Tables for notebooks."""

from collections.abc import Container, Sequence
from html import escape


def html_table(
    caption: str,
    rows: Sequence[Sequence[str]],
    left: Container[int] = (),
    bold: Container[int] = (),
    notes: Sequence[str] = (),
) -> str:
    """`rows`, of which the first is the header. `left` counts columns, and `bold` rows.

    All text stays text. Colours are the page's own, so that dark themes work.
    """

    def cell(tag: str, column: int, text: str) -> str:
        side = "left" if column in left else "right"
        style = f"text-align:{side};white-space:pre-wrap;padding:0.25em 0.8em"
        return f'<{tag} style="{style}">{escape(text)}</{tag}>'

    def line(number: int) -> str:
        cells = "".join(cell("td" if number else "th", *pair) for pair in enumerate(rows[number]))
        return (
            f'<tr style="font-weight:bold">{cells}</tr>' if number in bold else f"<tr>{cells}</tr>"
        )

    body = "".join(map(line, range(1, len(rows))))
    return (
        # These classes keep MathJax from reading a pair of `$` as a formula.
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<div><b>{escape(caption)}</b></div>"
        '<table style="border-collapse:collapse;margin:0.4em 0;font-variant-numeric:tabular-nums">'
        f'<thead style="border-bottom:1px solid">{line(0)}</thead><tbody>{body}</tbody></table>'
        f"{''.join(f'<div>{escape(note)}</div>' for note in notes)}</div>"
    )
