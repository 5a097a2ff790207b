"""Native kernels for heavy eager primitives."""
