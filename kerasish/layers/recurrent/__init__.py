"""Recurrent layers: one loop, `RNN`, and the cells that it runs."""
