"""Operators that call, allocate, inspect and place, rather than compute."""

FAMILIES = ("calls", "inspection", "effects", "memory", "placement")
