"""Makes functions from functions: their derivatives, and their application to whole batches."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from functools import wraps
from typing import Any

from kerasish import tree
from kerasish.core import GradientTape, Size, Tensor, Variable, convert
from kerasish.core.arithmetic import broadcast_to, full, reshape
from kerasish.core.shapes import broadcast_dims, can_match, dims_match
from kerasish.ops.control_flow import vectorized_map
from kerasish.ops.creation import copy

_CORES = r"\((\w+(,\w+)*)?\)(,\((\w+(,\w+)*)?\))*"


def _source(value: Any) -> Any:
    """A tensor of its own, so that a second use of `value` is not differentiated with it."""
    source = value if isinstance(value, Variable) else copy(value)
    if source.dtype.kind not in "fc":
        raise TypeError(f"Only floats have gradients, but received {source.dtype.name}. Cast it.")
    return source


def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that gives the gradient of the sum of `f`, for the arguments at `argnums`."""
    places = tree.flatten(argnums)

    @wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        given = list(args)
        if not all(-len(args) <= place < len(args) for place in places):
            raise ValueError(f"Received {argnums=}, but only {len(args)} positional arguments.")
        with GradientTape(watch_accessed_variables=False) as tape:
            for place in places:
                given[place] = tree.map_structure(_source, args[place])
            tape.watch(sources := tuple(given[place] for place in places))
            target = tree.map_structure(convert, f(*given, **kwargs))
        found = tape.gradient(target, sources, unconnected_gradients="zero")
        return found if tree.is_nested(argnums) else found[0]

    return gradient


def jvp(fun: Callable[..., Any], primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    """`fun(*primals)` and its slope along `tangents`; then its second result if it `has_aux`."""
    tree.assert_same_paths(primals, tangents)
    with GradientTape(watch_accessed_variables=False) as tape:
        primals = tree.map_structure(lambda x: _source(convert(x)), primals)
        tape.watch(sources := tree.flatten(primals))
        result, *aux = fun(*primals) if has_aux else (fun(*primals),)
        outs = list(map(convert, tree.flatten(result)))
    steps = [
        convert(step, x.dtype) for step, x in zip(tree.flatten(tangents), sources, strict=True)
    ]
    for step, x in zip(steps, sources, strict=True):
        if not dims_match(step.dims, x.dims):
            raise ValueError(f"Received a tangent of shape {step.shape} for a primal of {x.shape}.")
    # A gradient is linear in the weights of the outputs, and its transpose is the slope.
    with GradientTape(watch_accessed_variables=False) as outer:
        weights = [copy(full(out.dims, 1, out.dtype)) for out in outs]
        outer.watch(weights)
        pulled = tape.gradient(outs, sources, weights, "zero")
    slopes = outer.gradient(pulled, weights, steps, "zero")
    return tree.pack_sequence_as(result, outs), tree.pack_sequence_as(result, slopes), *aux


def _batch_of(x: Tensor, core: list[str], sizes: dict[str, Size]) -> tuple[Size, ...]:
    """The axes of `x` before those that a signature names, whose sizes must agree."""
    rank = x.ndim - len(core)
    pairs = zip(core, x.dims[rank:], strict=True)
    if rank < 0 or not all(can_match(sizes.setdefault(name, n), n) for name, n in pairs):
        raise ValueError(f"Shape {x.shape} does not end in the axes {core}, given {sizes}.")
    return x.dims[:rank]


def vectorize(
    pyfunc: Callable[..., Any],
    *,
    excluded: Collection[Any] | None = None,
    signature: str | None = None,
) -> Callable[..., Any]:
    """`pyfunc`, which takes scalars, for broadcast tensors.

    With a `signature` such as "(m,n),(n)->(m)", it takes and gives those last axes. The arguments
    at the positions in `excluded`, and all keyword arguments, are passed as they are.
    """
    text = "".join((signature or "").split())
    if signature is not None and not re.fullmatch(f"{_CORES}->{_CORES}", text):
        raise ValueError(f'Received {signature=}, but expected one like "(m,n),(n)->(m)".')
    taken, _, made = (
        [re.findall(r"\w+", core) for core in re.findall(r"\((.*?)\)", side)]
        for side in text.partition("->")
    )

    @wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        mapped = {n: convert(x) for n, x in enumerate(args) if n not in (excluded or ())}
        if taken and len(taken) != len(mapped):
            raise TypeError(f"Received {len(mapped)} tensors for the signature {signature!r}.")
        sizes: dict[str, Size] = {}
        cores = dict(zip(mapped, taken or [[]] * len(mapped), strict=True))
        batch = broadcast_dims(*[_batch_of(x, cores[n], sizes) for n, x in mapped.items()])
        for n, x in mapped.items():
            own = x.dims[x.ndim - len(cores[n]) :]
            mapped[n] = reshape(broadcast_to(x, batch + own), (math.prod(batch), *own))
        result = vectorized_map(
            lambda row: pyfunc(*[row.get(n, x) for n, x in enumerate(args)], **kwargs), mapped
        )
        outs = tree.flatten(result)
        if made and len(made) != len(outs):
            raise TypeError(f"The function gave {len(outs)} results, against {signature!r}.")
        for out, core in zip(outs, made or [[]] * len(outs), strict=True):
            if len(_batch_of(out, core, sizes)) != 1:
                raise ValueError(
                    f"A result has shape {out.shape[1:]}. Name its axes in `signature`."
                )
        return tree.map_structure(lambda out: reshape(out, batch + out.dims[1:]), result)

    return vectorized
