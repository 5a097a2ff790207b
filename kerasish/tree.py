"""Nested lists, tuples and dicts. Anything else, `None` included, is a leaf.

Dicts are walked in the order of their sorted keys, so the order of insertion never matters.
"""

import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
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
    return _like(structure, {key: _pack(structure[key], leaves) for key in keys(structure)})


def _like(structure: Any, children: dict[Any, Any]) -> Any:
    """A list, tuple or dict like `structure`, with other children."""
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


def _assert_same_level(a: Any, b: Any) -> None:
    kinds = [next((k for k in (list, dict) if isinstance(x, k)), type(x)) for x in (a, b)]
    if kinds[0] is not kinds[1] or set(keys(a)) != set(keys(b)):
        raise ValueError(f"The structures differ: one has {a!r:.200} where one has {b!r:.200}.")


def assert_same_structure(a: Any, b: Any, check_types: bool | None = None) -> None:
    """Raises ValueError unless `a` and `b` differ only in their leaves, or in kinds of dict."""
    if check_types is not None:
        message = "`check_types` has no effect. To ignore types, use `assert_same_paths`."
        warnings.warn(message, DeprecationWarning, stacklevel=2)
    if is_nested(a) or is_nested(b):
        _assert_same_level(*((a, b) if is_nested(a) else (b, a)))
        for key in keys(a):
            assert_same_structure(a[key], b[key])


def map_structure(func: Callable[..., Any], *structures: Any, none_is_leaf: bool = True) -> Any:
    """The first structure, with `func` applied to the matching leaves of all of them.

    Unless `none_is_leaf`, a `None` stays as it is, and must be in all of them.
    """
    if not structures:
        raise ValueError("map_structure needs at least one structure, but received none.")
    first = structures[0]
    for other in structures[1:]:
        assert_same_paths(first, other)
    func = func if none_is_leaf else partial(_unless_none, func)
    return _pack(first, iter(list(map(func, *map(flatten, structures)))))


def _unless_none(func: Callable[..., Any], *leaves: Any) -> Any:
    if len({leaf is None for leaf in leaves}) > 1:
        raise ValueError(f"The structures differ: only some have None in {leaves!r:.200}.")
    return None if leaves[0] is None else func(*leaves)


def map_structure_up_to(shallow_structure: Any, func: Callable[..., Any], *structures: Any) -> Any:
    """Like `map_structure`, but `func` gets whatever lies at the leaves of `shallow_structure`."""
    if not structures:
        raise ValueError("map_structure_up_to needs at least one structure, but received none.")
    if not is_nested(shallow := shallow_structure):
        return func(*structures)
    for other in structures:
        _assert_same_level(shallow, other)
    parts = {key: [other[key] for other in structures] for key in keys(shallow)}
    return _like(shallow, {k: map_structure_up_to(shallow[k], func, *v) for k, v in parts.items()})


class MAP_TO_NONE:
    """What the function of `traverse` returns to put `None` in the place of a part."""


def traverse(func: Callable[[Any], Any], structure: Any, top_down: bool = True) -> Any:
    """`structure` with each part replaced by `func(part)`, unless that is `None`.

    From the top down, a replaced part is not entered. Otherwise its children are replaced first.
    """
    new = func(structure) if top_down else None
    if new is None and is_nested(structure):
        children = {key: traverse(func, structure[key], top_down) for key in keys(structure)}
        structure = _like(structure, children)
    new = new if top_down else func(structure)
    return structure if new is None else None if new is MAP_TO_NONE else new


def lists_to_tuples(structure: Any) -> Any:
    """`structure` with a tuple in the place of each list."""
    return traverse(lambda part: tuple(part) if isinstance(part, list) else None, structure, False)


def map_shape_structure(func: Callable[[Any], Any], structure: Any) -> Any:
    """Like `map_structure`, but a list or tuple of integers and `None` is one leaf."""
    is_shape = isinstance(structure, (list, tuple)) and all(
        size is None or isinstance(size, int) for size in structure
    )
    if is_shape or not is_nested(structure):
        return func(structure)
    return _like(structure, {k: map_shape_structure(func, structure[k]) for k in keys(structure)})
