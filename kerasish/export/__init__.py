"""Writes a model's traced graph as ONNX, for `model.export`."""

from kerasish.left_out import absent_from

__getattr__ = absent_from(__name__)
