"""Nested lists, tuples and dicts."""

from typing import Any

from kerasish import tree
from kerasish.tree import flatten, is_nested, map_structure, pack_sequence_as

__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raises ValueError if the nesting differs, and TypeError if only the containers' types do."""
    tree.assert_same_paths(nest1, nest2)
    if check_types and tree.outline(nest1) != tree.outline(nest2):
        raise TypeError(f"{nest1!r:.200} and {nest2!r:.200} are nested in different types.")
