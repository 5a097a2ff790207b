"""Runs a graph as machine code, which is emitted from Python as LLVM IR.

In reading order: `lowering`, `layouts`, `grouping` and `merging` decide what the kernels are;
`body`, `loops` and `contraction` emit them; `plan` and `memory` lay them out; `linker` compiles
them; `driver` and `executable` run them. docs/architecture.md tells the story.
"""
