"""Layers that prepare images, and that vary them at random in training."""
