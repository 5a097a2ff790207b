"""Runs a graph as machine code, which is emitted from Python as LLVM IR.

docs/architecture.md lists the files in reading order.
"""
