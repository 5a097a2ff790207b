"""A Functional model's graph as a config in Keras's layout, and back."""

from collections import Counter, deque
from typing import Any

from kerasish import tree
from kerasish.layers.input_layer import InputLayer
from kerasish.layers.keras_tensor import LayerCall, LayerOutput, is_keras_tensor
from kerasish.models.layer_graph import LayerGraph
from kerasish.serialization import deserialize, serialize

_TENSOR = "__keras_tensor__"


def describe(graph: LayerGraph, arguments: dict[str, Any]) -> dict[str, Any]:
    """The layers with their calls, and those of a subclass's `arguments` that are no tensors.

    A tensor is known by its history: its layer's name, the call of that layer, and the output.
    """
    entries = {layer: serialize(layer) for layer in graph.layers}
    for layer, entry in entries.items():
        entry.update(name=layer.name, inbound_nodes=[])
    values: list[Any] = [
        _tensor([layer.name, 0, 0], layer.batch_shape, layer.dtype) for layer in graph.input_layers
    ]
    for primitive, reads, spec, _ in graph.steps:
        if isinstance(primitive, LayerCall):
            layer, calls = primitive.layer, entries[primitive.layer]["inbound_nodes"]
            args, kwargs = serialize(primitive.filled([values[number] for number in reads]))
            values.append([layer.name, len(calls)])
            calls.append({"args": args, "kwargs": kwargs})
        elif isinstance(primitive, LayerOutput) and not primitive.is_mask:
            shape = tuple(size if type(size) is int else None for size in spec.dims)
            values.append(_tensor([*values[reads[0]], primitive.index], shape, spec.dtype))
        else:
            raise NotImplementedError(
                "A config cannot yet hold ops that are applied to a model's tensors directly. "
                "Use layers in their place, such as `Add` for `+`."
            )

    offsets = {layer.name: _first_call_number(layer) for layer in graph.layers}

    def history(number: int) -> list[Any]:
        name, call, output = values[number]["config"]["keras_history"]
        return [name, call + offsets[name], output]

    others = {k: v for k, v in arguments.items() if not any(map(is_keras_tensor, tree.flatten(v)))}
    return serialize(others) | {
        "layers": list(entries.values()),
        "input_layers": tree.map_structure(lambda x: [x.name, 0, 0], graph.input_structure),
        "output_layers": tree.map_structure(history, graph.output_structure),
    }


def _first_call_number(layer: Any) -> int:
    """Among "output_layers" alone, Keras counts the calls of a nested Functional model from 1."""
    return int(getattr(layer, "_layer_graph", None) is not None)


def _tensor(history: list[Any], shape: Any, dtype: Any) -> dict[str, Any]:
    config = {"shape": shape, "dtype": dtype.name, "keras_history": history}
    return {"class_name": _TENSOR, "config": config}


def rebuild(config: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """New inputs and outputs from the result of `describe`, and the other arguments."""
    made: dict[tuple[str, int], list[Any]] = {}
    layers, waiting = {}, {}
    for entry in config["layers"]:
        layer = layers[entry["name"]] = deserialize(entry)
        waiting[entry["name"]] = deque(entry["inbound_nodes"])
        if isinstance(layer, InputLayer):
            made[entry["name"], 0] = [layer.output]

    def tensor(history: Any) -> Any:
        return made[history[0], history[1]][history[2]]

    def resolved(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return type(value)(map(resolved, value))
        if not isinstance(value, dict):
            return value
        if value.get("class_name") == _TENSOR:
            return tensor(value["config"]["keras_history"])
        if value.get("class_name") == "__tuple__":
            return tuple(resolved(value["config"]["value"]))
        if "class_name" in value:
            return deserialize(value)
        return {key: resolved(item) for key, item in value.items()}

    # A shared layer's later calls may need layers that come after it, so they wait for those.
    counts: Counter[str] = Counter()
    blocked: dict[Any, list[str]] = {}
    ready = deque(layers)
    while ready:
        name = ready.popleft()
        while waiting[name]:
            try:
                call = resolved(waiting[name][0])
            except KeyError as missing:
                blocked.setdefault(missing.args[0], []).append(name)
                break
            waiting[name].popleft()
            key = name, counts[name]
            made[key] = tree.flatten(layers[name](*call["args"], **call["kwargs"]))
            counts[name] += 1
            ready += blocked.pop(key, ())
    if blocked:
        raise ValueError(f"The config uses calls of layers that it does not have: {list(blocked)}.")

    def ends(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: ends(item) for key, item in value.items()}
        if not isinstance(value[0], str):
            return type(value)(map(ends, value))
        name, call, output = value
        return tensor([name, call - _first_call_number(layers[name]), output])

    others = {
        k: v for k, v in config.items() if k not in ("layers", "input_layers", "output_layers")
    }
    return ends(config["input_layers"]), ends(config["output_layers"]), deserialize(others)
