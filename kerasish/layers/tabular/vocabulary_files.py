"""Vocabularies as text, a token a line: users' own files, and the assets in `.keras` files."""

import codecs
import os
from typing import Any

from kerasish.ops.text import decoded

ASSET = "vocabulary.txt"


def read_tokens(path: Any, encoding: str, padding: str = "") -> dict[int, str]:
    """The tokens of a user's file, by line number. Blank lines at its ends are passed over.

    `padding` has the characters that cannot start or end a token, and so are dropped there.
    """
    name = os.fspath(path)
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    try:
        with open(path, encoding="utf-8-sig" if is_utf8 else encoding) as file:
            text = file.read()
    except UnicodeError as error:
        raise ValueError(
            f"The vocabulary {name!r} is not {encoding} text ({error}). Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise ValueError(f"The vocabulary {name!r} is UTF-16, or no text. Save it as UTF-8.")
    lines = [line.strip(padding) for line in text.split("\n")]
    # One space is a token among characters, but more are a blank line.
    tokens = {n: line for n, line in enumerate(lines, 1) if len(line) == 1 or line.strip(" \t")}
    if spaced := next((n for n, line in tokens.items() if line[1:].endswith((" ", "\t"))), None):
        raise ValueError(
            f"Line {spaced} of the vocabulary {name!r}, {tokens[spaced]!r:.100}, ends with white "
            "space. Delete it, or if it is part of the token, pass the tokens as a list."
        )
    first = next(iter(tokens), 1)
    if blank := next((n for n in range(first, first + len(tokens)) if n not in tokens), None):
        raise ValueError(
            f"Line {blank} of the vocabulary {name!r} is empty, so the index of each later token "
            "is unclear. Delete that line, or pass the tokens as a list."
        )
    return tokens


def read_asset(folder: str, size: int | None) -> list[bytes] | None:
    """The tokens that Keras joined with newlines, if it did. The config says there are `size`."""
    if not os.path.exists(path := os.path.join(folder, ASSET)):
        return None
    with open(path, "rb") as file:
        text = file.read()
    if text.count(b"\r\n") == text.count(b"\n"):  # It was written on Windows.
        text = text.replace(b"\r\n", b"\n")
    lines = text.split(b"\n")
    if size is not None and len(lines) == size + 1:
        # Splitting into characters makes a newline a token, which leaves two empty lines.
        pairs = [n for n in range(len(lines) - 1) if lines[n] == lines[n + 1] == b""]
        if len(pairs) == 1:
            lines[pairs[0] : pairs[0] + 2] = [b"\n"]
    if size is not None and len(lines) > size:
        raise ValueError(
            f"Its vocabulary, which ends with {decoded(lines[-1])!r:.50}, has {len(lines)} lines "
            f"for {size} tokens: Keras has lost which line breaks were inside tokens. Make the "
            "layer with `vocabulary=layer.get_vocabulary()`, and save the model again."
        )
    return lines


def write_asset(folder: str, tokens: list[bytes]) -> None:
    """Writes the tokens, unless they cannot be told apart as lines. The config has them too."""
    if not any(b"\n" in token or token.endswith(b"\r") for token in tokens):
        with open(os.path.join(folder, ASSET), "wb") as file:
            file.write(b"\n".join(tokens))
