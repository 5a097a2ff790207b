"""Matches the arguments of `call` with those of `build` and `compute_output_shape`."""

import inspect
from collections.abc import Callable
from typing import Any

from kerasish import tree
from kerasish.core.tensor import Operand

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Signature:
    """What a method takes, read once for its class."""

    def __init__(self, method: Callable[..., Any]) -> None:
        parameters = list(inspect.signature(method).parameters.values())[1:]
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.names = [p.name for p in named]
        self.positional = [p.name for p in named if p.kind is not p.KEYWORD_ONLY]
        self.defaults = {p.name: p.default for p in named if p.default is not p.empty}
        self.takes_any_position = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        self.takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters)

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The given arguments that have names."""
        return dict(zip(self.positional, args, strict=False)) | kwargs

    def normalized(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """The first argument by position, and the others by name where that is possible."""
        if not args and self.positional and self.positional[0] in kwargs:
            kwargs = dict(kwargs)
            return (kwargs.pop(self.positional[0]),), kwargs
        if 1 < len(args) <= len(self.positional):
            others = dict(zip(self.positional[1:], args[1:], strict=False))
            if others.keys().isdisjoint(kwargs):
                return args[:1], others | kwargs
        return args, kwargs

    def check(self, args: tuple[Any, ...], kwargs: dict[str, Any], layer: str) -> None:
        """Raises if the arguments are too many, or lack one that only the caller can give."""
        if len(args) > len(self.positional) and not self.takes_any_position:
            raise TypeError(
                f"{layer} takes the arguments {self.positional}, but received {len(args)}. "
                "Several inputs go in one list, as in `layer([a, b])`."
            )
        for name in self.positional[len(args) :]:
            is_passed_down = name in ("training", "mask") or name.endswith("_mask")
            if name not in kwargs and name not in self.defaults and not is_passed_down:
                raise TypeError(
                    f"{layer} needs the argument `{name}`, but did not receive it. Its "
                    f"`call` takes {self.positional}."
                )

    def shape_arguments(self, call: "Signature", args: tuple[Any, ...], kwargs: Any) -> Arguments:
        """The arguments of this method, such as `build`, for one `call`.

        `query_shape` gets the shape of `query`. The first parameter may have any name.
        """
        given = {f"{name}_shape": value for name, value in call.by_name(args, kwargs).items()}
        found = {name: shapes_of(given[name]) for name in self.names if name in given}
        first = self.positional[0] if self.positional else None
        positional: tuple[Any, ...] = ()
        if first in found:
            positional = (found.pop(first),)
        elif first or self.takes_any_position:
            positional = (shapes_of(args[0]) if args else None,)
        for name in self.names:
            if name != first and name not in found and name not in self.defaults:
                if name.removesuffix("_shape") not in call.names:
                    raise ValueError(
                        f"The parameter {name!r} matches no argument of `call`. Expected names "
                        f"such as {[f'{known}_shape' for known in call.names]}."
                    )
                found[name] = None
        return positional, found


def shapes_of(structure: Any) -> Any:
    """`structure` with each tensor's shape in its place, and `None` for other leaves."""
    return tree.map_structure(lambda x: x.shape if isinstance(x, Operand) else None, structure)


def plain_shapes(structure: Any) -> Any:
    """`shapes_of` for a message: plain tuples, which show as such inside a list too."""
    return tree.map_structure(lambda x: (*x.shape,) if isinstance(x, Operand) else None, structure)


def map_shapes(function: Callable[[Any], Any], shapes: Any) -> Any:
    """Like `tree.map_structure`, for a structure whose leaves are shapes."""
    if isinstance(shapes, dict):
        return {key: map_shapes(function, shape) for key, shape in shapes.items()}
    if tree.is_nested(shapes) and any(map(tree.is_nested, shapes)):
        items = [map_shapes(function, shape) for shape in shapes]
        return items if isinstance(shapes, list) else tuple(items)
    return None if shapes is None else function(tuple(shapes))
