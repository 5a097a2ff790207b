"""Nested lists, tuples and dicts. Anything else, `None` included, is a leaf.

Dicts are walked in the order of their sorted keys, so the order of insertion never matters.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

_NESTED = (list, tuple, dict)


def is_nested(structure: Any) -> bool:
    """Whether `structure` is a list, tuple or dict."""
    return isinstance(structure, _NESTED)


def keys(structure: Any) -> Iterable[Any]:
    """The keys or indices of one list, tuple or dict, in the order in which it is walked."""
    if isinstance(structure, dict):
        return list(structure) if isinstance(structure, OrderedDict) else sorted(structure)
    return range(len(structure))


def flatten(structure: Any) -> list[Any]:
    """The leaves of `structure`, depth first."""
    if not isinstance(structure, _NESTED):
        return [structure]
    leaves = []
    for item in map(structure.get, keys(structure)) if isinstance(structure, dict) else structure:
        if isinstance(item, _NESTED):
            leaves += flatten(item)
        else:
            leaves.append(item)
    return leaves


def flatten_with_path(structure: Any) -> list[tuple[tuple[Any, ...], Any]]:
    """Each leaf with the keys and indices that lead to it."""
    if not isinstance(structure, _NESTED):
        return [((), structure)]
    return [
        ((key, *path), leaf)
        for key in keys(structure)
        for path, leaf in flatten_with_path(structure[key])
    ]


def _pack(structure: Any, leaves: Iterator[Any]) -> Any:
    if not isinstance(structure, _NESTED):
        return next(leaves)
    if type(structure) is list:
        return [_pack(item, leaves) for item in structure]
    children = {key: _pack(structure[key], leaves) for key in keys(structure)}
    if isinstance(structure, dict):
        ordered = {key: children[key] for key in structure}
        return OrderedDict(ordered) if isinstance(structure, OrderedDict) else ordered
    if isinstance(structure, list):
        return list(children.values())
    make: Any = getattr(structure, "_make", tuple)
    return make(children.values())


def pack_sequence_as(structure: Any, flat_sequence: Iterable[Any]) -> Any:
    """`structure` with its leaves replaced, in order, by the items of `flat_sequence`."""
    leaves, expected = list(flat_sequence), len(flatten(structure))
    if len(leaves) != expected:
        raise ValueError(f"Received {len(leaves)} values for a structure with {expected} leaves.")
    return _pack(structure, iter(leaves))


def outline(structure: Any) -> Hashable:
    """A hashable value that is equal for structures that differ only in their leaves."""
    if not isinstance(structure, _NESTED):
        return None
    return (type(structure), *[(key, outline(structure[key])) for key in keys(structure)])


def assert_same_paths(a: Any, b: Any) -> None:
    """Raises ValueError unless the same keys and indices lead to the leaves of `a` and `b`."""
    first, second = ([path for path, _ in flatten_with_path(side)] for side in (a, b))
    if first != second:
        raise ValueError(f"The structures differ: one has leaves at {first}, one at {second}.")


def map_structure(func: Callable[..., Any], *structures: Any) -> Any:
    """The first structure, with `func` applied to the matching leaves of all of them."""
    first = structures[0]
    for other in structures[1:]:
        assert_same_paths(first, other)
    return _pack(first, iter(list(map(func, *map(flatten, structures)))))
