"""Normalization of each row by itself, and the scale and offset that such layers learn."""

from typing import Any

from kerasish import constraints, initializers, ops, regularizers
from kerasish.core import Shape, Tensor, Variable
from kerasish.core.shapes import normalize_axes
from kerasish.layers.arguments import known_sizes
from kerasish.layers.input_spec import InputSpec
from kerasish.layers.layer import Layer


class Affine(Layer):
    """A layer that ends with `x * gamma + beta`; without `scale` or `center`, that is `None`."""

    supports_masking = _keeps_precision = True
    gamma: Variable | None = None
    beta: Variable | None = None

    def _configure(self, center: bool, scale: bool, beta: Any, gamma: Any) -> None:
        """`beta` and `gamma` are each an initializer, a regularizer and a constraint."""
        self.center, self.scale = center, scale
        self.beta_initializer, self.gamma_initializer = map(initializers.get, (beta[0], gamma[0]))
        self.beta_regularizer, self.gamma_regularizer = map(regularizers.get, (beta[1], gamma[1]))
        self.beta_constraint, self.gamma_constraint = map(constraints.get, (beta[2], gamma[2]))

    def _build_affine(self, input_shape: Shape, axis: Any) -> tuple[int, ...]:
        """Makes `gamma` and `beta` for these axes, and returns their shape."""
        axes = normalize_axes(axis, len(input_shape))
        shape = known_sizes(self, input_shape, axes)
        if self.scale:
            self.gamma = self.add_weight(
                name="gamma",
                shape=shape,
                initializer=self.gamma_initializer,
                regularizer=self.gamma_regularizer,
                constraint=self.gamma_constraint,
            )
        if self.center:
            self.beta = self.add_weight(
                name="beta",
                shape=shape,
                initializer=self.beta_initializer,
                regularizer=self.beta_regularizer,
                constraint=self.beta_constraint,
            )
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
        super().__init__(**kwargs)
        self.axis = list(axis) if isinstance(axis, (list, tuple)) else axis
        self.epsilon = epsilon
        beta = beta_initializer, beta_regularizer, beta_constraint
        gamma = gamma_initializer, gamma_regularizer, gamma_constraint
        self._configure(center and not self.rms_scaling, scale or self.rms_scaling, beta, gamma)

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
