"""TensorFlow's top-level names for initializers."""

from kerasish import initializers

__all__ = [
    "constant_initializer", "ones_initializer", "random_normal_initializer",
    "random_uniform_initializer", "zeros_initializer",
]  # fmt: skip

constant_initializer = initializers.Constant
ones_initializer, zeros_initializer = initializers.Ones, initializers.Zeros
random_normal_initializer = initializers.RandomNormal
random_uniform_initializer = initializers.RandomUniform
