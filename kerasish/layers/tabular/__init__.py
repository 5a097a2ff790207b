"""Layers that turn text, categories and measurements into numbers."""
