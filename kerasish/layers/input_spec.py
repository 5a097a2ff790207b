"""What a layer demands of its inputs."""

from dataclasses import dataclass
from typing import Any

from kerasish import tree
from kerasish.core import Shape, Tensor, as_dtype

BATCH_HINT = " The batch axis seems to be missing: add one with `x[None]`."
_INNER_AXIS_HINT = (
    " If a recurrent layer comes before it, give that one `return_sequences=True`. If the axis of "
    "channels or features is missing, add it with `x[..., None]`, and to the shape of the `Input`."
)


@dataclass(eq=False)
class InputSpec:
    """The dtype, rank and sizes that one input must have. `None` allows anything.

    `axes` maps axes to sizes. `allow_last_axis_squeeze` lets a last axis of size 1 be missing or
    extra. `name` is the input's key, if inputs come as a dict. An `optional` input may be `None`.
    """

    dtype: Any = None
    shape: Shape | None = None
    ndim: int | None = None
    max_ndim: int | None = None
    min_ndim: int | None = None
    axes: dict[int, int | None] | None = None
    allow_last_axis_squeeze: bool = False
    name: str | None = None
    optional: bool = False

    def __post_init__(self) -> None:
        self.dtype = self.dtype and as_dtype(self.dtype)
        self.axes = {int(axis): size for axis, size in (self.axes or {}).items()}
        if self.shape is not None:
            self.shape = tuple(self.shape)
            self.ndim = len(self.shape)

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))

    def unmet_by(self, x: Tensor) -> str | None:
        """What was expected, in words, if `x` is not it."""
        shape, rank = x.shape, x.ndim
        if self.dtype is not None and x.dtype is not self.dtype:
            return f"dtype {self.dtype}"
        if self.shape is not None:
            expected = self.shape
            if self.allow_last_axis_squeeze and abs(rank - len(expected)) == 1:
                shape, expected = (s[:-1] if s[-1:] == (1,) else s for s in (shape, expected))
            if not fits(shape, expected):
                return f"shape {self.shape}"
        elif self.ndim is not None and rank != self.ndim and not self.allow_last_axis_squeeze:
            return f"{self.ndim} axes"
        if self.min_ndim is not None and rank < self.min_ndim:
            return f"at least {self.min_ndim} axes"
        if self.max_ndim is not None and rank > self.max_ndim:
            return f"at most {self.max_ndim} axes"
        for axis, size in (self.axes or {}).items():
            if not -rank <= axis < rank:
                return f"an axis {axis}"
            if size is not None and x.shape[axis] not in (size, None):
                wanted = [None, *x.shape[1:]]
                wanted[axis] = size
                return f"shape {tuple(wanted)}, with size {size} on axis {axis}"
        return None


def fits(shape: Shape, expected: Shape) -> bool:
    """Whether two shapes can be the same."""
    return len(shape) == len(expected) and all(
        a == b or a is None or b is None for a, b in zip(shape, expected, strict=True)
    )


def check_inputs(input_spec: Any, inputs: Any, layer_name: str) -> None:
    """Raises ValueError unless `inputs` meet `input_spec`, which is one spec or a structure."""
    specs = tree.flatten(input_spec)
    if isinstance(inputs, dict) and all(spec and spec.name in inputs for spec in specs):
        inputs = [inputs[spec.name] for spec in specs]
    tensors = tree.flatten(inputs)
    if len(tensors) != len(specs):
        raise ValueError(
            f"Layer {layer_name!r} expects {len(specs)} input(s), but received {len(tensors)}. "
            "If they are the rows of one batch, stack them into one array. If they are a layer's "
            "outputs, as with `return_state=True`, pick one."
        )
    for position, (spec, x) in enumerate(zip(specs, tensors, strict=True)):
        if spec is None or (x is None and spec.optional):
            continue
        where = f"Input {position} of layer {layer_name!r}"
        if not isinstance(x, Tensor):
            raise ValueError(f"{where} must be a tensor or an array, but received {x!r:.100}.")
        if expected := spec.unmet_by(x):
            lacks_axis = x.ndim + 1 == (spec.ndim or spec.min_ndim)
            # An unknown first size is the batch's. With real data, either axis may be missing.
            hint = _INNER_AXIS_HINT if x.shape[:1] == (None,) else BATCH_HINT + _INNER_AXIS_HINT
            raise ValueError(
                f"{where} has shape {x.shape} and dtype {x.dtype}, but the layer expects "
                f"{expected}.{hint * lacks_axis}"
            )
