"""Operators on tensors in general. The families load in this order, the most used first."""

FAMILIES = (
    *("elementwise", "linear_algebra", "manipulate", "reductions", "create", "slicing", "joining"),
    *("gather", "scatter", "ordering", "layout", "quantize"),
)
