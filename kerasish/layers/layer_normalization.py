"""Normalization of each row by itself, and the scale and offset that such layers learn."""

from typing import Any

from kerasish import ops
from kerasish.core import Shape, Tensor, Variable
from kerasish.core.shapes import normalize_axes
from kerasish.layers.arguments import known_sizes
from kerasish.layers.input_spec import InputSpec
from kerasish.layers.layer import Layer


class Affine(Layer):
    """A layer that ends with `x * gamma + beta`; without `scale` or `center`, that is `None`."""

    supports_masking = _keeps_precision = True
    center: bool
    scale: bool
    epsilon: float
    gamma: Variable | None = None
    beta: Variable | None = None

    def _build_affine(self, input_shape: Shape, axis: Any) -> tuple[int, ...]:
        """Makes `gamma` and `beta` for these axes, and returns their shape."""
        axes = normalize_axes(axis, len(input_shape))
        shape = known_sizes(self, input_shape, axes)
        if self.scale:
            self.gamma = self._new_weight("gamma", shape)
        if self.center:
            self.beta = self._new_weight("beta", shape)
        given = axis if isinstance(axis, (list, tuple)) else [axis]
        self.input_spec = InputSpec(axes={a: input_shape[a] for a in given})
        return shape


class LayerNormalization(Affine):
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta`, with the moments over `axis`."""

    def __init__(
        self,
        axis: Any = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        # An older option of Keras's: the inputs are scaled, but neither centred nor moved.
        self.rms_scaling = kwargs.pop("rms_scaling", False)
        if self.rms_scaling:
            center, scale = False, True
        super().__init__(**kwargs)
        self._keep_arguments(locals())
        self.axis = list(axis) if isinstance(axis, (list, tuple)) else axis

    def build(self, input_shape: Shape) -> None:
        self._build_affine(input_shape, self.axis)

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.cast(inputs, self.dtype)
        out = ops.layer_normalization(
            x, self.gamma, self.beta, self.axis, self.epsilon, rms_scaling=self.rms_scaling
        )
        return self._in_compute_dtype(out)

    def _own_config(self, names: list[str]) -> dict[str, Any]:
        return super()._own_config([*names, "rms_scaling"])
