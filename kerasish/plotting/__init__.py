"""Figures. Importing any module here imports matplotlib."""
