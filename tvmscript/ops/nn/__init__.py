"""Operators of neural networks, images, detection and gradients."""

FAMILIES = (
    *("activations", "softmax", "normalization", "convolution", "pooling", "attention", "rearrange", "losses"),
    *("resize", "sampling", "gradients", "regions", "boxes"),
)
"""The commonest first: they load in this order until the wanted operator turns up."""
