"""`keras.ops`: NumPy-like functions on tensors, composed from the core's primitives."""
