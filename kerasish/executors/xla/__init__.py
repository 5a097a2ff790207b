"""The executor for GPUs and for several devices: it lowers a graph to XLA, through JAX.

JAX is an optional extra. Only this package imports it, and only when it is asked for.
"""
