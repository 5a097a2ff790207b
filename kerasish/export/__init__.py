"""Writes a model's traced graph as ONNX, for `model.export`."""
