"""What `model.export` does: finds the inputs, traces the model, and writes the file."""

import importlib.util
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kerasish import tree
from kerasish.atomic import atomic_path
from kerasish.core import Spec, Tensor, Variable, convert
from kerasish.core.errors import NotConcrete
from kerasish.core.graph import Graph
from kerasish.core.tracing import trace
from kerasish.jit.snapshot import Snapshot
from kerasish.layers import InputSpec
from kerasish.layers.keras_tensor import spec_for
from kerasish.layers.signatures import map_shapes
from kerasish.naming import unused_name


def _signature(model: Any) -> list[Any]:
    """The arguments of `call`: the model's `Input`s, or else the shapes that it was built for."""
    if model._graph_ends:
        return [model.input]
    config = model.get_build_config() or {}
    shapes = list((config.get("shapes_dict") or config).values())
    if not model.built or not shapes or shapes[0] is None:
        raise ValueError(
            f"The inputs of model {model.name!r} are not known. Call it on some data first, or "
            'pass `input_signature`, such as `[keras.InputSpec(shape=(None, 4), dtype="float32")]`.'
        )
    return map_shapes(lambda shape: InputSpec(model.dtype, (None, *shape[1:])), shapes)


def _spec(model: Any, given: Any) -> Spec:
    if getattr(given, "shape", None) is None:
        raise TypeError(
            f"`input_signature` holds {given!r:.100}, but expected an InputSpec with a shape, a "
            "TensorSpec, a KerasTensor or an array."
        )
    return spec_for(given.shape, given.dtype or model.dtype)


def _names(structure: Any, own: Iterable[Any], usual: str, taken: list[str]) -> list[str]:
    """For each leaf its key in a dict, or else its `own` name, or else the `usual` one."""
    names: list[str] = []
    for (path, leaf), name in zip(tree.flatten_with_path(structure), own, strict=True):
        keys = "_".join(key for key in path if isinstance(key, str))
        if leaf is not None:
            names.append(unused_name((keys or name or usual).lstrip("/"), taken + names))
    return names


def _traced(model: Any, signature: Any) -> tuple[Graph, list[Variable], Any]:
    """The graph of inference, its variables, and the structure of its outputs."""
    specs = [_spec(model, given) for given in tree.flatten(signature)]
    results: list[Any] = []

    def call(*arguments: Any) -> Any:
        return model(*arguments, training=False)

    def flat(*tensors: Tensor) -> list[Tensor]:
        results.append(call(*tree.pack_sequence_as(signature, tensors)))
        return [convert(x) for x in tree.flatten(results[-1]) if x is not None]

    if not all(layer.built for layer in model._flatten_layers()):
        trace(flat, specs)
    before = Snapshot(call)
    try:
        (first, _), (graph, variables) = trace(flat, specs), trace(flat, specs)
    finally:
        for change in before.changes():  # Such as a tensor that `call` keeps in an attribute.
            change.undo()
    if first.fingerprint() != graph.fingerprint():
        raise ValueError(
            f"Model {model.name!r} cannot be exported: it computes something else at each call. "
            "Draw random numbers with `keras.random`, and keep no count in Python."
        )
    return graph, variables, results[-1]


def export(
    model: Any,
    filepath: str | os.PathLike[str],
    format: str,
    verbose: bool | None,
    input_signature: Any,
    opset_version: int | None = None,
) -> None:
    """See `Model.export`."""
    if format != "onnx":
        raise NotImplementedError(
            f'Received format={format!r}, but only "onnx" is supported. For the other formats, '
            'write `model.save("model.keras")`, and load and export that file with Keras.'
        )
    if importlib.util.find_spec("onnx") is None:
        raise ImportError('Exporting needs the onnx package: `pip install "kerasish[onnx]"`.')
    from kerasish.export.onnx_model import LEAST_OPSET, to_onnx

    signature = _signature(model) if input_signature is None else input_signature
    # A graph takes all of its inputs as one argument.
    if not isinstance(signature, (list, tuple)) or (model._graph_ends and len(signature) > 1):
        signature = [signature]
    try:
        graph, variables, results = _traced(model, signature)
    except NotConcrete as error:
        raise ValueError(
            f"Model {model.name!r} cannot be exported: it needs a value or a size in Python. "
            f"{' '.join([str(error), *getattr(error, '__notes__', ())])}"
        ) from error
    own = [getattr(x, "name", None) for x in tree.flatten(signature)]
    if model._graph_ends and len(own) == len(model.inputs):
        own = [name or x.name for name, x in zip(own, model.inputs, strict=True)]
    inputs = _names(signature, own, "input", [])
    own = [None] * len(tree.flatten(results))
    if model._graph_ends and len(own) == len(model.outputs):
        own = getattr(model, "output_names", None) or [model.layers[-1].name] * len(own)
    outputs = _names(results, own, "output", inputs)
    proto = to_onnx(graph, variables, inputs, outputs, opset_version or LEAST_OPSET)
    proto.graph.name = model.name
    with atomic_path(filepath) as path:
        Path(path).write_bytes(proto.SerializeToString())
    if verbose or verbose is None:
        print(f"Saved {os.fspath(filepath)!r}, with the inputs {inputs} and the outputs {outputs}.")
