"""Pairs a model's outputs with what users give for each: losses, metrics, weights and targets."""

from collections.abc import Collection, Sequence
from typing import Any

from kerasish import tree
from kerasish.core.errors import suggest


class Outputs:
    """The structure of a model's result. `layer_names` are a Functional model's `output_names`."""

    def __init__(self, y_pred: Any, layer_names: Sequence[str] | None) -> None:
        self.paths = [path for path, _ in tree.flatten_with_path(y_pred)]
        self._layer_names = list(layer_names or ())
        if len(self._layer_names) != len(self.paths):
            self._layer_names = []
        self._has_keys = isinstance(y_pred, dict)
        # What each output is called in the logs, if anything.
        self.names: list[str | None] = [None] * len(self.paths)
        if self._has_keys:
            self.names = ["_".join(map(str, path)) for path in self.paths]
        elif self._layer_names:
            self.names = [*self._layer_names]

    def __len__(self) -> int:
        return len(self.paths)

    def label(self, position: int) -> str:
        """One output, for messages."""
        return f"output {self.names[position] or position!r}"

    def match(self, given: Any, argument: str, shared: bool = True) -> list[Any]:
        """The part of `given` for each output, or `None` where a dict leaves one out.

        `given` is a dict by output name, or has the outputs' structure, or is a flat list. If
        `shared`, it may also be one thing for all of them.
        """
        if isinstance(given, dict):
            return self._by_name(given, argument)
        if not tree.is_nested(given) and (shared or given is None or len(self) == 1):
            return [given] * len(self)
        count = len(given) if tree.is_nested(given) else 1
        if count == len(self):
            return list(given)
        if tree.is_nested(given) and count == len({path[:1] for path in self.paths}):
            return [_follow(given, path, argument) for path in self.paths]
        names = f" ({', '.join(map(str, self.names))})" if all(self.names) else ""
        raise ValueError(
            f"`{argument}` has {count} entries, but the model has {len(self)} outputs{names}. "
            "Give a list with one entry for each output, or a dict by output name."
        )

    def group_key(self, given: Any, position: int) -> Any:
        """The key of the inner structure with this output, if `given` has one entry for it all."""
        key, *rest = self.paths[position] or (None,)
        if isinstance(given, dict):
            is_grouped = key in given
        else:
            is_grouped = isinstance(given, list) and len(given) != len(self) and type(key) is int
        return key if rest and is_grouped and not tree.is_nested(given[key]) else None

    def _by_name(self, given: dict[Any, Any], argument: str) -> list[Any]:
        keys = [path[0] for path in self.paths] if self._has_keys else []
        if keys and given.keys() <= set(keys):
            return [_follow(given, path, argument) for path in self.paths]
        for key in given:
            if key not in self._layer_names and key not in keys:
                known = [*map(str, keys or self._layer_names)]
                fix = suggest(str(key), known) if known else "Its outputs have no names."
                raise ValueError(f"`{argument}` names {key!r}, which is no output. {fix}")
        if not given.keys() <= set(self._layer_names):
            raise ValueError(f"`{argument}` mixes layer names with the outputs' keys, {keys}.")
        return [given.get(name) for name in self._layer_names]


def _follow(given: Any, path: tuple[Any, ...], argument: str) -> Any:
    """What lies at `path`. Anything that is met on the way stands for all that is below it."""
    for key in path:
        if isinstance(given, dict):
            given = given.get(key)
        elif tree.is_nested(given):
            if not isinstance(key, int) or key >= len(given):
                raise ValueError(f"`{argument}` has no entry for the output at {list(path)}.")
            given = given[key]
    return given


def targets_for(outputs: Outputs, y: Any, needed: Collection[int]) -> list[Any]:
    """One target for each output. Those at the `needed` positions must be there."""
    targets = outputs.match(y, "y", shared=len(needed) <= 1)
    for position in needed:
        if targets[position] is None:
            whose = outputs.label(position) if len(outputs) > 1 else "the model"
            raise ValueError(
                f"Received no targets for {whose}, which has a loss or a metric. Pass them as "
                "`y`, or as the second part of each batch."
            )
    return targets


def symbolic(model: Any, side: str) -> list[Any]:
    """The flat "inputs" or "outputs" of a model that is a graph. Others have none."""
    ends = None if model is None else model._graph_ends
    return tree.flatten(ends[side == "outputs"]) if ends else []
