"""The primitives, by family. Each has its shape rule, NumPy rule and gradient side by side."""
