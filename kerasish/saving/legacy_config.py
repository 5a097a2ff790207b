"""The configs of Keras 2, and of `.h5` files, in terms of Keras 3's."""

from itertools import pairwise
from typing import Any

from kerasish import tree
from kerasish.saving.configs import from_text, to_text
from kerasish.serialization import built_in, get_registered_object, is_entry, parameters

_ANY = object()
# Arguments that a class of Keras 3 may lack, each with the value at which it has no effect.
_DROPPED: dict[str, Any] = {
    "time_major": False,
    "rng_type": _ANY,
    "renorm": False,
    "softmax_robust_masking": False,
    "robust_masking": False,
    "groups": 1,
    "output_padding": None,
    **dict.fromkeys(["implementation", "jit_compile", "is_legacy_optimizer", "fn"], _ANY),
    **dict.fromkeys(["kernel_initializer", "kernel_regularizer", "kernel_constraint"], _ANY),
    **dict.fromkeys(["query_shape", "key_shape", "value_shape", "input_length"], _ANY),
    **dict.fromkeys(["input_shape", "input_dim", "renorm_clipping", "renorm_momentum"], _ANY),
}
# Where an entry that names no module is from, by its key. Both losses and metrics have a `Hinge`.
_MODULES = dict.fromkeys(["layers", "layer"], "keras.layers")
_MODULES |= dict.fromkeys(["metrics", "weighted_metrics"], "keras.metrics")
# TensorFlow's functions that mean the same as an op of Keras 3, with its name for them.
_SAME_OPS = """add subtract multiply divide negative abs square sqrt rsqrt exp log sin cos tanh
sigmoid relu softmax maximum minimum less less_equal greater greater_equal equal not_equal cast
reshape transpose expand_dims squeeze stack stop_gradient matmul sum mean max min prod"""
_OPS = {name: name.replace("_", "") for name in _SAME_OPS.split()} | {
    **{"truediv": "divide", "pow": "power", "concat": "concatenate", "getitem": "GetItem"},
    **{"clip_by_value": "clip", "identity": "copy", "eq": "equal", "ne": "notequal"},
}
_OP_ARGUMENTS = {"y": "x2", "b": "x2", "shape": "newshape", "perm": "axes", "slice_spec": "key"}
_OP_ARGUMENTS |= {"clip_value_min": "x_min", "clip_value_max": "x_max"}


def _drop_modules(entry: dict[str, Any]) -> None:
    """Keras builds the Sequential models of an `.h5` file only if their layers name no module."""
    if entry["class_name"] in ("Sequential", "Functional"):
        for layer in entry["config"]["layers"]:
            _drop_modules(layer)
            if entry["class_name"] == "Sequential":
                del layer["module"]


def attributes_of(config: dict[str, Any]) -> dict[str, Any]:
    """A model's config as the attributes of an `.h5` file."""
    settings = dict(config.pop("compile_config", {}))
    _drop_modules(config)
    texts = {"model_config": config}
    if "optimizer" in settings:
        texts["training_config"] = {"optimizer_config": settings.pop("optimizer"), **settings}
    elif settings:
        config["compile_config"] = settings
    return {name: to_text(data).decode() for name, data in texts.items()}


def from_attributes(attributes: Any) -> dict[str, Any]:
    """The config that the attributes of an `.h5` file hold."""
    if "model_config" not in attributes:
        raise ValueError("It holds only weights. Make the model, and call its `load_weights`.")
    config = from_text(attributes["model_config"])
    if "training_config" in attributes:
        settings = config["compile_config"] = from_text(attributes["training_config"])
        settings["optimizer"] = settings.pop("optimizer_config")
        settings.pop("sample_weight_mode", None)
    return config


def _is_history(value: Any) -> bool:
    return (
        isinstance(value, list)
        and len(value) in (3, 4)
        and list(map(type, value[:2])) == [str, int]
    )


def _call(node: Any, shifts: dict[str, int], is_op: bool) -> dict[str, Any]:
    """One call of a layer, from `[name, call, output, kwargs]` for each tensor in its argument."""
    kwargs: dict[str, Any] = {}

    def argument(value: Any) -> Any:
        if _is_history(value) and (value[0] in shifts or value[0] == "_CONSTANT_VALUE"):
            name, call, output, *options = value
            for key, item in (options[0] if options else {}).items():
                kwargs[key] = argument(item)
            history = [name, call - shifts.get(name, 0), output]
            tensor = {"class_name": "__keras_tensor__", "config": {"keras_history": history}}
            return tensor if name in shifts else output
        if isinstance(value, dict) and value.keys() == {"start", "stop", "step"}:
            return {"class_name": "__slice__", "config": value}
        if isinstance(value, dict) and "class_name" in value:
            return {"config": value.get("items", {}), **value}
        if isinstance(value, dict):
            return {key: argument(item) for key, item in value.items()}
        return list(map(argument, value)) if isinstance(value, list) else value

    first = argument(node[0] if not is_op and isinstance(node, list) and len(node) == 1 else node)
    if is_op:
        kwargs = {_OP_ARGUMENTS.get(k, k): v for k, v in kwargs.items() if k != "name"}
    return {"args": [first], "kwargs": kwargs}


def _upgrade_graph(config: dict[str, Any]) -> None:
    entries = config["layers"]
    # A nested graph's first call is the one that made it, which the config does not list.
    is_graph = {e["name"]: e["class_name"] in ("Functional", "Sequential") for e in entries}
    histories = tree.flatten_with_path(
        [[e["inbound_nodes"] for e in entries], config["output_layers"]]
    )
    firsts = {
        name for (_, name), (_, call) in pairwise(histories) if isinstance(name, str) and call == 0
    }
    shifts = {name: int(is_graph[name] and name not in firsts) for name in is_graph}
    for entry in entries:
        entry.pop("build_config", None)  # It has only the first argument's shape. Calls build.
        is_op = entry["class_name"] in ("TFOpLambda", "SlicingOpLambda")
        entry["inbound_nodes"] = [_call(node, shifts, is_op) for node in entry["inbound_nodes"]]
        if "return_state" in entry["config"].get("layer", entry)["config"]:
            for call in entry["inbound_nodes"]:  # Keras 2 lists the first states as inputs.
                if isinstance(inputs := call["args"][0], list):
                    call.update(
                        args=inputs[:1], kwargs=call["kwargs"] | {"initial_state": inputs[1:]}
                    )
        if is_op:
            function = entry["config"]["function"]
            if (name := _OPS.get(function.rpartition(".")[2].removeprefix("reduce_"))) is None:
                raise NotImplementedError(f"It applies `tf.{function}` outside of any layer.")
            entry.update(module="keras.src.ops", class_name=name, config={})
    functional = {e["name"] for e in entries if e["class_name"] == "Functional"}

    def end(value: Any) -> Any:
        if _is_history(value):
            return [value[0], value[1] - shifts[value[0]] + (value[0] in functional), value[2]]
        if isinstance(value, dict):
            return {key: end(item) for key, item in value.items()}
        return end(value[0]) if len(value) == 1 else list(map(end, value))

    config.update(
        input_layers=end(config["input_layers"]), output_layers=end(config["output_layers"])
    )


def _upgrade_arguments(name: str, config: dict[str, Any]) -> None:
    if name == "InputLayer" and "batch_input_shape" in config:
        config["batch_shape"] = config.pop("batch_input_shape")
    if name == "BatchNormalization" and isinstance(axes := config.get("axis"), list):
        config["axis"] = axes[0] if len(axes) == 1 else axes
    if name == "Lambda" and "function_type" in config:
        for key in "function", "output_shape", "mask":
            if (kind := config.pop(f"{key}_type", "raw")) != "raw":
                is_named = kind == "function"
                entry = {"class_name": "function" if is_named else "__lambda__"}
                config[key] = entry | {
                    "config": config[key],
                    "registered_name": config[key] if is_named else None,
                }
            config.pop(f"{key}_module", None)
        config.pop("module", None)
    if name == "MeanMetricWrapper" and isinstance(function := config.get("fn"), str):
        config["fn"] = {"module": "keras.metrics", "class_name": "function", "config": function}
    if (cls := built_in(None, name, is_class=True)) and get_registered_object(name) is None:
        for key in config.keys() & _DROPPED.keys() - set(parameters(cls)):
            if _DROPPED[key] is _ANY or config[key] == _DROPPED[key]:
                del config[key]


def upgraded(config: dict[str, Any], version: Any) -> Any:
    """The config that this `version` of Keras wrote, as Keras 3 would write it."""
    text = version.decode() if isinstance(version, bytes) else str(version)
    if settings := config.get("compile_config"):
        for key in "jit_compile", "steps_per_execution", "run_eagerly":
            if key in settings and settings[key] is None:
                del settings[key]
    return _upgraded(config, text.startswith(("1.", "2.")))


def _upgraded(value: Any, is_old: bool, module: str | None = None) -> Any:
    if isinstance(value, list):
        return [_upgraded(item, is_old, module) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("class_name") == "__tuple__" and "items" in value:
        return tuple(_upgraded(value["items"], is_old))
    inner = None if is_entry(value) else module
    value = {key: _upgraded(item, is_old, _MODULES.get(key, inner)) for key, item in value.items()}
    for key in value:
        if is_old and str(key).endswith("activation") and value[key] == "hard_sigmoid":
            value[key] = "keras2_hard_sigmoid"
    if not is_entry(value):
        return value
    name, config = value["class_name"], value["config"]
    if module and not value.get("registered_name"):
        value.setdefault("module", module)
    if name == "Sequential" and isinstance(config, list):
        config = value["config"] = {"layers": config}
    if isinstance(config, dict):
        if "is_legacy_optimizer" in config and built_in(None, name.removeprefix("Custom>"), True):
            name = name.removeprefix("Custom>")
        name = value["class_name"] = "Functional" if name == "Model" else name
        _upgrade_arguments(name, config)
        nodes = (
            [n for e in config["layers"] for n in e["inbound_nodes"]]
            if "input_layers" in config
            else []
        )
        if any(not isinstance(node, dict) or "args" not in node for node in nodes):
            _upgrade_graph(config)
    return value
