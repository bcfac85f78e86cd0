"""Operators on tensors in general."""

FAMILIES = ("elementwise", "linear_algebra", "manipulate")
