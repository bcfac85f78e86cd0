"""Finalised PrimFuncs to LLVM IR, and that to machine code."""
